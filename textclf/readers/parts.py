"""Cuts a file into parts at the ends of records, and reads each part as the whole would be read."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.columns.names import text_rank
from textclf.readers.corpus import Corpus
from textclf.readers.files import Payload
from textclf.readers.formats.detect import read_payload
from textclf.readers.options import Request
from textclf.readers.read import to_corpus

PART_BYTES = 2**20
HEAD_BYTES = 2**16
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


class NotInParts(InputError):
    """The parts of this file would not give what the whole gives."""

    def __init__(self, message: str, path: Path | None = None) -> None:
        super().__init__(message)
        self.path = path


def following(corpus: Corpus, request: Request) -> Request:
    """The request that reads more rows as these were read."""
    # After UTF-8, which includes plain ASCII, other encodings may still turn up.
    mixed = any(item.code == "mixed_encodings" for item in corpus.warnings)
    legacy = not (mixed or (corpus.encoding or "").startswith(("utf-8", "ascii")))
    encoding = request.encoding or (corpus.encoding if legacy else None)
    return replace(request, format=corpus.format, encoding=encoding, like={**request.like, **corpus.layout})


def parser(name: str, suffix: str) -> Parse:
    return lambda data, request: to_corpus([read_payload(Payload(name, suffix, data), request)], name, request)


class Parts:
    """Each part is read behind the same first records, so that header, dialect and columns are found alike."""

    def __init__(self, head: bytes, size: int, parse: Parse, request: Request) -> None:
        """`size` is how much of `head` is the input's: a lone JSON object is repeated, to be read as a row."""
        self.head, self.size, self._parse, self._asked = head, size, parse, request
        self._known = parse(head, request)
        self._lines_left_out = -head.count(b"\n", size)
        self.first = self._without_first(self._known, len(self._known) // 2) if size < len(head) else self._known
        self.quoted = self._known.format in _TABLES
        self._request = following(self._known, request)

    @classmethod
    def begin(cls, data: bytes, parse: Parse, request: Request) -> "Parts | None":
        """None if these bytes do not, or do not yet, show a format that has its records on lines."""
        if _BINARY.search(data[:512]):
            return None
        is_json = request.format != "lines" and _JSON_START.match(data.removeprefix(_BOM))
        for quoted in (False,) if is_json else (True, False):
            head = data[: end_of_records(data[:HEAD_BYTES], quoted) or end_of_records(data, quoted)]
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
            both = self._parse(self.head + data, self._request)
        except InputError as error:
            raise InputError(self._renumbered(str(error))) from None
        if both.texts[: len(self._known)] != self._known.texts or self._turns_into_a_table(data):
            line = self.head.count(b"\n") + self._lines_left_out
            raise NotInParts(
                f"{both.source}: the rows after line {line:,} are not laid out like the first ones. "
                "Give --format and --text-column, or repair the file."
            )
        warnings = [Finding(item.code, self._renumbered(item.message)) for item in both.warnings]
        part = self._without_first(both, len(self._known))
        self._lines_left_out += data.count(b"\n")
        return replace(part, warnings=[item for item in warnings if item not in self._known.warnings])

    def _without_first(self, corpus: Corpus, count: int) -> Corpus:
        """The rows after the head, with the line numbers that they have in the file."""
        shift, in_head = self._lines_left_out, self.head.count(b"\n", 0, self.size)
        [(_, origin)] = corpus.origins
        lines = origin.lines[count:]
        # A row without a group is given its place as one.
        groups = corpus.groups and [
            f"({origin.at(line + shift)})" if group == f"({origin.at(line)})" else group
            for group, line in zip(corpus.groups[count:], lines, strict=True)
        ]
        return replace(
            corpus,
            texts=corpus.texts[count:],
            labels=corpus.labels and corpus.labels[count:],
            groups=groups,
            columns=corpus.columns and {name: cells[count:] for name, cells in corpus.columns.items()},
            origins=[(0, replace(origin, lines=[line + shift for line in lines]))],
            skipped=[origin.skipped(skip.line + shift, skip.reason) for skip in corpus.skipped if skip.line > in_head],
        )

    def _turns_into_a_table(self, data: bytes) -> bool:
        """Whether what was taken for a first text was a title, with a header below it."""
        early = self.head.count(b"\n") + self._lines_left_out < 3
        if not (early and self._known.format == "lines" and self._asked.format is None):
            return False
        return any(_has_header_cells(line) for line in data.splitlines()[:3])

    def _renumbered(self, message: str) -> str:
        in_head = self.head.count(b"\n")
        return _LINE_NUMBER.sub(lambda n: str(int(n[0]) + self._lines_left_out * (int(n[0]) > in_head)), message)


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


def end_of_records(data: bytes, quoted: bool, count_quotes: bool = True) -> int:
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
        is_open = (count_quotes and (quotes % 2 or escaped % 2)) or any(
            cells and cells[-1][1] > end for cells in readings
        )
        # A table's last blank lines are no records, so they wait for what follows them.
        if not is_open and data[before + 1 : end].strip():
            break
        quotes, escaped = quotes - data.count(b'"', before + 1, end), escaped - data.count(b'\\"', before + 1, end)
        end = before
    # After a lone quote, as in 15", the count stays odd for good.
    return end_of_records(data, quoted, False) if end < 0 and count_quotes and len(data) >= PART_BYTES else end + 1
