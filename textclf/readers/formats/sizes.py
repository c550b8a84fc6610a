"""Measures what a workbook or a Parquet file expands to, before a library allocates it."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING
from xml.parsers import expat

from textclf.errors import InputError
from textclf.readers import options
from textclf.readers.packing import past_limit

if TYPE_CHECKING:
    import pyarrow

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})([0-9]{1,9})"[^>]*(?<!/)>')
_SHARED_CELL = re.compile(rb'\bt="s"[^>]*>\s*<(?:\w+:)?v>([0-9]{1,9})<')
_SHARED_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si ?/>")
_ODS_CELLS = ("table-cell", "covered-table-cell")
_BLOCK_BYTES = 2**22
_LARGE_BATCH, _SMALL_BATCH = 2**16, 16


@dataclass
class SheetSize:
    """How far the filled cells reach, how many they are, and the bytes of text that they share or repeat."""

    rows: int = 0
    columns: int = 0
    filled: int = 0
    text_bytes: int = 0

    def check(self, name: str, packed_bytes: int) -> None:
        limit = max(options.SPARSE_CHECK_CELLS, options.MAX_COMPRESSION_RATIO * self.filled)
        limit = min(limit, options.MAX_CELLS)
        if self.rows * self.columns > limit:
            raise InputError(
                f"{name}: a sheet reaches to column {_letters(self.columns)} and row {self.rows:,}, past the limit of "
                f"{limit:,} cells. Delete the stray cells, or save the sheet as CSV."
            )
        if self.text_bytes + options.LEAST_CELL_BYTES * self.filled > options.unpacked_limit(packed_bytes):
            raise past_limit(name, options.unpacked_limit(packed_bytes), "save the sheet as CSV")


def check_workbook_size(archive: zipfile.ZipFile, name: str, packed_bytes: int) -> None:
    """calamine allocates a sheet's whole rectangle, and aborts the process if it cannot."""
    size = sum(member.file_size for member in archive.infolist())
    if size > (limit := min(options.MAX_WORKBOOK_BYTES, options.unpacked_limit(packed_bytes))):
        raise InputError(
            f"{name}: the workbook unpacks to {size // 2**20:,} MiB; the limit is {limit // 2**20:,} MiB. "
            "Save the sheet as CSV."
        )
    members = archive.namelist()
    if "content.xml" in members:
        _OdsScanner(name, packed_bytes).scan(archive)
    strings = [member for member in members if member.lower().endswith("sharedstrings.xml")]
    shared = [len(item) for member in strings for item in _SHARED_END.split(archive.read(member))]
    for member in members:
        if "worksheets/" in member:
            _xlsx_sheet_size(archive, member, shared).check(name, packed_bytes)


def xml_blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """The member in blocks that each end with a whole row."""
    rest = b""
    with archive.open(member) as stream:
        while block := stream.read(_BLOCK_BYTES):
            whole, end, rest = (rest + block).rpartition(b"row>")
            yield whole + end
    yield rest


def _xlsx_sheet_size(archive: zipfile.ZipFile, member: str, shared_lengths: list[int]) -> SheetSize:
    size, columns = SheetSize(), {b"A"}
    for block in xml_blocks(archive, member):
        cells = _FILLED_CELL.findall(block)
        columns.update(letters for letters, _ in cells)
        size.rows, size.filled = max([size.rows, *(int(row) for _, row in cells)]), size.filled + len(cells)
        uses = Counter(map(int, _SHARED_CELL.findall(block)))
        size.text_bytes += sum(sum(shared_lengths[index : index + 1]) * count for index, count in uses.items())
    last = max(columns, key=lambda letters: (len(letters), letters))
    size.columns = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last)))
    return size


class _OdsScanner:
    """OpenDocument writes a run of equal rows or cells once, with its length."""

    def __init__(self, name: str, packed_bytes: int) -> None:
        self._name, self._packed_bytes, self._size = name, packed_bytes, SheetSize()
        self._row = self._column = 0
        self._row_repeats = self._cell_repeats = 1

    def scan(self, archive: zipfile.ZipFile) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.CharacterDataHandler = self._start, lambda text: self._add_text(len(text))
        with archive.open("content.xml") as stream:
            parser.ParseFile(stream)
        self._size.check(self._name, self._packed_bytes)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, size = tag.rpartition(":")[2], self._size
        if tag == "table":
            size.check(self._name, self._packed_bytes)
            self._size, self._row = SheetSize(text_bytes=size.text_bytes), 0
        elif tag == "table-row":
            self._row_repeats, self._column = int(attributes.get("table:number-rows-repeated", 1)), 0
            self._row += self._row_repeats
        elif tag in _ODS_CELLS:
            self._cell_repeats = int(attributes.get("table:number-columns-repeated", 1))
            self._column += self._cell_repeats
            if any(key.startswith("office:") for key in attributes):
                size.rows, size.columns = self._row, max(size.columns, self._column)
                size.filled += self._row_repeats * self._cell_repeats
                self._add_text(len(attributes.get("office:string-value", "")))
        elif tag == "s":
            self._add_text(int(attributes.get("text:c", 1)))

    def _add_text(self, length: int) -> None:
        self._size.text_bytes += length * self._row_repeats * self._cell_repeats


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(65 + (column - 1) % 26) if column else ""


def check_parquet_size(source: object, name: str, packed_bytes: int) -> int:
    """The bytes that the file expands to. A value that repeats is stored once, so the metadata cannot tell."""
    import pyarrow.parquet

    about, limit = pyarrow.parquet.read_metadata(source), options.unpacked_limit(packed_bytes)
    chunks = [
        about.row_group(group).column(column)
        for group in range(about.num_row_groups)
        for column in range(about.num_columns)
    ]
    size = sum(options.LEAST_CELL_BYTES * chunk.num_values for chunk in chunks)
    # Prefix coding can repeat a long value too, and Arrow cannot keep such a column as a dictionary.
    has_prefixes = any(encoding.startswith("DELTA_") for chunk in chunks for encoding in chunk.encodings)
    strings = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    if max(size, sum(chunk.total_uncompressed_size for chunk in chunks)) <= limit:
        file = pyarrow.parquet.ParquetFile(source, read_dictionary=None if has_prefixes else list(strings))
        for batch in file.iter_batches(_SMALL_BATCH if has_prefixes else _LARGE_BATCH, use_threads=False):
            if (size := size + sum(map(_expanded_bytes, batch.columns))) > limit:
                break
        else:
            return size
    raise past_limit(name, limit, "save it as CSV or JSON Lines")


def _expanded_bytes(array: "pyarrow.Array") -> int:
    import pyarrow.compute

    if pyarrow.types.is_dictionary(array.type) and not pyarrow.types.is_primitive(array.type.value_type):
        return pyarrow.compute.sum(pyarrow.compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pyarrow.types.is_struct(array.type):
        return sum(map(_expanded_bytes, array.flatten()))
    return _expanded_bytes(array.values) if pyarrow.types.is_nested(array.type) else array.nbytes
