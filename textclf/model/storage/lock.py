"""Decides whether a folder may be written to, and keeps two writers out of it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from textclf.errors import ModelFolderError
from textclf.support.atomic import PARTIAL_SUFFIX, write_atomic

MANIFEST = "model.json"
PRETRAINING_RECORD = "pretraining.json"
FORMAT_NAME = "textclf-model"
_MARKER = ".textclf-folder"
_LOCK = ".textclf-lock"
# File managers leave these in folders that a person would call empty.
_IGNORED = (".DS_Store", "Thumbs.db", "desktop.ini", _LOCK)


def is_textclf_folder(folder: Path) -> bool:
    try:
        if (folder / _MARKER).is_file():
            return True
        return bool(json.loads((folder / MANIFEST).read_bytes())["format"] == FORMAT_NAME)
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return False


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Create `folder` if need be, and hold it. The system frees the lock of a process that dies."""
    lock = FileLock(folder / _LOCK)
    try:
        if folder.exists() and not folder.is_dir():
            raise ModelFolderError(f"{folder} is a file, and a model is a folder. Choose another name.")
        folder.mkdir(parents=True, exist_ok=True)
        contents = [path for path in folder.iterdir() if path.name not in _IGNORED and path.suffix != PARTIAL_SUFFIX]
        if contents and not is_textclf_folder(folder):
            raise ModelFolderError(
                f"{folder} holds files that are not textclf's, such as {contents[0].name}. Choose an empty folder."
            )
        lock.acquire(timeout=0)
        # Writing the marker every time also proves, before any work, that the folder can be written.
        write_atomic(folder / _MARKER, b"This folder is managed by textclf.\n")
    except Timeout:
        raise ModelFolderError(
            f"{folder} is being written by another run. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        lock.release()
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
        raise ModelFolderError(
            f"{folder} cannot be written ({cause.strerror or cause}). Choose a folder that you can write to."
        ) from error
    try:
        yield
    finally:
        lock.release()
