"""Repairs rows whose text spilled over unquoted separators, and refuses quotes that swallowed other rows."""

import re
from collections import Counter

from textclf.errors import InputError
from textclf.readers.columns.choose import Choice
from textclf.readers.options import Request
from textclf.readers.table import Table, cell_text, counted


def repair_overflow(table: Table, choice: Choice, request: Request) -> None:
    """Join each row that has too many cells, or ignore its extra cells. Refuse or skip it if that is in doubt."""
    if not table.overflow:
        return
    text, width = choice.text[-1], len(table.columns)
    label = choice.label[0] if choice.label and choice.label[0] > text else None
    known = _known_labels(table, label) if label is not None else set()
    first_cells = {cell.strip() for row, cell in enumerate(table.strings(0)) if row not in table.overflow}
    columns = [list(column) for column in table.columns]
    joined, ignored, broken = [], [], {}
    for row, extra in table.overflow.items():
        cells = [*(column[row] for column in columns), *extra]
        if not extra:
            # One cell, read as a label that no whole row has, is the rest of a text or a footer.
            if choice.label == [0] and not request.predicting and cell_text(cells[0]).strip() not in first_cells:
                broken[row] = f"it has one cell where the table has {width}"
            continue
        if label is None:
            # No label after the text can confirm a spill. A spreadsheet has no separators to spill over.
            spilled = table.separator is not None and (text == width - 1 or request.predicting)
            certain = spilled or table.separator is None or _next_cell_is_one_word(table, row, text)
        else:
            in_place, shifted = (cell_text(cells[at]).strip() in known for at in (label, label + len(extra)))
            # Text that spills leaves no gap.
            in_place, shifted = (True, False) if not cell_text(extra[0]) and not shifted else (in_place, shifted)
            spilled, certain = shifted or (request.predicting and not in_place), shifted != in_place
        if choice.pair is not None and table.separator is not None:
            # Either text may have spilled. Only a label in its place after both shows that neither did.
            certain = certain and not spilled and label is not None and label > choice.pair
        if not certain and not request.predicting:
            broken[row] = f"it has {len(cells)} cells where the table has {width}"
        elif spilled:
            stop = text + len(extra) + 1
            cells[text:stop] = [(table.separator or " ").join(map(cell_text, cells[text:stop]))]
            for column, cell in zip(columns, cells, strict=True):
                column[row] = cell
            joined.append(row)
        else:
            ignored.append(row)
    if broken and request.labels == "required":
        row, cause = next(iter(broken.items()))
        part = "label" if choice.pair is None else "pair"
        raise InputError(
            f"{table.place(row)}: {cause}, so its {part} is in doubt. Put the text in double quotes, or remove the row."
        )
    if joined:
        message = f"In {counted(len(joined), 'row')} the text ran over several cells, which were joined again "
        message += f"(first: {table.place(joined[0])}). Quoting such texts avoids the guess."
        table.warn("spilled_text", message)
    if ignored:
        message = f"Cells beyond the last column were not read in {counted(len(ignored), 'row')} "
        message += f"(first: {table.place(ignored[0])}). Give their column a header if it matters."
        table.warn("extra_cells", message)
    table.columns, table.overflow = [*columns], {}
    table.drop(broken)


def refuse_swallowed_rows(table: Table, choice: Choice, column: int) -> None:
    """Two stray quotes make valid CSV of all the rows between them. Their labels give them away."""
    lines = table.origin.lines
    if table.separator is None or len(choice.label) != 1 or not lines:
        return
    # Unless a row spans lines, the rows and the skipped lines fill the file. The last row's height is unknown.
    spanning = lines[-1] - lines[0] >= len(lines)
    texts = table.strings(column)
    rows = [row for row in (range(len(texts)) if spanning else [len(texts) - 1]) if "\n" in texts[row]]
    if not rows:
        return
    labels, label_first = set(table.columns[choice.label[0]]) - {""}, choice.label[0] < column
    for row in rows:
        if table.separator not in texts[row]:
            continue
        inner = re.split(r"\r?\n", texts[row])
        inner = inner[1:] if label_first else inner[:-1]
        cells = [line.split(table.separator) for line in inner]
        if all(len(parts) > 1 for parts in cells) and not all(map(labels.isdisjoint, cells)):
            raise InputError(
                f"{table.place(row)}: a quoted text takes in {counted(len(inner), 'more line')} with labels. If they "
                "are rows, remove the stray quote. If they are one text, save the file as .xlsx or JSON Lines."
            )


def _known_labels(table: Table, label: int) -> set[str]:
    cells = table.strings(label)
    known = {cell.strip() for row, cell in enumerate(cells) if row not in table.overflow}
    # A class may occur only in rows that spilled.
    shifted = Counter(
        cell_text([*table.row(row), *extra][label + len(extra)]).strip()
        for row, extra in table.overflow.items()
        if extra and extra[0] and cells[row].strip() not in known
    )
    return (known | {cell for cell, count in shifted.items() if count > 1}) - {""}


def _next_cell_is_one_word(table: Table, row: int, text: int) -> bool:
    """Whether the cell after the text is short and unspaced, so not the rest of a sentence."""
    return text + 1 < len(table.columns) and " " not in cell_text(table.columns[text + 1][row])
