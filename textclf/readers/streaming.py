"""Reads texts to predict in parts, so that memory stays bounded and a pipe gets its answers as they come."""

import os
import queue
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from textclf.errors import InputError
from textclf.readers.corpus import Corpus
from textclf.readers.files import STANDARD_INPUT, blocks_of, plain_suffix, unpacked
from textclf.readers.formats.frames import PARQUET_SIGNATURE, parquet_in_parts
from textclf.readers.options import Request
from textclf.readers.parts import HEAD_BYTES, PART_BYTES, Parts, end_of_records, following, parser
from textclf.readers.read import read_request, to_corpus

# A pipe gets answers for what it has sent once it has nothing more for now, but no more often than this.
_FLUSH_SECONDS = 0.05


def read_in_parts(source: str, request: Request) -> Iterator[Corpus]:
    """One corpus after another, with one text for each record. What cannot be split comes whole."""
    path = None if source == "-" else Path(source).expanduser()
    if path is not None and not (os.access(path, os.R_OK) and path.is_file() and path.stat().st_size > PART_BYTES):
        yield read_request(source, request)
        return
    if path is not None and request.format in (None, "parquet") and _is_parquet(path):
        for number, table in enumerate(parquet_in_parts(path, PART_BYTES)):
            yield (corpus := to_corpus([table], table.name, request))
            request = request if number else following(corpus, request)
        return
    name, suffix = (STANDARD_INPUT, "") if path is None else (str(path), plain_suffix(path))
    parse = parser(name, suffix)
    pending, parts, enough = bytearray(), None, PART_BYTES
    for block in _from_pipe() if path is None else blocks_of(path, PART_BYTES):
        pending += block
        # What could not be split is tried again at twice the size, and not after every block.
        if len(pending) < enough and (block or len(pending) > PART_BYTES):
            continue
        if parts is None and (parts := Parts.begin(bytes(pending), parse, request)):
            del pending[: parts.size]
            yield parts.first
        if parts and (end := end_of_records(bytes(pending), parts.quoted)):
            yield parts.next(bytes(pending[:end]))
            del pending[:end]
        enough = max(PART_BYTES, 2 * len(pending))
    if parts is None:
        yield parse(unpacked(bytes(pending), name), request) if path is None else read_request(source, request)
    elif pending:
        yield parts.next(bytes(pending))


def _is_parquet(path: Path) -> bool:
    """It begins and ends with the signature."""
    with path.open("rb") as file:
        start = file.read(len(PARQUET_SIGNATURE))
        file.seek(-len(PARQUET_SIGNATURE), os.SEEK_END)
        return start == file.read() == PARQUET_SIGNATURE


def _from_pipe() -> Iterator[bytes]:
    """Blocks as they come, and an empty one whenever the pipe has nothing more for now. Windows cannot poll a pipe."""
    blocks: queue.Queue[bytes | OSError] = queue.Queue(maxsize=8)

    def pump() -> None:
        try:
            while sys.stdin is not None and (block := os.read(sys.stdin.fileno(), HEAD_BYTES)):
                blocks.put(block)
            blocks.put(b"")
        except OSError as error:
            blocks.put(error)

    threading.Thread(target=pump, daemon=True).start()
    flushed = time.monotonic()
    while True:
        try:
            block = blocks.get(timeout=max(0.0, flushed + _FLUSH_SECONDS - time.monotonic()))
        except queue.Empty:
            yield b""
            block, flushed = blocks.get(), time.monotonic()
        if isinstance(block, OSError):
            raise InputError(f"{STANDARD_INPUT} cannot be read ({block.strerror}). Give a file instead.")
        if not block:
            return
        yield block
