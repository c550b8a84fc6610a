"""Prints results and messages so that nothing in the user's data can steer the terminal."""

import io
import json
import math
import re
import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.text import Text

from textclf.findings import Finding

# Control characters, line and paragraph separators, direction overrides, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Wide enough that no table or line is folded in a log or a pipe.
_UNLIMITED_WIDTH = 10_000


class _Console(Console):
    """Takes text literally, and leaves long lines whole unless a person is looking at them."""

    def __init__(self, *, stderr: bool) -> None:
        super().__init__(stderr=stderr, markup=False, highlight=False, emoji=False)
        if not self.is_terminal:
            self.width = _UNLIMITED_WIDTH

    def print(self, *objects: Any, **options: Any) -> None:
        _set_encoding(self.file)
        if not self.is_terminal and all(isinstance(item, str | Text) for item in objects):
            options.setdefault("soft_wrap", True)
        super().print(*objects, **options)


stdout = _Console(stderr=False)
stderr = _Console(stderr=True)


def safe(text: object) -> str:
    """`text` on one line, with control characters, escapes and direction overrides spelled out."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode("ascii"), str(text))


def note(message: str) -> None:
    """Tell the user what is happening, on stderr."""
    _say("", "", message)


def show_warning(message: str) -> None:
    _say("Warning: ", "bold yellow", message)


def show_error(message: str) -> None:
    _say("Error: ", "bold red", message)


def to_json(value: object, indent: int | None = None) -> str:
    """Strict JSON: NaN and infinity are null, and characters that a terminal would obey are escaped."""
    text = json.dumps(_json_value(value), ensure_ascii=False, allow_nan=False, indent=indent, default=str)
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def print_json(value: object) -> None:
    """Write one JSON value to stdout: indented on a terminal, on one line otherwise."""
    _set_encoding(sys.stdout)
    sys.stdout.write(to_json(value, indent=2 if sys.stdout.isatty() else None) + "\n")


def print_json_lines(values: Iterable[object]) -> None:
    """Write one line for each value, and pass them on at once."""
    _set_encoding(sys.stdout)
    sys.stdout.write("".join(f"{to_json(value)}\n" for value in values))
    sys.stdout.flush()


def _say(prefix: str, style: str, message: str) -> None:
    body = "\n".join(safe(line) for line in str(message).split("\n"))
    stderr.print(Text.assemble((prefix, style), body))


def _set_encoding(stream: object) -> None:
    if isinstance(stream, io.TextIOWrapper) and (stream.encoding, stream.errors) != ("utf-8", "backslashreplace"):
        # A pipe would otherwise get the locale's code page, which on Windows cannot hold Chinese.
        stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")


def _json_value(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {_json_key(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, Finding):
        return value.to_dict()
    # NumPy's arrays and scalars, without importing NumPy.
    return _json_value(value.tolist()) if hasattr(value, "tolist") else value


def _json_key(key: object) -> object:
    key = _json_value(key)
    return key if isinstance(key, str | int | float) else str(key)


def show_target(name: str | None) -> None:
    """The heading over what concerns one of several targets."""
    if name is not None:
        stdout.print()
        stdout.print(Text(safe(name), style="bold underline"))
