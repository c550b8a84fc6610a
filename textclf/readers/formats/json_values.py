"""Parses JSON and JSON Lines into values, each with the line on which it starts."""

import io
import json
import re
from dataclasses import dataclass, field
from typing import Any

from textclf.errors import InputError
from textclf.readers import options
from textclf.readers.table import EMPTY_ROW, WrittenNumber

# Not strict: hand-made files have real tabs and line breaks inside strings.
_DECODER = json.JSONDecoder(parse_float=WrittenNumber, strict=False)
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_OPENING = re.compile(r'\s*(\{\s*"[^"\n]*"\s*:|\[\s*(\{\s*"|\[\s*["\d\[]|"[^\n]*\]\s*$|"[^\n]*",\s*\n))')


@dataclass
class Values:
    values: list[Any] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    #: Lines that hold no value, with the reason.
    skipped: dict[int, str] = field(default_factory=dict)


def looks_like_json(head: str) -> bool:
    return _OPENING.match(head) is not None


def parse_json(data: bytes, name: str, *, skip_broken: bool) -> Values:
    """Parse one document, one value per line, or several documents in a row."""
    found = _parse_lines(data, name, skip_broken) if _has_value_per_line(data, name) else _parse_documents(data, name)
    if _is_too_deep(found.values):
        raise _too_deep(name)
    return found


def _has_value_per_line(data: bytes, name: str) -> bool:
    lines = [line.strip() for line in data[: 2**22].split(b"\n", 20)[:20] if line.strip()]
    if len(lines) < 2 or lines[0].rstrip(b",")[-1:] not in (b"}", b"]", b'"') or lines[0].startswith(b"[{"):
        return False
    for line in lines[:2]:
        try:
            _DECODER.decode(line.rstrip(b",").decode(errors="replace"))
        except RecursionError:
            raise _too_deep(name) from None
        except ValueError:
            continue
        return True
    return False


def _parse_lines(data: bytes, name: str, skip_broken: bool) -> Values:
    found = Values()
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="\n"), 1):
        content = line.strip(" \t\r\n,\ufeff")
        if not content:
            found.skipped[number] = EMPTY_ROW
            continue
        try:
            value, end = _DECODER.raw_decode(content)
            if end < len(content):
                raise json.JSONDecodeError("Extra data", content, end)
        except RecursionError:
            raise _too_deep(f"{name}, line {number}") from None
        except ValueError as error:
            if not skip_broken:
                raise _invalid(name, number, error) from error
            found.skipped[number] = "not valid JSON"
        else:
            found.values.append(value)
            found.lines.append(number)
    return found


def _parse_documents(data: bytes, name: str) -> Values:
    text, found, position, line, counted_to = data.decode(), Values(), 0, 1, 0
    line_end = "\n" if "\n" in text else "\r"
    while (gap := _BETWEEN_VALUES.match(text, position)) and gap.end() < len(text):
        line, counted_to = line + text.count(line_end, counted_to, gap.end()), gap.end()
        try:
            value, position = _DECODER.raw_decode(text, gap.end())
        except RecursionError:
            raise _too_deep(f"{name}, line {line}") from None
        except ValueError as error:
            raise _invalid(name, getattr(error, "lineno", line), error) from error
        found.values.append(value)
        found.lines.append(line)
    return found


def _is_too_deep(values: list[Any]) -> bool:
    level: list[Any] = [values]
    for _ in range(options.MAX_JSON_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def _too_deep(place: str) -> InputError:
    return InputError(
        f"{place}: the JSON is nested more than {options.MAX_JSON_DEPTH} deep. Export flat records instead."
    )


def _invalid(name: str, line: int, error: ValueError) -> InputError:
    cause = str(error)
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    return InputError(
        f"{name}, line {line}: not valid JSON ({cause}). Repair the line; if the file is not JSON, give --format."
    )
