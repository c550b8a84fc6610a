"""Stands an alias in for each local path among stored settings, and finds the path again on the same machine."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from textclf.errors import TextclfError
from textclf.support.atomic import write_atomic

# Their values may be relative paths, or paths that are gone.
_PATH_KEYS = ("pretrained", "model", "label_descriptions")
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(@.+)?")
_ALIAS = re.compile(r"local:.*#([0-9a-f]{12})")


def with_aliases(settings: Any, key: object = None) -> Any:
    """A copy of nested settings, in which `/home/ann/encoder` has become `local:encoder#` and a hash of the path."""
    if type(settings) is dict:
        return {name: with_aliases(value, name) for name, value in settings.items()}
    if type(settings) is list:
        return [with_aliases(value) for value in settings]
    if not isinstance(settings, str | os.PathLike) or not _is_local_path(path := os.fspath(settings), key):
        return settings
    note = _note_of(path)
    # Without the note, the user has to name the path again.
    with suppress(OSError, TextclfError):
        if not note.exists():
            note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomic(note, os.fsencode(path))
    name = re.split(r"[/\\]", path.rstrip("/\\"))[-1]
    return f"local:{re.sub(r'[0-9]{6,}|.*@.*', '', name)}#{note.name}"


def with_paths(settings: Any) -> Any:
    """The inverse of `with_aliases`. An alias from another machine stays."""
    if type(settings) is dict:
        return {name: with_paths(value) for name, value in settings.items()}
    if type(settings) is list:
        return [with_paths(value) for value in settings]
    if isinstance(settings, str) and (alias := _ALIAS.fullmatch(settings)):
        with suppress(OSError):
            return os.fsdecode((_notes_folder() / alias[1]).read_bytes())
    return settings


def is_alias(value: str) -> bool:
    return bool(_ALIAS.fullmatch(value))


def _is_local_path(value: str, key: object) -> bool:
    if not re.search(r"[/\\][^/\\]", value):
        return False
    if key not in _PATH_KEYS:
        return Path(value).is_absolute() and os.path.lexists(value)
    return not _HUB_NAME.fullmatch(value) or os.path.lexists(value) or os.path.lexists(_note_of(value))


def _note_of(path: str) -> Path:
    return _notes_folder() / hashlib.sha256(os.fsencode(path)).hexdigest()[:12]


def _notes_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "textclf/paths"
