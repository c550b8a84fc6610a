"""Reads CSV and TSV: with Python's `csv` module where the file is well formed, and tolerantly where it is not."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import accumulate, islice

from textclf.readers.columns.grid import Block, build_table
from textclf.readers.formats.quoting import Dialect, count_line_ends, split_tolerantly
from textclf.readers.options import Request
from textclf.readers.table import Table, counted

SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
SEPARATOR_ROW = "Excel's sep= line"
RULE_ROW = "rule under the header"
_RULE = re.compile(r"[ :]*--[-+: ]+")
# Few enough rows that their lists are freed before the garbage collector counts them, which halves the time.
_BLOCK_ROWS = 256
_LARGEST_FIELD = 2**31 - 1


def read_delimited(data: bytes, name: str, dialect: Dialect, request: Request, *, whole_rows: bool = False) -> Table:
    """With `whole_rows` there is one column, and a separator outside quotes is part of its text."""
    format = "tsv" if dialect.separator == "\t" else "csv"
    announcement = SEPARATOR_LINE.match(data)
    strays: list[int] = []

    def build(blocks: Iterator[Block]) -> Table:
        if whole_rows:
            blocks = ((lines, [[dialect.separator.join(r)] if r else r for r in rows]) for lines, rows in blocks)
        return build_table(blocks, name, format, request)

    body, first_line = (data[announcement.end() :], 2) if announcement else (data, 1)
    # The module's own limit is 128 KiB. It is global, so it is put back afterwards.
    earlier_limit = csv.field_size_limit(_LARGEST_FIELD)
    try:
        table = build(_strict_blocks(body, dialect, first_line))
    except csv.Error:
        table = build(_tolerant_blocks(body, dialect, first_line, strays))
    finally:
        csv.field_size_limit(earlier_limit)
    table.separator = dialect.separator
    if dialect.separator == "|" and len(table) and _RULE.fullmatch("".join(column[0] for column in table.columns)):
        # A table drawn in Markdown or by a database shell, padded with spaces.
        table.drop({0: RULE_ROW})
        table.columns = [[cell.strip(" ") for cell in column] for column in table.columns]
    if announcement:
        table.skip(1, SEPARATOR_ROW)
    if strays:
        place = table.origin.at(strays[0] + first_line - 1)
        message = (
            f"Unbalanced quotation marks in {counted(len(set(strays)), 'row')} were kept as text (first: {place})."
        )
        table.warn("stray_quote", f"{message} Check that those rows read as you meant.")
    return table


def _strict_blocks(data: bytes, dialect: Dialect, first_line: int) -> Iterator[Block]:
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="" if dialect.returns else "\n"),
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        skipinitialspace=dialect.spaced,
        strict=True,
    )
    start = first_line
    while rows := list(islice(reader, _BLOCK_ROWS)):
        stop = first_line + reader.line_num
        if stop - start == len(rows):
            yield range(start, stop), rows
        else:
            heights = (1 + count_line_ends(" ".join(row), dialect.returns) for row in rows[:-1])
            yield list(accumulate(heights, initial=start)), rows
        start = stop


def _tolerant_blocks(data: bytes, dialect: Dialect, first_line: int, strays: list[int]) -> Iterator[Block]:
    rows = split_tolerantly(data.decode(), dialect, strays)
    while block := list(islice(rows, _BLOCK_ROWS)):
        yield [line + first_line - 1 for line, _ in block], [row for _, row in block]
