"""Gets the bytes of a file or of standard input, decompressed."""

import bz2
import difflib
import gzip
import io
import lzma
import math
import os
import queue
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers import options

STANDARD_INPUT = "standard input"

_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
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
        suffix = "" if path is None else (Path(path.stem) if is_compressed(path) else path).suffix.lower()
        return cls(str(path or STANDARD_INPUT), suffix, list(chunks))

    @property
    def data(self) -> bytes:
        return b"".join([chunk.data for chunk in self.chunks])


def open_source(path: Path | None) -> Source:
    return Source.of(path, Chunk(decompress(_standard_input() if path is None else read_bytes(path), path)))


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".gzip", ".bz2", ".xz")


def blocks_of(path: Path, size: int) -> Iterator[bytes]:
    """A file's bytes, decompressed, `size` at a time."""
    with path.open("rb") as file:
        yield from _decompressed_blocks(file, path, block_bytes=size)


def decompress(data: bytes, path: Path | None) -> bytes:
    if not data.startswith(tuple(_DECOMPRESSORS)):
        return data
    plain = io.BytesIO()
    plain.writelines(_decompressed_blocks(io.BytesIO(data), path, block_bytes=2**22, limit=options.MAX_UNPACKED_BYTES))
    return plain.getvalue()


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
        return path.read_bytes()
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file or folder. {_remedy_for_missing(path)}") from error
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({cause}). Check the path and its permissions.") from error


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


def _decompressed_blocks(
    file: BinaryIO, path: Path | None, *, block_bytes: int, limit: float = math.inf
) -> Iterator[bytes]:
    name, start, size = path or STANDARD_INPUT, file.read(16), file.seek(0, os.SEEK_END)
    file.seek(0)
    opener = next((opener for signature, opener in _DECOMPRESSORS.items() if start.startswith(signature)), None)
    if opener is None:
        yield from iter(lambda: file.read(block_bytes), b"")
        return
    limit = min(limit, max(options.RATIO_CHECK_BYTES, options.MAX_COMPRESSION_RATIO * size))
    try:
        with opener(file) as stream:
            while block := stream.read(block_bytes):
                if stream.tell() > limit:
                    raise InputError(
                        f"{name}: it unpacks to more than {limit // 2**20:,} MiB, the limit for a packed file of this "
                        "size. If that is expected, unpack it first."
                    )
                yield block
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{name}: the packed file is damaged or cut short ({error}). Fetch it again.") from error
