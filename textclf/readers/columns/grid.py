"""Builds a Table from rows of cells, whether they come from a delimited file, a sheet or JSON arrays."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from textclf.errors import InputError, option
from textclf.readers import options
from textclf.readers.columns.header import filled_cells, find_heading
from textclf.readers.columns.profile import Profile, word_count
from textclf.readers.columns.subheader import SUBHEADER, Row, count_subheaders, with_options
from textclf.readers.corpus import Cell, Origin
from textclf.readers.labels.keys import visible
from textclf.readers.options import Request
from textclf.readers.table import EMPTY_ROW, Table, cell_text, listed

#: Some rows, and the line on which each starts.
Block = tuple[Sequence[int], Sequence[Sequence[Cell]]]

_HEAD_ROWS = 500


def build_table(
    blocks: Iterable[Block], name: str, format: str, request: Request, *, unit: str = "line", typed: bool = False
) -> Table:
    """The first rows decide the header and the width. `unit` is what messages call a row."""
    blocks = iter(blocks)
    head_lines, head = _take_head(blocks)
    shown = [list(map(cell_text, row)) for row in head]
    heading = find_heading(shown, request)
    header = None if heading.header is None else [visible(cell) for cell in shown[heading.header]]
    start = heading.body + (count_subheaders(header, shown[heading.body :]) if header else 0)
    body = [row for row in shown[start:] if filled_cells(row)]
    if header and start > heading.body:
        header = with_options(header, shown[heading.body], body)
    if header and _lacks_index_name(header, body):
        header = ["", *header]
    width = _width(header, body)
    if width > options.MAX_COLUMNS:
        raise InputError(
            f"{name}: it has {width:,} columns; the limit is {options.MAX_COLUMNS:,}. Check {option('format')}."
        )

    lines = array("q")
    names = None if header is None else (header + [""] * width)[:width]
    columns: list[list[Cell]] = [[] for _ in range(width)]
    table = Table(format, Origin(name, lines, unit), [*columns], names=names, typed=typed)
    for index in range(heading.body):
        if index != heading.header:
            table.skip(head_lines[index], "title above the table" if filled_cells(shown[index]) else EMPTY_ROW)
    for line in head_lines[heading.body : start]:
        table.skip(line, SUBHEADER)
    if heading.guessed and header:
        message = f"{table.origin.at(head_lines[heading.body - 1])}: {listed([cell for cell in header if cell])} "
        message += f"was taken for the header. If it is data, add {option('header', False)}."
        table.warn("header_guessed", message)

    # A block in which this column is filled throughout has no empty rows.
    probe = max(range(width), key=lambda column: sum(bool(row[column : column + 1] != [""]) for row in body[:50]))
    blanks: list[int] = []
    # A spreadsheet pads every row, the header too, to the length of the longest.
    padded_width = len(header) if header else min((len(row) for row in body if len(row) > 1), default=0)
    for numbers, rows in chain([(head_lines[start:], head[start:])], blocks):
        if not typed and _append_regular(columns, rows, probe):
            lines.extend(numbers)
            continue
        for number, row in zip(numbers, rows, strict=True):
            used = _used_width(row)
            # To `predict`, a row of empty cells is a record that needs an answer. So is a blank line of a lone column.
            if not used and not (request.predicting and (len(row) > 1 or width == 1)):
                table.skip(number, EMPTY_ROW)
                continue
            if used > width or len(row) == 1 < width:
                table.overflow[len(lines)] = row[width:used]
            for index, column in enumerate(columns):
                column.append(row[index] if index < len(row) else "")
            blanks += [len(lines)] if not row else []
            lines.append(number)
    _add_sparse_columns(table, options.MAX_COLUMNS if typed else padded_width)
    table.drop({**_trailing_blanks(blanks, len(table)), **_repeated_headers(table)})
    return table


def in_blocks(rows: Iterator[tuple[int, Sequence[Cell]]], size: int = _HEAD_ROWS) -> Iterator[Block]:
    """`rows` gives each row after its line."""
    while block := list(islice(rows, size)):
        yield [line for line, _ in block], [row for _, row in block]


def _take_head(blocks: Iterator[Block]) -> tuple[list[int], list[Sequence[Cell]]]:
    lines: list[int] = []
    head: list[Sequence[Cell]] = []
    filled = 0
    for numbers, rows in blocks:
        lines += numbers
        head += rows
        filled += sum(map(any, rows))
        if filled >= _HEAD_ROWS:
            break
    return lines, head


def _used_width(row: Sequence[Cell]) -> int:
    width = len(row)
    while width and not cell_text(row[width - 1]).strip():
        width -= 1
    return width


def _lacks_index_name(header: list[str], body: Sequence[Row]) -> bool:
    """R writes row numbers as a first column with no header cell at all."""
    wider = len(body) > 1 and all(len(row) == len(header) + 1 and row[0].isdecimal() for row in body)
    return wider and any(row[-1] for row in body) and len({row[0] for row in body}) == len(body)


def _width(header: list[str] | None, body: Sequence[Row]) -> int:
    """The number of true columns. Cells further right are text that spilled over a separator, or notes."""
    if not body:
        return max(1, _used_width(header or []))
    used = sorted(map(_used_width, body))
    usual, count = Counter(map(len, body)).most_common(1)[0]
    rectangular = count >= 0.9 * len(body)
    if header is not None:
        # A column without a name is still a column if the header row reaches it and many rows fill it.
        return max(_used_width(header), min(len(header), used[int(len(used) * 0.7)]) if rectangular else 0, 1)
    narrowest = min((width for width in used if width > 1), default=1)
    if not rectangular:
        return narrowest
    width = min(usual, used[int(len(used) * 0.7)])
    ends = Profile([row[_used_width(row) - 1] for row in body])
    last = Profile([row[width - 1] if width <= len(row) else "" for row in body])
    # The labels end every row but fill no one column: the texts before them spilled.
    return narrowest if ends.label_like and not ends.singletons and last.singletons > 1 else width


def _add_sparse_columns(table: Table, most_columns: int) -> None:
    """Cells to the right of the usual columns are columns too, unless they are texts that spilled over separators."""
    extras = {row: extra for row, extra in table.overflow.items() if extra}
    added, width = max(map(len, extras.values()), default=0), len(table.columns)
    if not added or width + added > most_columns or (width + added) * len(table) > options.MAX_CELLS:
        return
    if not table.typed:
        usual_ends = {cell for row, cell in enumerate(table.strings(width - 1)) if row not in extras}
        rows = ([*table.row(row), *map(cell_text, extra)] for row, extra in extras.items())
        if sum(_has_spilled(cells, width, usual_ends) for cells in rows) > 0.3 * len(extras):
            return
    for offset in range(added):
        cells = {row: extra[offset] for row, extra in extras.items() if offset < len(extra)}
        table.columns.append([cells.get(row, "") for row in range(len(table))])
    table.names = table.names and [*table.names, *[""] * added]
    table.overflow = {row: extra for row, extra in table.overflow.items() if not extra}


def _has_spilled(cells: list[str], width: int, usual_ends: set[str]) -> bool:
    """Whether a cell goes on with a sentence, or the last column's value was pushed to the right."""
    is_unspaced = all(word_count(cell) > len(cell.split()) > 0 for cell in cells[width - 1 : width + 1])
    is_shifted = cells[-1] in usual_ends and cells[width - 1] not in usual_ends
    return is_unspaced or is_shifted or any(cell.startswith(" ") for cell in cells[1:])


def _append_regular(columns: list[list[Cell]], rows: Sequence[Sequence[Cell]], probe: int) -> bool:
    """The fast path: add a block of strings whose rows are all alike, a column at a time."""
    try:
        block = list(zip(*rows, strict=True))
    except ValueError:
        return False
    if len(block) < len(columns) or not all(map(str.strip, block[probe])) or any(map(any, block[len(columns) :])):
        return False
    for column, cells in zip(columns, block, strict=False):
        column += cells
    return True


def _trailing_blanks(blanks: list[int], rows: int) -> dict[int, str]:
    """Blank lines at the end of a file are left by editors; they are not records."""
    return {row: EMPTY_ROW for offset, row in enumerate(reversed(blanks), 1) if row == rows - offset}


def _repeated_headers(table: Table) -> dict[int, str]:
    """Files that were joined end to end repeat their header."""
    names = table.names
    last = max((column for column, name in enumerate(names or ()) if name), default=0)
    if not names or not last or names[last] not in table.columns[last]:
        return {}
    return {
        row: "repeats the header"
        for row, cell in enumerate(table.columns[last])
        if cell == names[last] and [visible(value).strip('"') for value in table.row(row)] == names
    }
