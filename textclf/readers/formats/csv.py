"""Reads CSV and TSV. No other module interprets quotation marks."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice

from textclf.readers.columns.grid import Block, build_table, in_blocks
from textclf.readers.files import Chunk, Source
from textclf.readers.options import Request
from textclf.readers.table import Table, counted

SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".psv": "csv"}
SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
SEPARATOR_ROW = "Excel's sep= line"
RULE_ROW = "rule under the header"
_RULE = re.compile(r"[ :]*--[-+: ]+")
# Few enough rows that their lists are freed before the garbage collector counts them, which halves the time.
_BLOCK_ROWS = 256
_LARGEST_FIELD = 2**31 - 1
# An opening quote and the content of its cell, in which a quote is doubled.
_QUOTED = '"((?:[^"]++|"")*+)'
_QUOTED_TSV_CELL = re.compile(rf'{_QUOTED}"(?=[\t\r\n]|\Z)'.encode())
_TSV_CELL_END = re.compile(rb"[\t\n]|\Z")
_JUDGED_BYTES = 2**18
_JUDGED_CELLS = 2000
# A quoted cell that may be unfinished, after each usual separator.
_QUOTED_CELLS = [re.compile(rf'"(?<![^{mark}\r\n]"){_QUOTED[1:]}(?:"|\Z)'.encode()) for mark in ",;\t|"]


@dataclass(frozen=True)
class Dialect:
    separator: str
    #: None where quotation marks are ordinary characters.
    quote: str | None = '"'
    #: Whether a space follows each separator.
    spaced: bool = False
    #: Whether a carriage return alone ends a line, as on old Macs.
    cr_ends_lines: bool = False

    @classmethod
    def of(cls, separator: str, data: bytes, *, head: str) -> "Dialect":
        """The quoting and line ends that `data` has with this separator. `head` is its first lines."""
        quoted = separator != "\t" or _tsv_is_quoted(data)
        return cls(separator, '"' if quoted else None, cr_ends_lines=cr_ends_lines(head))


def read_delimited(source: Source, request: Request, *, dialect: Dialect, one_column: bool = False) -> Table:
    """With `one_column`, a separator outside quotes is part of the text."""
    chunks, separator = source.chunks, dialect.separator
    if len(chunks) > 1:
        # The head may have had no carriage returns, or in a TSV no quotes, to judge by.
        judged = Dialect.of(separator, source.data, head=source.data[:_JUDGED_BYTES].decode(errors="ignore"))
        dialect = replace(judged, spaced=dialect.spaced, quote="'" if dialect.quote == "'" else judged.quote)
    if sep_line := SEPARATOR_LINE.match(chunks[0].data):
        chunks = [Chunk(chunks[0].data[sep_line.end() :], first_line=2), *chunks[1:]]
    stray_quotes: list[int] = []

    def build(blocks: Iterable[Block]) -> Table:
        if one_column:
            blocks = ((lines, [row and [separator.join(map(str, row))] for row in rows]) for lines, rows in blocks)
        return build_table(blocks, source.name, "tsv" if separator == "\t" else "csv", request)

    # The module's own limit is 128 KiB. It is global, so it is put back afterwards.
    earlier_limit = csv.field_size_limit(_LARGEST_FIELD)
    try:
        table = build(block for chunk in chunks for block in _well_formed_blocks(chunk, dialect))
    except csv.Error:
        table = build(in_blocks(records(chunks, dialect, stray_quotes), _BLOCK_ROWS))
    finally:
        csv.field_size_limit(earlier_limit)
    table.separator = separator
    if separator == "|" and len(table) and _RULE.fullmatch("".join(table.row(0))):
        # A table drawn in Markdown or by a database shell, padded with spaces.
        table.drop({0: RULE_ROW})
        table.columns = [[cell.strip(" ") for cell in table.strings(column)] for column in range(len(table.columns))]
    if sep_line:
        table.skip(1, SEPARATOR_ROW)
    if stray_quotes:
        rows, place = counted(len(set(stray_quotes)), "row"), table.origin.at(stray_quotes[0])
        message = f"Unbalanced quotation marks in {rows} were kept as text (first: {place})."
        table.warn("stray_quote", f"{message} Check that those rows read as you meant.")
    return table


def records(chunks: Sequence[Chunk], dialect: Dialect, stray_quotes: list[int]) -> Iterator[tuple[int, list[str]]]:
    """Yield each record's line and cells. A quote that never closes is text; its line goes into `stray_quotes`."""
    separator, quote = dialect.separator, dialect.quote
    line_content = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)" if dialect.cr_ends_lines else r"([^\n]*)\n?")
    line_end = r"\r\n?|\n" if dialect.cr_ends_lines else r"\r*+\n|\r*+\Z"
    unquoted = re.compile(rf"(.*?)({re.escape(separator)}|{line_end}|\Z)", re.DOTALL)
    styles, width = _quoting_styles(chunks, dialect, line_end), 0
    for chunk in chunks:
        text, position, line = chunk.data.decode(), 0, chunk.first_line
        while position < len(text) and (whole_line := line_content.match(text, position)):
            content = whole_line[1].rstrip("\r")
            if quote is None or quote not in content:
                for piece in _rows_within(content, separator, width):
                    row = piece.split(separator) if piece else []
                    yield line, [cell.lstrip(" ") for cell in row] if dialect.spaced else row
                    width = len(row) or width
                position, line = whole_line.end(), line + 1
                continue
            row, start, more = [], position, True
            while more:
                while dialect.spaced and text.startswith(" ", position):
                    position += 1
                opens_quote = text.startswith(quote, position)
                for pattern, escape in [*styles, (unquoted, None)] if opens_quote else [(unquoted, None)]:
                    if match := pattern.match(text, position):
                        row.append(re.sub(escape, r"\1", match[1]) if escape else match[1])
                        position, more = match.end(), match[2] == separator
                        break
                if opens_quote and escape is None:
                    stray_quotes.append(line)
            yield line, row
            line += _count_line_ends(text[start:position], dialect)


def cr_ends_lines(head: str) -> bool:
    """Whether lines end in a carriage return alone."""
    unquoted = re.sub('"[^"]*"', "", head) if "\r" in head and "\n" in head else head
    return len(re.findall(r"\r(?!\r*\n)", unquoted)) >= max(1, unquoted.count("\n"))


def last_record_end(data: bytes, *, paired_quotes: bool) -> int:
    """The position after the last line end that is outside quotes whatever the separator is, or 0.

    With `paired_quotes`, the number of quotes before it must also be even. The digest of cached rows depends on this.
    """
    end = data.rfind(b"\n")
    spans_by_separator = [[match.span() for match in pattern.finditer(data)] for pattern in _QUOTED_CELLS]
    quotes, escaped = data.count(b'"', 0, max(end, 0)), data.count(b'\\"', 0, max(end, 0))
    while end >= 0:
        before = data.rfind(b"\n", 0, end)
        for spans in spans_by_separator:
            while spans and spans[-1][0] > end:
                spans.pop()
        in_cell = any(spans and spans[-1][1] > end for spans in spans_by_separator)
        unpaired = paired_quotes and (quotes % 2 or escaped % 2)
        # A table's last blank lines are no records, so they wait for what follows them.
        if not in_cell and not unpaired and data[before + 1 : end].strip():
            break
        quotes, escaped = quotes - data.count(b'"', before + 1, end), escaped - data.count(b'\\"', before + 1, end)
        end = before
    return end + 1


def _well_formed_blocks(chunk: Chunk, dialect: Dialect) -> Iterator[Block]:
    """The fast path: what `records` gives, from Python's `csv` module. It raises `csv.Error` at a stray quote."""
    if len(dialect.separator) > 1:
        raise csv.Error("The module takes a separator of one character.")
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(chunk.data), encoding="utf-8", newline="" if dialect.cr_ends_lines else "\n"),
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        skipinitialspace=dialect.spaced,
        strict=True,
    )
    start = chunk.first_line
    while rows := list(islice(reader, _BLOCK_ROWS)):
        stop = chunk.first_line + reader.line_num
        if stop - start == len(rows):
            yield range(start, stop), rows
        else:
            heights = (1 + _count_line_ends(" ".join(row), dialect) for row in rows[:-1])
            yield list(accumulate(heights, initial=start)), rows
        start = stop


def _count_line_ends(text: str, dialect: Dialect) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if dialect.cr_ends_lines else 0)


def _rows_within(line: str, separator: str, width: int) -> list[str]:
    """A lone carriage return ends a row if whole rows stand on both sides of it. Otherwise it is part of a text."""
    if "\r" in line and width > 1 and all(piece.count(separator) == width - 1 for piece in line.split("\r")):
        return line.split("\r")
    return [line]


def _quoting_styles(
    chunks: Sequence[Chunk], dialect: Dialect, line_end: str
) -> list[tuple[re.Pattern[str], str | None]]:
    """The ways in which programs quote a cell, likeliest first, each with the escape to undo."""
    q = dialect.quote or '"'
    end = rf"{q} *({re.escape(dialect.separator)}|{line_end}|\Z)"
    doubled = (re.compile(_QUOTED.replace('"', q) + end), f"{q}({q})")
    escaped = (re.compile(rf"{q}((?:[^{q}\\]++|\\.)*+){end}", re.DOTALL), rf"\\([{q}\\])")
    # The inner quotes are not escaped at all. The bound keeps a line of stray quotes from taking quadratic time.
    unescaped = (re.compile(rf"{q}((?:[^{q}\r\n]*+{q}){{0,20}}?[^{q}\r\n]*+){end}"), None)
    backslashes, pairs = (sum(chunk.data.count(mark.encode()) for chunk in chunks) for mark in ("\\" + q, q + q))
    styles = [escaped, doubled] if backslashes > pairs else [doubled, escaped]
    return [*styles] if dialect.separator == "\t" else [*styles, unescaped]


def _tsv_is_quoted(data: bytes) -> bool:
    """Many TSV files are written with no quoting, and then a text may begin with a quotation mark."""
    # Cells whose quotes are `needed` or `needless` as quoting, and cells with a `stray` quote.
    needed = stray = needless = commas = position = 0
    while (position := data.find(b'"', position)) >= 0 and needed + stray + needless < _JUDGED_CELLS:
        starts_cell = position == 0 or data[position - 1] in b"\t\r\n"
        match = _QUOTED_TSV_CELL.match(data, position) if starts_cell else None
        if match is None or _swallows_rows(data, match):
            stray += 1
            match = _TSV_CELL_END.search(data, position)
            assert match is not None
        elif re.search(rb'["\t\r\n]', match[1]):
            needed += 1
        else:
            needless += 1
            # Excel also quotes a cell that has a comma.
            commas += b"," in match[1] or not match[1]
        position = match.end()
    lines = data.count(b"\n", 0, position if position >= 0 else len(data))
    if needless > stray and needless + needed >= 0.8 * lines:
        return True
    return needed >= stray if needed else commas == needless and not stray


def _swallows_rows(data: bytes, cell: re.Match[bytes]) -> bool:
    """Whether two stray quotes, on different rows, only look like one cell: it then holds other rows' labels."""
    if b"\n" not in cell[1] or b"\t" not in cell[1]:
        return False
    first, last = data.rfind(b"\n", 0, cell.start()) + 1, data.find(b"\n", cell.end())
    lines = data[first : last if last >= 0 else len(data)].split(b"\n")
    # Rows are as wide as the table, and end as its other rows do.
    tabs = max(1, data.count(b"\t", 0, data.find(b"\n")))
    if any(line.count(b"\t") < tabs for line in lines) or (lines[-1].endswith(b"\r") and b"\r" not in cell[1]):
        return False
    start = max(data.find(b"\n", 0, cell.start()), cell.start() - 5000, 0)
    nearby = data[start : cell.start()] + b"\n" + data[cell.end() : cell.end() + 5000]
    cells = set(re.split(rb"[\t\r\n]", _QUOTED_TSV_CELL.sub(b"", nearby))) - {b""}
    inner = re.split(rb"[\t\r\n]+", cell[1])[1:-1]
    return any(value in cells or value.isdigit() for value in inner)
