"""Reads a large file or a pipe in bounded memory: each chunk of whole records gives one part, a Corpus."""

import json
import logging
import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from textclf.errors import InputError, option
from textclf.findings import Finding
from textclf.readers.columns.names import text_rank
from textclf.readers.columns.votes import LABEL_STUDIO
from textclf.readers.corpus import Corpus, settled_layout
from textclf.readers.decoding import decode, is_mostly_utf8
from textclf.readers.files import (
    Chunk,
    Source,
    blocks_of,
    check_unpacked_size,
    open_source,
    pipe_blocks,
    unchanged,
    unpacked_source,
)
from textclf.readers.formats.csv import cr_ends_lines, last_record_end
from textclf.readers.formats.detect import DELIMITED, FORMATS, detect_reader, read_table
from textclf.readers.formats.frames import is_parquet_file, parquet_in_parts
from textclf.readers.formats.json import read_json
from textclf.readers.options import Request
from textclf.readers.read import read_request, to_corpus

# Where a file is cut decides the digest of its cached rows, by which runs are resumed. These sizes must not change.
PART_BYTES = 2**20
HEAD_BYTES = 2**16
_SURVEY_BYTES = 2**21
# Up to this size, reading a file whole needs no warning.
_SMALL_BYTES = 8 * PART_BYTES
# With fewer lines than this, the format must be beyond doubt.
_LINES_TO_TELL = 20
_BOM = b"\xef\xbb\xbf"
# Excel, Parquet, compressed files and UTF-16.
_BINARY = re.compile(rb"\x00|\A(\xff\xfe|\xfe\xff|\x1f\x8b|BZh[1-9]1AY|PK\x03\x04)")
_JSON_START = re.compile(rb'\s*(\{\s*("|\Z)|\[\s*([\[{"]|\Z))')
# Only the survey gives these warnings, because the parts are told how to read.
_GUESSES = ("encoding_guessed", "format_guessed", "unused_pair_column", "unused_text_column", "columns_differ")


class CannotSplit(InputError):
    """The parts of this file would not give what the whole gives."""


class PartReader:
    """Detects the format and dialect from the head of a source, and reads every later chunk with them.

    The head's rows are read again before each chunk's, so that labels are parsed alike in every part.
    """

    def __init__(self, path: Path | None, head: bytes, request: Request, given_encoding: str | None) -> None:
        self.path, self.head, self._asked = path, head, request
        self._given_encoding = given_encoding
        self._decoded_head = Source.of(path, Chunk(head))
        self._reader = detect_reader(self._decoded_head, request)
        if self._reader is read_json and _are_json_objects(head):
            # Even a single object is then a row, and not a document that holds rows.
            self._reader = partial(read_json, rows_on_lines=True)
        self.first = to_corpus([read_table(self._decoded_head, request, self._reader)], request)
        self._cr_ends_lines = cr_ends_lines(self._decoded_head.data.decode())
        self._request = _with_layout_of(self.first, request)

    @classmethod
    def begin(cls, path: Path | None, start: bytes, request: Request) -> "PartReader | None":
        """None if the first bytes do not, or do not yet, show a format that can be cut at line ends."""
        if _BINARY.search(start[:512]):
            return None
        is_json = request.format != "lines" and not request.separator and _JSON_START.match(start.removeprefix(_BOM))
        for quoted in (False,) if is_json else (True, False):
            head = start[: _cut_position(start[:HEAD_BYTES], quoted) or _cut_position(start, quoted)]
            lines = _filled_lines(head)
            if not lines or (is_json and not _are_json_objects(head)):
                continue
            try:
                reader = cls(path, head, request, request.encoding)
            except InputError:
                return None
            format = reader.first.format
            if format in DELIMITED:
                splits, evident = quoted, reader.first.layout.get("header", False)
            else:
                splits = format in FORMATS and FORMATS[format].by_line
                may_be_table = any(b"\t" in line or _has_header_cells(line) for line in lines)
                evident = format == "jsonl" or request.format is not None or not may_be_table
            sure = evident or len(lines) >= _LINES_TO_TELL or len(start) >= PART_BYTES
            return reader if splits and sure and len(reader.first) else None
        return None

    def chunks(self, blocks: Iterable[bytes], max_bytes: float = math.inf) -> Iterator[Chunk]:
        """Cut what follows the head into chunks. `blocks` holds the source from its first byte."""
        buffer, line = bytearray(), self._count_lines(self.head) + 1
        for data in _buffered(blocks, buffer, skip=len(self.head), max_bytes=max_bytes):
            if end := _cut_position(data, quoted=self.first.format in DELIMITED):
                yield Chunk(data[:end], line)
                line += self._count_lines(data[:end])
                del buffer[:end]
        if buffer:
            yield Chunk(bytes(buffer), line)

    def read(self, chunk: Chunk) -> Corpus:
        source, known = Source.of(self.path, chunk), len(self.first)
        encoding = self._request.encoding
        if encoding and not self._given_encoding and is_mostly_utf8(chunk.data):
            # A stray byte elsewhere in the file decided the guess.
            encoding = None
        source.encoding, source.warnings = decode([source], encoding)
        source.chunks[:0] = self._decoded_head.chunks
        both = to_corpus([read_table(source, self._request, self._reader)], self._request)
        if both.texts[:known] != self.first.texts or self._has_late_header(chunk):
            raise CannotSplit(
                f"{source.name}: the rows after line {chunk.first_line - 1:,} are not laid out like the first ones. "
                f"Give {option('format')} and {option('text_column')}, or repair the file."
            )
        [(_, origin)] = both.origins
        if both.format in DELIMITED and both.columns and len(both.columns) > len(names := self.first.columns or {}):
            # The header of the output is written by now.
            both.columns = {name: both.columns[name] for name in names if name in both.columns}
            message = (
                f"Cells beyond the last column, after line {chunk.first_line - 1:,} of {source.name}, were not read."
            )
            both.warnings.append(Finding("extra_cells", f"{message} Give their column a header if it matters."))
        return replace(
            both,
            texts=both.texts[known:],
            labels=both.labels and both.labels[known:],
            groups=both.groups and both.groups[known:],
            times=both.times and both.times[known:],
            columns=both.columns and {name: cells[known:] for name, cells in both.columns.items()},
            origins=[(0, replace(origin, lines=origin.lines[known:]))],
            skipped=[skip for skip in both.skipped if skip.line >= chunk.first_line],
            warnings=[finding for finding in both.warnings if finding not in self.first.warnings],
        )

    def _count_lines(self, data: bytes) -> int:
        return len(data.splitlines()) if self._cr_ends_lines else data.count(b"\n")

    def _has_late_header(self, chunk: Chunk) -> bool:
        """Whether the lines that were taken for the first texts were a title, with a header below it."""
        guessed_lines = self.first.format == "lines" and self._asked.format is None
        return guessed_lines and chunk.first_line <= 3 and any(map(_has_header_cells, chunk.data.splitlines()[:3]))


def read_in_parts(source: str, request: Request) -> Iterator[Corpus]:
    """The texts to predict. A pipe gives a part whenever it pauses. What cannot be cut comes whole."""
    path = None if source == "-" else Path(source).expanduser()
    with unchanged(path) as check:
        if path is not None and not (os.access(path, os.R_OK) and path.is_file() and path.stat().st_size > PART_BYTES):
            parts: Iterable[Corpus] = [read_request(source, request)]
        else:
            parts = _parts(path, request)
        for part in parts:
            check()
            yield part


def _parts(path: Path | None, request: Request) -> Iterator[Corpus]:
    if path is not None:
        check_unpacked_size(path)
    if path is not None and request.format in (None, "parquet") and is_parquet_file(path):
        for number, table in enumerate(parquet_in_parts(path, PART_BYTES, request)):
            yield (part := to_corpus([table], request))
            request = request if number else _with_layout_of(part, request)
        return
    blocks, buffer = pipe_blocks(HEAD_BYTES) if path is None else blocks_of(path, PART_BYTES), bytearray()
    for start in _buffered(blocks, buffer):
        if reader := PartReader.begin(path, start, request):
            yield reader.first
            yield from map(reader.read, reader.chunks(chain([start, b""], blocks)))
            return
    if path is None:
        yield to_corpus([read_table(unpacked_source(None, bytes(buffer)), request)], request)
    else:
        yield read_request(path, request)


def read_large(path: Path, request: Request) -> Iterator[Corpus]:
    """The parts of a labelled file, with labels as the file spells them.

    Raises:
        CannotSplit: Perhaps after some parts. Throw those away, and call `read_whole`.
    """
    start = next(blocks_of(path, _SMALL_BYTES), b"")
    # The first rows of a sorted file have one label, so they cannot tell which column holds the labels.
    unlabelled = replace(request, labels="ignore", label_column=None, group_column=None, time_column=None)
    if len(start) <= PART_BYTES or (outline := PartReader.begin(path, start, unlabelled)) is None:
        yield read_whole(path, request)
        return
    if (survey := _survey(path, outline, request)) and survey.format != outline.first.format:
        outline = PartReader.begin(path, start, replace(unlabelled, format=survey.format)) or outline
        survey = _survey(path, outline, request)
    try:
        surveyed = _with_layout_of(survey, request) if survey else request
        reader = PartReader(path, outline.head, surveyed, request.encoding)
    except InputError as error:
        raise (CannotSplit(str(error)) if survey else error) from None
    first = reader.first
    if first.format in (LABEL_STUDIO, "prodigy"):
        raise CannotSplit(f"{path}: the answers to one task may lie in different parts.")
    if survey and (_rows(survey)[: len(first)] != _rows(first) or (survey.labels is None) != (first.labels is None)):
        raise CannotSplit(f"{path}: its first rows are not like the rest.")
    guesses = [finding for finding in survey.warnings if finding.code in _GUESSES] if survey else []
    yield replace(first, warnings=list(dict.fromkeys([*guesses, *first.warnings])))
    yield from map(reader.read, _file_chunks(path, outline))


def read_whole(path: Path, request: Request) -> Corpus:
    """A file that cannot be cut, as one part, with a warning if it is large."""
    large = len(next(blocks_of(path, _SMALL_BYTES), b"")) >= _SMALL_BYTES
    if large:
        logging.getLogger("textclf").info("Reading all of %s into memory.", path)
    corpus = to_corpus([read_table(open_source(path), request)], request)
    message = (
        f"{path} could not be read in parts, so all of it was in memory for a moment. To avoid that, save it as JSON "
        "Lines, or as CSV whose rows are alike throughout."
    )
    return replace(corpus, warnings=[*corpus.warnings, Finding("read_whole", message)]) if large else corpus


def _survey(path: Path, outline: PartReader, request: Request) -> Corpus | None:
    """The head, with records from all over the file and from its end. None if they cannot be read."""
    samples: list[Chunk] = []
    stride, size, chunk, quoted = 1, HEAD_BYTES // 4, Chunk(b""), outline.first.format in DELIMITED
    for number, chunk in enumerate(_file_chunks(path, outline)):
        if number % stride == 0:
            samples.append(replace(chunk, data=chunk.data[: _cut_position(chunk.data[:size], quoted)]))
            if sum(len(sample.data) for sample in samples) > _SURVEY_BYTES:
                samples, stride = samples[::2], 2 * stride
    if len(chunk.data) > 2 * size:
        last = _cut_position(chunk.data[:-size], quoted)
        samples.append(Chunk(chunk.data[last:], chunk.line_at(last)))
    source = Source.of(path, Chunk(outline.head), *samples)
    try:
        source.encoding, source.warnings = decode([source], request.encoding)
        # Only the encoding's warning needs true line numbers. The rest is detected as in one small file.
        source.chunks = [Chunk(source.data)]
        return to_corpus([read_table(source, request)], request)
    except InputError:
        # A faulty row comes up again in its own part.
        return None


def _file_chunks(path: Path, reader: PartReader) -> Iterator[Chunk]:
    return reader.chunks(blocks_of(path, PART_BYTES), max_bytes=16 * _SMALL_BYTES)


def _buffered(
    blocks: Iterable[bytes], buffer: bytearray, *, skip: int = 0, max_bytes: float = math.inf
) -> Iterator[bytes]:
    """Fill `buffer`, and yield a copy whenever it is full or a pipe pauses. The caller deletes what it has used."""
    full = PART_BYTES
    for block in blocks:
        buffer += block[skip:]
        skip = max(0, skip - len(block))
        if len(buffer) > max_bytes:
            raise CannotSplit("A record does not end.")
        if len(buffer) >= full or (not block and len(buffer) <= PART_BYTES):
            yield bytes(buffer)
            # What could not be cut is tried again at twice the size, and not after every block.
            full = max(PART_BYTES, 2 * len(buffer))


def _cut_position(data: bytes, quoted: bool) -> int:
    """The position after the last whole record, or 0. `quoted` says that a cell may hold line breaks."""
    if not quoted:
        return data.rfind(b"\n") + 1
    end = last_record_end(data, paired_quotes=True)
    # After a lone quote, as in 15", the quotes never pair up again.
    return last_record_end(data, paired_quotes=False) if not end and len(data) >= PART_BYTES else end


def _with_layout_of(corpus: Corpus, request: Request) -> Request:
    """The request that reads more rows as these were read."""
    # After UTF-8, which includes plain ASCII, another encoding may still turn up.
    encoding = request.encoding or (None if corpus.encoding == "utf-8" else corpus.encoding)
    return replace(
        request, format=corpus.format, encoding=encoding, earlier=settled_layout(request.earlier, corpus.layout)
    )


def _rows(corpus: Corpus) -> list[tuple[object, object]]:
    labels = corpus.labels or [None] * len(corpus)
    return list(zip(corpus.texts, labels if corpus.multi_label else [[label] for label in labels], strict=True))


def _filled_lines(data: bytes) -> list[bytes]:
    return [line for line in data.removeprefix(_BOM).splitlines() if line.strip()]


def _are_json_objects(data: bytes) -> bool:
    try:
        return all(line.startswith((b"#", b"//")) or isinstance(json.loads(line), dict) for line in _filled_lines(data))
    except (ValueError, RecursionError):
        return False


def _has_header_cells(line: bytes) -> bool:
    cells = [cell.strip(' "') for cell in re.split("[,;|\t]", line.decode("utf-8", "replace"))]
    return len(cells) > 1 and any(text_rank(cell) is not None for cell in cells)
