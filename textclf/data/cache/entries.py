"""The cache: one folder of arrays for each key, which appears whole or not at all."""

import hashlib
import json
import logging
import os
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from textclf.errors import InputError
from textclf.support.atomic import PARTIAL_SUFFIX, write_error
from textclf.version import __version__

# Raise it whenever the same input would give other content.
_VERSION = 4
_RECORD, _CHECKSUMS = "entry.json", "checksums.json"
_DAY = 24 * 3600
_DAYS_UNUSED, _DAYS_PARTIAL = 30, 2
_ENTRY_NAME = re.compile(rf"[a-z]+-[0-9a-f]{{32}}(\.[0-9a-f]+{re.escape(PARTIAL_SUFFIX)})?")


def cache_folder() -> Path:
    if own := os.environ.get("TEXTCLF_CACHE"):
        return Path(own).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "textclf"


@dataclass(frozen=True)
class Entry:
    """Holds no open file, so it can be sent to another process."""

    folder: Path
    facts: dict[str, Any]
    # Each column's type and length.
    columns: dict[str, tuple[str, int]]

    def __getitem__(self, name: str) -> np.ndarray:
        """The column, mapped from its file."""
        dtype, length = self.columns[name]
        try:
            return np.asarray(np.memmap(self.folder / name, dtype, "r", shape=length)) if length else np.zeros(0, dtype)
        except (OSError, ValueError) as error:
            raise InputError(f"{self.folder} was changed while in use ({error}). Run the command again.") from None


class Columns:
    """The arrays of an entry that is being made."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.shapes: dict[str, tuple[str, int]] = {}
        self._totals: dict[str, int] = {}

    def add(self, name: str, values: ArrayLike, dtype: DTypeLike) -> None:
        array = np.ascontiguousarray(values, dtype)
        with (self._folder / name).open("ab") as file:
            file.write(array.data)
        self.shapes[name] = array.dtype.str, self.shapes.get(name, ("", 0))[1] + len(array)

    def add_sizes(self, name: str, sizes: ArrayLike) -> None:
        """The column holds the running total, from 0."""
        if name not in self._totals:
            self.add(name, [0], np.int64)
        ends = self._totals.setdefault(name, 0) + np.cumsum(np.asarray(sizes), dtype=np.int64)
        self.add(name, ends, np.int64)
        self._totals[name] += int(np.sum(np.asarray(sizes)))


def cached(kind: str, key: object, make: Callable[[Columns], Mapping[str, object]]) -> Entry:
    """The entry for a JSON key. If there is none, `make` writes its columns and returns its facts."""
    digest = hashlib.sha256(json.dumps([_VERSION, __version__, key], sort_keys=True).encode()).hexdigest()
    folder = cache_folder() / f"{kind}-{digest[:32]}"
    entry = _open_entry(folder)
    prune_cache()
    if entry:
        return entry
    if folder.exists():
        logging.getLogger("textclf").info("The cache entry %s is damaged, so it is made again.", folder)
    partial = folder.with_name(f"{folder.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # It holds the user's texts, which others on the machine may not be meant to read.
        partial.mkdir(mode=0o700)
        columns = Columns(partial)
        (partial / _RECORD).write_text(json.dumps({"facts": make(columns), "columns": columns.shapes}))
        # Nothing is synced to disk: what a power cut damages fails its checksum, and is made again.
        (partial / _CHECKSUMS).write_text(json.dumps(_checksums(partial, columns.shapes)))
        if not _open_entry(folder):
            shutil.rmtree(folder, ignore_errors=True)
            # Another process may get there first, with the same content.
            with suppress(OSError):
                partial.rename(folder)
        if not (entry := _open_entry(folder)):
            raise OSError("the new entry could not be put in place")
    except OSError as error:
        refusal = write_error(folder.parent, error)
        raise type(refusal)(f"{refusal} TEXTCLF_CACHE names another folder for the cache.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return entry


def _open_entry(folder: Path) -> Entry | None:
    """The entry in `folder`, or None if it is missing, incomplete or damaged."""
    try:
        entry = Entry(folder, **json.loads((folder / _RECORD).read_bytes()))
        if _checksums(folder, entry.columns) != json.loads((folder / _CHECKSUMS).read_bytes()):
            return None
    except (OSError, ValueError, TypeError):
        return None
    with suppress(OSError):
        os.utime(folder)
    return entry


def _checksums(folder: Path, columns: Iterable[str]) -> dict[str, int]:
    checksums = dict.fromkeys([*columns, _RECORD], 0)
    for name in checksums:
        with (folder / name).open("rb") as file:
            while block := file.read(2**20):
                checksums[name] = zlib.crc32(block, checksums[name])
    return checksums


def prune_cache() -> None:
    """Remove entries that have long been unused, and what killed processes left."""
    # There may be no cache, or even no home folder.
    folders = []
    with suppress(OSError, RuntimeError):
        folders = list(cache_folder().iterdir())
    for folder in folders:
        days = _DAYS_PARTIAL if folder.name.endswith(PARTIAL_SUFFIX) else _DAYS_UNUSED
        with suppress(OSError):
            if _ENTRY_NAME.fullmatch(folder.name) and time.time() - folder.stat().st_mtime > days * _DAY:
                shutil.rmtree(folder)
