"""Reads texts to predict in parts, so that memory stays bounded and a pipe gets its answers as they come."""

import json
import os
import queue
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.column_names import text_rank
from textclf.readers.corpus import Corpus
from textclf.readers.formats import read_payload
from textclf.readers.payload import STANDARD_INPUT, Payload, unpacked
from textclf.readers.request import Request
from textclf.readers.sources import read_request, to_corpus

PART_BYTES = 2**20
# A pipe gets answers for what it has sent once it has nothing more for now, but no more often than this.
_FLUSH_SECONDS = 0.05
_HEAD_BYTES = 2**16
# With fewer lines than this, the format must be beyond doubt.
_LINES_TO_TELL = 20
_BY_LINE, _TABLES = ("lines", "jsonl", "fasttext", "label-first"), ("csv", "tsv")
_BOM = b"\xef\xbb\xbf"
# Excel, Parquet, packed files and UTF-16.
_BINARY = re.compile(rb"\x00|\A(\xff\xfe|\xfe\xff|\x1f\x8b|BZh[1-9]1AY|PK\x03\x04)")
_JSON_START = re.compile(rb'\s*(\{\s*("|\Z)|\[\s*([\[{"]|\Z))')
# A quoted cell, for each delimiter that a table may have.
_QUOTED = [re.compile(rb'"(?<![^%b\r\n]")(?:[^"]|"")*+(?:"|\Z)' % mark) for mark in (b",", b";", b"\t", b"|")]
_LINE_NUMBER = re.compile(r"(?<=, line )\d+")

Parse = Callable[[bytes, Request], Corpus]


def read_in_parts(source: str, request: Request) -> Iterator[Corpus]:
    """One corpus after another, with one text for each record. What cannot be split by line comes whole."""
    path = None if source == "-" else Path(source).expanduser()
    if path is not None and not (os.access(path, os.R_OK) and path.is_file() and path.stat().st_size > PART_BYTES):
        yield read_request(source, request)
        return
    name, suffix = (STANDARD_INPUT, "") if path is None else (str(path), path.suffix.lower())

    def parse(data: bytes, request: Request) -> Corpus:
        return to_corpus([read_payload(Payload(name, suffix, data), request)], name, request)

    pending, parts, enough = bytearray(), None, PART_BYTES
    for block in _from_pipe() if path is None else _from_file(path):
        pending += block
        # What could not be split is tried again at twice the size, and not after every block.
        if len(pending) < enough and (block or len(pending) > PART_BYTES):
            continue
        if parts is None and (parts := _Parts.begin(bytes(pending), parse, request)):
            del pending[: parts.size]
            yield parts.first
        if parts and (end := _end_of_records(bytes(pending), parts.first.format in _TABLES)):
            yield parts.next(bytes(pending[:end]))
            del pending[:end]
        enough = max(PART_BYTES, 2 * len(pending))
    if parts is None:
        yield parse(unpacked(bytes(pending), name), request) if path is None else read_request(source, request)
    elif pending:
        yield parts.next(bytes(pending))


class _Parts:
    """Each part is read behind the same first records, so that header, dialect and columns are found alike."""

    def __init__(self, head: bytes, size: int, parse: Parse, request: Request) -> None:
        """`size` is how much of `head` is the input's: a lone JSON object is repeated, to be read as a row."""
        self._head, self.size, self._parse, self._asked = head, size, parse, request
        self._known = parse(head, request)
        self.first = _without_first(self._known, len(self._known) // 2 if size < len(head) else 0)
        self._lines_left_out = -head.count(b"\n", size)
        # After a head in UTF-8, which includes plain ASCII, other encodings may still turn up.
        legacy = not (self._known.encoding or "").startswith(("utf-8", "ascii"))
        encoding = request.encoding or (self._known.encoding if legacy else None)
        like = {**request.like, **self._known.layout}
        self._request = replace(request, format=self._known.format, encoding=encoding, like=like)

    @classmethod
    def begin(cls, data: bytes, parse: Parse, request: Request) -> "_Parts | None":
        """None if these bytes do not, or do not yet, show a format that has its records on lines."""
        if _BINARY.search(data[:512]):
            return None
        is_json = request.format != "lines" and _JSON_START.match(data.removeprefix(_BOM))
        for quoted in (False,) if is_json else (True, False):
            head = data[: _end_of_records(data[:_HEAD_BYTES], quoted) or _end_of_records(data, quoted)]
            lines = [line for line in head.removeprefix(_BOM).splitlines() if line.strip()]
            if not lines or (is_json and not all(map(_is_json_row, lines))):
                continue
            try:
                parts = cls(head * (2 if is_json and len(lines) == 1 else 1), len(head), parse, request)
            except InputError:
                return None
            form, header = parts.first.format, parts.first.layout.get("header")
            plain = form == "jsonl" or (header if form in _TABLES else request.format or not _may_be_table(lines))
            sure = plain or len(lines) >= _LINES_TO_TELL or len(data) >= PART_BYTES
            fits = form in _BY_LINE or (quoted and form in _TABLES)
            return parts if sure and fits and len(parts.first) else None
        return None

    def next(self, data: bytes) -> Corpus:
        try:
            both = self._parse(self._head + data, self._request)
        except InputError as error:
            raise InputError(self._renumbered(str(error))) from None
        if both.texts[: len(self._known)] != self._known.texts or self._turns_into_a_table(data):
            line = self._head.count(b"\n") + self._lines_left_out
            raise InputError(
                f"{both.source}: the rows after line {line:,} are not laid out like the first ones. "
                "Give --format and --text-column, or repair the file."
            )
        warnings = [Finding(item.code, self._renumbered(item.message)) for item in both.warnings]
        self._lines_left_out += data.count(b"\n")
        return replace(_without_first(both, len(self._known)), warnings=warnings)

    def _turns_into_a_table(self, data: bytes) -> bool:
        """Whether what was taken for a first text was a title, with a header below it."""
        early = self._head.count(b"\n") + self._lines_left_out < 3
        if not (early and self._known.format == "lines" and self._asked.format is None):
            return False
        return any(_has_header_cells(line) for line in data.splitlines()[:3])

    def _renumbered(self, message: str) -> str:
        in_head = self._head.count(b"\n")
        return _LINE_NUMBER.sub(lambda n: str(int(n[0]) + self._lines_left_out * (int(n[0]) > in_head)), message)


def _without_first(corpus: Corpus, count: int) -> Corpus:
    columns = corpus.columns and {name: cells[count:] for name, cells in corpus.columns.items()}
    return replace(corpus, texts=corpus.texts[count:], columns=columns, origins=[]) if count else corpus


def _is_json_row(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _has_header_cells(line: bytes) -> bool:
    cells = [cell.strip(' "') for cell in re.split("[,;|\t]", line.decode("utf-8", "replace"))]
    return len(cells) > 1 and any(text_rank(cell) is not None for cell in cells)


def _may_be_table(lines: list[bytes]) -> bool:
    return any(b"\t" in line or _has_header_cells(line) for line in lines)


def _end_of_records(data: bytes, quoted: bool) -> int:
    """The position after the last line end; in a table, the last one at which no dialect has a cell open. Or 0."""
    end = data.rfind(b"\n")
    if not quoted:
        return end + 1
    readings = [[match.span() for match in pattern.finditer(data)] for pattern in _QUOTED]
    quotes, escaped = data.count(b'"', 0, max(end, 0)), data.count(b'\\"', 0, max(end, 0))
    while end >= 0:
        before = data.rfind(b"\n", 0, end)
        for cells in readings:
            while cells and cells[-1][0] > end:
                cells.pop()
        is_open = quotes % 2 or escaped % 2 or any(cells and cells[-1][1] > end for cells in readings)
        # A table's last blank lines are no records, so they wait for what follows them.
        if not is_open and data[before + 1 : end].strip():
            break
        quotes, escaped = quotes - data.count(b'"', before + 1, end), escaped - data.count(b'\\"', before + 1, end)
        end = before
    return end + 1


def _from_file(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(PART_BYTES), b"")


def _from_pipe() -> Iterator[bytes]:
    """Blocks as they come, and an empty one whenever the pipe has nothing more for now. Windows cannot poll a pipe."""
    blocks: queue.Queue[bytes | OSError] = queue.Queue(maxsize=8)

    def pump() -> None:
        try:
            while sys.stdin is not None and (block := os.read(sys.stdin.fileno(), _HEAD_BYTES)):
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
