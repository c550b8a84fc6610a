"""Gets the bytes of a file or of standard input, decompressed."""

import difflib
import os
import queue
import sqlite3
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers import packing

STANDARD_INPUT = "standard input"
SQLITE_SIGNATURE = b"SQLite format 3\x00"

# A pipe that pauses is read up to that point, but no more often than this.
_PAUSE_SECONDS = 0.05


@dataclass
class Chunk:
    """Whole records in a row, and the number of the line on which they start."""

    data: bytes
    first_line: int = 1

    def line_at(self, position: int) -> int:
        return self.first_line + (self.data.count(b"\n", 0, position) or self.data.count(b"\r", 0, position))


@dataclass
class Source:
    """What a format's reader is given: a whole file as one chunk, or the head of a large one and later chunks."""

    name: str
    #: In lower case, and without the compressor's: ".csv" for "Reviews.CSV.gz".
    suffix: str
    chunks: list[Chunk]
    #: What decoding found. The chunks are UTF-8 once this is set.
    encoding: str | None = None
    warnings: list[Finding] = field(default_factory=list)

    @classmethod
    def of(cls, path: Path | None, *chunks: Chunk) -> "Source":
        """Here and below, a path of None is standard input."""
        suffix = "" if path is None else Path(packing.unpacked_name(path)).suffix.lower()
        return cls(str(path or STANDARD_INPUT), suffix, list(chunks))

    @property
    def data(self) -> bytes:
        return b"".join([chunk.data for chunk in self.chunks])


def open_source(path: Path | None) -> Source:
    return unpacked_source(path, _standard_input() if path is None else read_bytes(path))


def unpacked_source(path: Path | None, data: bytes) -> Source:
    return Source.of(path, Chunk(packing.unpack(data, str(path or STANDARD_INPUT))))


def blocks_of(path: Path, size: int) -> Iterator[bytes]:
    """A file's bytes, decompressed, `size` at a time."""
    with path.open("rb") as file:
        yield from packing.unpacked_blocks(file, str(path), size)


def check_unpacked_size(path: Path) -> None:
    """Refuse now, and not after work on its first parts, a packed file that is past a limit."""
    with path.open("rb") as file:
        packing.check_size(file, str(path))


@contextmanager
def unchanged(*paths: Path | None) -> Iterator[Callable[[], None]]:
    """Raise if a file is written to before the block ends, or before a call of the function that this yields."""
    before = {path: _size_and_time(path) for path in paths}

    def check() -> None:
        for path in paths:
            if _size_and_time(path) != before[path]:
                name = path or STANDARD_INPUT
                raise InputError(f"{name}: the data changed while it was read. Wait until it is written, or copy it.")

    try:
        yield check
    except InputError:
        # The change is the likelier cause of a row that cannot be read.
        check()
        raise
    check()


def _size_and_time(path: Path | None) -> tuple[int, int] | None:
    """None for a pipe, a folder, a missing file, or a database, which is read as it stands at one moment."""
    with suppress(OSError, ValueError, AttributeError):
        if path is not None and _is_database(path):
            return None
        status = os.fstat(sys.stdin.fileno()) if path is None else path.stat()
        return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None
    return None


def pipe_blocks(size: int) -> Iterator[bytes]:
    """Standard input as it comes, with an empty block at each pause. It takes a thread: Windows cannot poll a pipe."""
    blocks: queue.Queue[bytes | OSError] = queue.Queue(maxsize=8)

    def pump() -> None:
        try:
            while sys.stdin is not None and (block := os.read(sys.stdin.fileno(), size)):
                blocks.put(block)
            blocks.put(b"")
        except OSError as error:
            blocks.put(error)

    threading.Thread(target=pump, daemon=True).start()
    paused = time.monotonic()
    while True:
        try:
            block = blocks.get(timeout=max(0.0, paused + _PAUSE_SECONDS - time.monotonic()))
        except queue.Empty:
            yield b""
            block, paused = blocks.get(), time.monotonic()
        if isinstance(block, OSError):
            raise InputError(f"{STANDARD_INPUT} cannot be read ({block.strerror}). Give a file instead.")
        if not block:
            return
        yield block


def read_bytes(path: Path) -> bytes:
    try:
        if path.is_char_device() or path.is_block_device():
            raise InputError(f"{path}: this is a device, not a file. Give a file, or - for standard input.")
        if _is_database(path):
            return _snapshot(path)
        with unchanged(path):
            return path.read_bytes()
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file or folder. {_remedy_for_missing(path)}") from error
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({cause}). Check the path and its permissions.") from error


def first_bytes(path: Path, count: int) -> bytes:
    """None of a pipe, which they would be taken from, or of a file that cannot be read."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(count)
    return b""


def _is_database(path: Path) -> bool:
    return first_bytes(path, len(SQLITE_SIGNATURE)) == SQLITE_SIGNATURE


def _snapshot(path: Path) -> bytes:
    """Through SQLite, which waits for a write in progress, and takes back one that was cut short."""
    try:
        with closing(sqlite3.connect(path.absolute(), timeout=30)) as database:
            database.execute("BEGIN")
            database.execute("SELECT count(*) FROM sqlite_master")
            return database.serialize()
    except sqlite3.Error as error:
        raise InputError(f"{path}: this SQLite database cannot be read ({error}). Restore a copy of it.") from None


def _remedy_for_missing(path: Path) -> str:
    if path.parts and path.parts[0] in ("http:", "https:", "s3:", "gs:", "hf:"):
        return "Only local files are read; download it first."
    with suppress(OSError):
        if near := difflib.get_close_matches(path.name, [entry.name for entry in path.parent.iterdir()], 1, 0.75):
            return f"Did you mean {path.with_name(near[0])}?"
    return "Check the path."


def _standard_input() -> bytes:
    if sys.stdin is None:
        return b""
    # Notebooks and tests replace stdin by a text stream that has no bytes beneath it.
    return sys.stdin.buffer.read() if hasattr(sys.stdin, "buffer") else sys.stdin.read().encode("utf-8", "replace")
