"""Remembers the runs started from this directory, and names new ones."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from textclf.errors import InputError, ModelFolderError
from textclf.findings import warn
from textclf.training.runs.folder import is_unfinished

_LIST = Path(".textclf") / "runs.jsonl"


def create_next_folder(name: str) -> Path:
    """Create `runs/NAME-N`, with a number above every one in use. Two runs started together get two folders."""
    runs = Path("runs")
    try:
        runs.mkdir(exist_ok=True)
        suffixes = [path.name.removeprefix(f"{name}-") for path in runs.iterdir() if path.name.startswith(f"{name}-")]
        number = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)
        while True:
            number += 1
            with suppress(FileExistsError):
                (runs / f"{name}-{number}").mkdir()
                return runs / f"{name}-{number}"
    except OSError as error:
        raise ModelFolderError(f"{runs} cannot be written ({error.strerror}). Choose a folder with --out.") from None


def remember(event: Literal["started", "completed"], folder: Path) -> None:
    try:
        _LIST.parent.mkdir(exist_ok=True)
        # A line that was cut short must not swallow this one.
        gap = "\n" if _LIST.exists() and _LIST.read_bytes()[-1:] not in b"\n" else ""
        with _LIST.open("a", encoding="utf-8") as file:
            file.write(gap + json.dumps({"event": event, "folder": str(folder)}) + "\n")
    except OSError as error:
        if event == "completed":
            # It would now name an older model as the last one.
            with suppress(OSError):
                _LIST.unlink()
            warn("not_remembered", f"{_LIST} cannot be written ({error.strerror}), so name {folder} to evaluate it.")


def last_completed() -> Path:
    folder = next(_folders("completed"), None)
    if folder is None:
        raise InputError(
            "No training has been completed from this directory. Run `textclf train`, or name a model folder."
        )
    if not folder.is_dir():
        raise InputError(f"{folder}, the last model trained from this directory, is gone. Name a model folder.")
    return folder


def newest_unfinished() -> Path:
    folder = next(filter(is_unfinished, _folders("started")), None)
    if folder is None:
        raise InputError("No run from this directory is unfinished. Name its folder with --out, or leave out --resume.")
    return folder


def _folders(event: str) -> Iterator[Path]:
    """Newest first. A list that may lack the folder that is meant is refused."""
    if _LIST.exists() and not os.access(_LIST, os.W_OK):
        raise InputError(f"{_LIST} cannot be written, so it may lack the newest run. Name the model folder.")
    lines = []
    with suppress(OSError):
        lines = _LIST.read_bytes().splitlines()
    for number, line in reversed(list(enumerate(lines, 1))):
        try:
            entry = json.loads(line)
            found, folder = entry["event"], Path(entry["folder"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{_LIST}, line {number}: the record is damaged, so the newest run is unknown. Name the model folder."
            ) from None
        if found == event:
            yield folder
