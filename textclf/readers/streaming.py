"""Reads texts to predict in parts, so that memory stays bounded and a pipe gets its answers as they come."""

import os
import queue
import re
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.corpus import Corpus
from textclf.readers.formats import read_payload
from textclf.readers.payload import STANDARD_INPUT, Payload, unpacked
from textclf.readers.request import Request
from textclf.readers.sources import read_request, to_corpus

PART_BYTES = 2**20
# A pipe that has been silent this long gets answers for what it has sent.
_IDLE_SECONDS = 0.05
_HEAD_BYTES = 2**16
_BY_LINE, _TABLES = ("lines", "jsonl", "fasttext", "label-first"), ("csv", "tsv")
# Excel, Parquet, packed files and UTF-16 all have a zero byte near their start, or one of these.
_NOT_BY_LINE = re.compile(rb"\x00|\A(\xff\xfe|\xfe\xff|\x1f\x8b|BZh|PAR1|PK|\s*\[\s*(\{|\"|\[|\Z))")
_QUOTED = re.compile(rb'(?:\A|(?<=[,;\t|\r\n]))"(?:[^"]|"")*+(?:"|\Z)')
_LINE_NUMBER = re.compile(r"(?<=, line )\d+")


def read_in_parts(source: str, request: Request) -> Iterator[Corpus]:
    """One corpus after another, with one text for each record. What cannot be split by line comes whole."""
    path = None if source == "-" else Path(source).expanduser()
    if path is not None and not (os.access(path, os.R_OK) and path.is_file() and path.stat().st_size > PART_BYTES):
        yield read_request(source, request)
        return
    name, suffix = (STANDARD_INPUT, "") if path is None else (str(path), path.suffix.lower())

    def parse(data: bytes, request: Request) -> Corpus:
        return to_corpus([read_payload(Payload(name, suffix, data), request)], name, request)

    blocks, pending, parts = _from_pipe() if path is None else _from_file(path), b"", None
    for block in blocks:
        pending += block
        if block and len(pending) < PART_BYTES:
            continue
        if parts is None:
            if not (parts := _Parts.begin(pending, parse, request)):
                if block or _NOT_BY_LINE.search(pending[:512]):
                    pending += b"".join(blocks)
                continue
            pending = pending[len(parts.head) :]
            yield parts.first
        if end := _end_of_records(pending, parts.is_table):
            yield parts.next(pending[:end])
            pending = pending[end:]
    if parts is None:
        yield parse(unpacked(pending, name), request) if path is None else read_request(source, request)
    elif pending:
        yield parts.next(pending)


class _Parts:
    """Each part is read behind the same first records, so that header, dialect and columns are found alike."""

    def __init__(self, head: bytes, first: Corpus, parse: Callable[[bytes, Request], Corpus], request: Request) -> None:
        self.head, self.first, self._parse, self._lines_left_out = head, first, parse, 0
        self.is_table = first.format in _TABLES
        # After a head in plain ASCII, the encoding is still open.
        encoding = request.encoding or (None if head.isascii() else first.encoding)
        self._request = replace(request, format=first.format, encoding=encoding, like={**request.like, **first.layout})

    @classmethod
    def begin(cls, data: bytes, parse: Callable[[bytes, Request], Corpus], request: Request) -> "_Parts | None":
        """None if these bytes do not, or do not yet, show a format that has its records on lines."""
        head = data[: _end_of_records(data[:_HEAD_BYTES], True) or _end_of_records(data, False)]
        if not head or _NOT_BY_LINE.search(data[:512]) or head.strip() == b"{" or head.startswith((b"{\n", b"{\r")):
            return None
        try:
            first = parse(head, request)
        except InputError:
            return None
        if first.format == "json" and head.count(b"\n") == 1:
            first.format = "jsonl"
        return cls(head, first, parse, request) if first.format in (*_BY_LINE, *_TABLES) and len(first) else None

    def next(self, data: bytes) -> Corpus:
        try:
            both = self._parse(self.head + data, self._request)
        except InputError as error:
            raise InputError(self._renumbered(str(error))) from None
        count = len(self.first)
        if both.texts[:count] != self.first.texts:
            raise InputError(
                f"{both.source}: the rows after line {self.head.count(10) + self._lines_left_out:,} are not laid out "
                "like the first ones. Give --format and --text-column, or repair the file."
            )
        warnings = [Finding(item.code, self._renumbered(item.message)) for item in both.warnings]
        columns = both.columns and {name: cells[count:] for name, cells in both.columns.items()}
        self._lines_left_out += data.count(b"\n")
        return replace(both, texts=both.texts[count:], columns=columns, warnings=warnings, origins=[], skipped=[])

    def _renumbered(self, message: str) -> str:
        in_head = self.head.count(b"\n")
        return _LINE_NUMBER.sub(lambda n: str(int(n[0]) + self._lines_left_out * (int(n[0]) > in_head)), message)


def _end_of_records(data: bytes, quoted: bool) -> int:
    """The position after the last line end that is not inside a quoted cell, or 0."""
    end = data.rfind(b"\n")
    for match in reversed(list(_QUOTED.finditer(data)) if quoted else []):
        if match.start() < end < match.end():
            end = data.rfind(b"\n", 0, match.start())
        elif match.end() <= end:
            break
    return end + 1


def _from_file(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(PART_BYTES), b"")


def _from_pipe() -> Iterator[bytes]:
    """Blocks as they come, and an empty one whenever the pipe falls silent. Windows cannot poll a pipe."""
    blocks: queue.Queue[bytes | OSError] = queue.Queue(maxsize=8)

    def pump() -> None:
        try:
            while sys.stdin is not None and (block := os.read(sys.stdin.fileno(), _HEAD_BYTES)):
                blocks.put(block)
            blocks.put(b"")
        except OSError as error:
            blocks.put(error)

    threading.Thread(target=pump, daemon=True).start()
    while True:
        try:
            block = blocks.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            yield b""
            block = blocks.get()
        if isinstance(block, OSError):
            raise InputError(f"{STANDARD_INPUT} cannot be read ({block.strerror}). Give a file instead.")
        if not block:
            return
        yield block
