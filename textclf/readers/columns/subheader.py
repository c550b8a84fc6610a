"""Finds the rows under a header that continue it, with a survey's questions and options, or with units."""

import re
from collections.abc import Sequence

from textclf.readers.columns.names import is_identifier, name_key
from textclf.readers.columns.numbers import is_missing
from textclf.readers.columns.profile import Profile, word_count

Row = Sequence[str]

#: The reason for which such a row is skipped.
SUBHEADER = "continues the header"
_MOST_ROWS = 2
_JUDGED_ROWS = 40
_JUDGED_COLUMNS = 200
_QUESTION_NUMBER = re.compile(r"Q\d[\d._]*")
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")


def cell_at(row: Row, column: int) -> str:
    return row[column].strip() if column < len(row) else ""


def are_import_ids(row: Row) -> bool:
    """Whether it is the last of the three header rows of Qualtrics."""
    return any(map(_IMPORT_ID.match, row)) and all(_IMPORT_ID.match(cell) or not cell for cell in row)


def count_subheaders(header: Row, below: Sequence[Row]) -> int:
    """How many of the rows `below` the header belong to it."""
    for count, row in enumerate(below[:_MOST_ROWS], 1):
        if are_import_ids(row):
            return count
    body = [row for row in below[_MOST_ROWS:] if any(row)]
    if len(body) < 3:
        return 0
    width = min(len(body[0]), _JUDGED_COLUMNS)
    profiles = [Profile([cell_at(row, column) for row in body[:_JUDGED_ROWS]]) for column in range(width)]
    return next((at for at in range(_MOST_ROWS) if not _is_subheader(below[at], header, body, profiles)), _MOST_ROWS)


def _is_subheader(row: Row, header: Row, body: Sequence[Row], profiles: Sequence[Profile]) -> bool:
    """A record may lack a value or have a rare label, so one odd cell is too little."""
    cells = [(cell_at(row, column), found) for column, found in enumerate(profiles)]
    over_values = [(cell, found) for cell, found in cells if (found.numeric or found.dates) and found.filled]
    if not any(row) or any(cell[:1].isdigit() or Profile([cell]).id_like for cell, _ in over_values):
        return False
    over_labels = [(column, cell) for column, (cell, found) in enumerate(cells) if cell and found.label_like]
    asks = False
    for column, cell in over_labels:
        values = {cell_at(other, column) for other in body} - {""}
        # The column of a ticked option holds nothing but that option, and has gaps.
        if cell in values and (len(values) > 1 or profiles[column].filled == profiles[column].rows):
            return False
        is_question = cell.endswith(("?", "？")) or _QUESTION_NUMBER.fullmatch(cell_at(header, column))
        # A column with gaps may hold remarks, such as "is this right?".
        asks |= bool(is_question) and profiles[column].words < 2 < word_count(cell) and not profiles[column].sparse
    # Qualtrics spells its own names out: "Start Date" under "StartDate".
    keys = [(cell, cell_at(header, column)) for column, (cell, found) in enumerate(cells) if found.id_like]
    if asks or any(cell != name and name_key(cell[:60]) == name_key(name[:60]) != "" for cell, name in keys):
        return True
    always_filled = [(cell, found) for cell, found in over_values if found.filled == found.rows]
    if len(always_filled) < 2 or not any(found.id_like for _, found in always_filled):
        return False
    names = {cell for cell, _ in always_filled if not is_missing(cell)}
    texts = [cell for cell, found in cells if found.prose and not found.repeats and not found.sparse]
    if names:
        return len(names) > 1 or not any(texts)
    # A record may lack all its numbers, but not both its id and its date.
    blank = [
        (cell_at(header, c), found) for c, (cell, found) in enumerate(cells) if not cell and found.filled == found.rows
    ]
    lacks_keys = any(is_identifier(name) for name, _ in blank) and any(found.dates for _, found in blank)
    return lacks_keys and all(word_count(cell) <= 3 for cell in texts)


def with_options(header: Row, subheader: Row, body: Sequence[Row]) -> list[str]:
    """Name the columns that a question spans. Those of its ticked options share its name, and so are read as one."""
    names, question = [], ""
    for column, name in enumerate(header):
        question, option = name or question, cell_at(subheader, column)
        if not name and option:
            is_ticked = all(cell_at(row, column) in ("", option) for row in body)
            name = question if question and is_ticked else option
        names.append(name)
    return names
