"""Writes files so that they appear whole or not at all."""

import errno
import os
import platform
import re
import shutil
import sys
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from textclf.errors import WriteError

PARTIAL_SUFFIX = ".textclf-partial"
_ABANDONED_SECONDS = 2 * 24 * 3600


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block ends without an error."""
    partial = partial_beside(path)
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
        _sync_folder(path.parent)
    except OSError as error:
        raise write_error(path, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def partial_beside(path: Path) -> Path:
    """A hidden name for work in progress. What killed processes left under such names in that folder is removed."""
    machine = f"{zlib.crc32(platform.node().encode()):08x}"
    with suppress(OSError):
        for other in path.parent.glob(f".*{PARTIAL_SUFFIX}"):
            if _is_abandoned(other, machine):
                shutil.rmtree(other) if other.is_dir() else other.unlink()
    return path.with_name(f".{machine}-{os.getpid()}-{uuid.uuid4().hex[:12]}{PARTIAL_SUFFIX}")


def _is_abandoned(partial: Path, machine: str) -> bool:
    import psutil

    if owner := re.match(rf"\.{machine}-(\d+)-", partial.name):
        return not psutil.pid_exists(int(owner[1]))
    # On a shared disk, another machine may still be writing it.
    return time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS


def write_atomic(path: Path, content: bytes) -> None:
    with open_atomic(path) as file:
        file.write(content)


def write_error(path: Path, error: OSError) -> WriteError:
    """Explain why `path` could not be written."""
    if isinstance(error, WriteError):
        return error
    out_of_room = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "Free some space or write to another disk" if out_of_room else "Choose a place that you can write to"
    return WriteError(f"{path}: cannot be written ({error.strerror or error}). {remedy}. Earlier files are unchanged.")


def _replace(partial: Path, path: Path) -> None:
    # Windows refuses while a virus scanner, a sync client or a reader has the old file open for a moment.
    for _ in range(20 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(0.1)
    partial.replace(path)


def _sync_folder(folder: Path) -> None:
    # Makes the rename survive a power cut. Windows and some network drives cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
