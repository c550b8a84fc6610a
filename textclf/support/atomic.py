"""Writes files and folders so that they appear whole or not at all, and as private as those they replace."""

import ctypes
import errno
import os
import platform
import re
import shutil
import stat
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
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def open_atomic(path: Path, permissions_of: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block ends without an error.

    `permissions_of` is for a file that replaces one of another name.
    """
    partial = partial_beside(path)
    try:
        with partial.open("xb") as file:
            copy_permissions(path if path.exists() else permissions_of or path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
        _sync(path.parent)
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


def write_atomic(path: Path, content: bytes, permissions_of: Path | None = None) -> None:
    with open_atomic(path, permissions_of) as file:
        file.write(content)


def move_into_place(staged: Path, path: Path) -> None:
    """Replace a file or a folder by one that is on the same disk. The caller removes what is then left at `staged`."""
    copy_permissions(path, staged)
    for item in (*staged.rglob("*"), staged):
        _sync(item)
    if not path.is_dir():
        _replace(staged, path)
    elif not _exchange(staged, path):
        # If the process is killed between the renames, the old folder must be easy to find, and never cleaned up.
        aside = path.rename(path.with_name(f"{path.name}.replaced-{uuid.uuid4().hex[:6]}"))
        try:
            staged.rename(path)
        finally:
            aside.rename(staged if path.exists() else path)
    _sync(path.parent)


def copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the mode and the group of `old`, if that exists. In a folder, likewise for all that both hold."""
    if not (old.exists() and new.exists()):
        return
    for item in new.iterdir() if new.is_dir() else ():
        copy_permissions(old / item.name, item)
    status = old.stat()
    if sys.platform != "win32":
        # Only a member may give a file to a group.
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
    # Some file systems have no modes.
    with suppress(OSError):
        new.chmod(stat.S_IMODE(status.st_mode))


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


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, and say whether the system could. Python has no call for it."""
    if sys.platform != "linux" or not hasattr(libc := ctypes.CDLL(None), "renameat2"):
        return False
    return bool(libc.renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0)


def _sync(path: Path) -> None:
    # Makes a file or a rename survive a power cut. Windows and some network drives cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
