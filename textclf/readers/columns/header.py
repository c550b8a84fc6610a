"""Finds, in the first rows of a grid, the header and any title rows above it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from textclf.readers.columns.names import is_known, label_rank, name_key, text_rank
from textclf.readers.columns.numbers import is_missing
from textclf.readers.columns.profile import NUMBER, Profile, word_count
from textclf.readers.columns.subheader import Row, are_import_ids, cell_at
from textclf.readers.options import Request

#: The values of `header_score` above 0.
FAMILIAR, SURE = 1, 2
_TITLE_ROWS = 30
_COMMENT = re.compile(r"(#+|//) +([\w ]{1,30}:)?")
_SENTENCE = re.compile(r"[!,，。！？]|[.?]$")


@dataclass(frozen=True)
class Heading:
    #: The index of the first row that is neither a title nor the header.
    body: int
    header: int | None = None
    #: True if the header was told by its shape, with no familiar name in it.
    guessed: bool = False


def find_heading(rows: Sequence[Row], request: Request) -> Heading:
    filled = [index for index, row in enumerate(rows) if filled_cells(row)]
    if not filled or request.header is False:
        return Heading(0)
    found = _detected_heading(rows, filled, request.expected_names)
    if found.header is not None:
        is_confirmed = request.header or _is_named(rows[found.header], request)
        return replace(found, guessed=False) if is_confirmed else found
    first = next((index for index in filled if index >= found.body), filled[0])
    if request.header or _is_named(rows[first], request):
        return Heading(first + 1, first)
    if _heads_texts(rows[first], [rows[index] for index in filled if index > first]):
        return Heading(first + 1, first, guessed=all(text_rank(cell) not in (0, 1) for cell in rows[first]))
    return found


def _is_named(row: Row, request: Request) -> bool:
    """Whether a flag names one of the row's cells, or the row has every name that a model remembers."""
    keys = {name_key(cell[:300]) for cell in row} - {""}
    asked = {name_key(part) for column in request.columns for part in [str(column), *str(column).split(",")]}
    expected = {name_key(name) for name in request.expected_names}
    return any(not key.isdecimal() for key in keys & asked) or (len(expected) > 1 and expected <= keys)


def _heads_texts(row: Row, below: Sequence[Row]) -> bool:
    """Whether a name such as "text" stands over a column of prose. The cell beside it may be a label too: text,spam."""
    names = [column for column, cell in enumerate(row[:200]) if text_rank(cell) is not None and " " not in cell.strip()]
    columns = ([cell_at(other, column) for other in below] for column in names)
    prose = any(Profile(cells).prose and not any(map(is_known, cells)) for cells in columns)
    return prose and filled_cells(row) > 1 and all(map(_is_name_like, row))


def _detected_heading(rows: Sequence[Row], filled: list[int], expected: Sequence[str]) -> Heading:
    """`filled` are the rows that are not blank, and `expected` the names that the caller or a model gave."""
    if list(rows[0]) == ["", "0"] and len(rows) > 1 and rows[1][:1] and rows[1][0].isdecimal():
        # A Series that pandas saved with its index.
        return Heading(1, 0)
    top = filled[:_TITLE_ROWS]
    if last := next((position for position, index in enumerate(top) if are_import_ids(rows[index])), 0):
        first = top[max(0, last - 2)]
        return Heading(first + 1, first)
    widths = sorted(filled_cells(rows[index]) for index in filled)
    if widths[-1] == 1 or (widths[len(widths) // 2] == 1 and all(header_score(rows[i], expected) < SURE for i in top)):
        single = _single_column(rows, top, expected)
        if single.header is not None or widths[-1] == 1:
            return single

    # A text may begin as a comment does, but then its label recurs.
    ends = Counter(rows[index][-1] for index in filled if filled_cells(rows[index]) > 1)
    recurring = {end for end, count in ends.items() if end and count > 1}
    comments = len(list(takewhile(lambda at: is_comment(rows[at]) and rows[at][-1] not in recurring, filled[:-1])))
    filled = filled[comments:]
    top = filled[:_TITLE_ROWS]
    body = [rows[index] for index in filled[min(_TITLE_ROWS, len(filled) // 3) :]]
    width = min(max(map(len, body)), 200)
    profiles = [Profile([cell_at(row, column) for row in body]) for column in range(width)]
    # The header lies above the first row that shares a label with the rows below it.
    above = []
    for position, index in enumerate(top):
        below = [rows[later] for later in filled[position + 1 :]]
        if header_score(rows[index], expected) == SURE and not _name_is_a_label(rows[index], below):
            return Heading(index + 1, index)
        if _shares_a_label(rows[index], below, profiles):
            break
        above.append(index)

    wide = [index for index in above if filled_cells(rows[index]) > 1 or _has_index_gap(rows[index])]
    for index in wide[:1] + [index for index in wide[1:] if _is_set_apart(rows, index)] + wide[-1:]:
        familiar = header_score(rows[index], expected) and _names_fit(rows[index], profiles, expected)
        if familiar and _may_follow_titles(rows, index, wide, above == top):
            return Heading(index + 1, index)
    # With many classes, the first label to recur may be well below the header.
    for index in wide[:1] if above == top else wide[-1:] + wide[:1]:
        if _may_follow_titles(rows, index, wide, above == top) and _differs_from_body(rows[index], profiles):
            is_sure = _heads_values(rows[index], body, profiles) or _share_a_path(rows[index])
            return Heading(index + 1, index, guessed=not is_sure)
    # A form's questions are sentences, and its options recur below as the answers.
    for index in [index for index in top if filled_cells(rows[index]) > 1][:3]:
        if _heads_values(rows[index], body, profiles):
            return Heading(index + 1, index)
    return Heading(_end_of_titles(rows, top) or (top[0] if comments else 0))


def _heads_values(row: Row, body: Sequence[Row], profiles: Sequence[Profile]) -> bool:
    """Whether words stand over every column of dates or of numbers, of which one is filled like a record's key."""
    cells = [(column, cell, found) for column, found in enumerate(profiles) if (cell := cell_at(row, column))]
    typed = [(cell, found) for _, cell, found in cells if found.numeric or found.dates]
    if not any(found.id_like and found.filled == found.rows > 2 for _, found in typed):
        return False
    if any(is_missing(cell) or cell[0].isdigit() or Profile([cell]).id_like for cell, _ in typed):
        return False
    labels = [(column, cell) for column, cell, found in cells if found.distinct > 1]
    has_label = any(cell_at(other, column) == cell for column, cell in labels for other in body)
    return not has_label and len(cells) >= sum(not found.sparse for found in profiles)


def _share_a_path(row: Row) -> bool:
    """A report begins each name with that of its table: "Tickets Subject", "Tickets Reason"."""
    names = [cell.split() for cell in row if cell.strip()]
    return len(names) > 1 and all(len(words) > 1 and words[0] == names[0][0] for words in names)


def header_score(row: Row, expected: Sequence[str]) -> int:
    """`SURE` if the row surely names a table's columns, `FAMILIAR` if it has a familiar name, else 0."""
    cells = [cell for cell in row[:200] if cell.strip()]
    keys = {name_key(name) for name in expected}
    asked = {cell for cell in cells if len(cell) < 300 and name_key(cell) in keys}
    known = asked | {cell for cell in cells if is_known(cell)}
    texts = {cell for cell in cells if text_rank(cell) is not None}
    labels = {cell for cell in cells if label_rank(cell) is not None}
    both = bool(texts and labels and len(texts | labels) > 1)
    if len(known) > 1 or (both and known and not any(_SENTENCE.search(cell) for cell in texts | labels)):
        return SURE
    return FAMILIAR if known or (both and all(map(_is_name_like, cells))) else 0


def filled_cells(row: Row) -> int:
    return sum(1 for cell in row if cell and not cell.isspace())


def is_comment(row: Row) -> bool:
    """Such as "# Exported: 3 May, 2024". Beside other cells, "# of stars" is a name or a text."""
    match = _COMMENT.match(row[0]) if row else None
    return match is not None and (filled_cells(row) == 1 or bool(match[2]))


def _single_column(rows: Sequence[Row], top: list[int], expected: Sequence[str]) -> Heading:
    for index in top[:5]:
        name = "".join(rows[index]).strip()
        # A title is set apart from the header; without that, a later line that says "review" is just a text.
        if index == top[0] or _is_set_apart(rows, index) or name_key(name[:60]) == "text":
            compound = text_rank(name) is not None and index == top[0] and (" " not in name or name.istitle())
            if filled_cells(rows[index]) == 1 and (header_score(rows[index], expected) or compound):
                # "review_text" can only be a name, but "Great Review" and "内容不错" may be texts.
                sure = header_score(rows[index], expected) or (name.isascii() and " " not in name)
                return Heading(index + 1, index, guessed=not sure)
    # pandas heads a Series with 0.
    if list(rows[top[0]]) == ["0"] and Profile(["".join(rows[index]) for index in top[1:]]).prose:
        return Heading(top[0] + 1, top[0], guessed=True)
    return Heading(0)


def _has_index_gap(row: Row) -> bool:
    """pandas heads its index column with nothing: ",text"."""
    return len(row) == 2 and not row[0] and is_known(row[1])


def _is_set_apart(rows: Sequence[Row], index: int) -> bool:
    return index > 0 and not filled_cells(rows[index - 1])


def _name_is_a_label(row: Row, below: Sequence[Row]) -> bool:
    """Whether a familiar word, such as "question", recurs in its column beside other texts."""
    others = [other for other in below if [name_key(c[:60]) for c in other] != [name_key(c[:60]) for c in row]]
    recurs = any(cell.strip() and cell_at(other, column) == cell for column, cell in enumerate(row) for other in others)
    return recurs and not {"text", "label"} & {name_key(cell[:60]) for cell in row}


def _shares_a_label(row: Row, below: Sequence[Row], profiles: Sequence[Profile]) -> bool:
    if [cell for cell in row if cell] == [str(number) for number in range(filled_cells(row))] and len(row) > 1:
        # pandas numbers columns that have no names.
        return not any(found.prose and cell_at(row, column) for column, found in enumerate(profiles))
    # Unquoted separators in texts leave the labels last, but in no one column.
    if len(row) > 1 and row[-1].strip() and any(other[-1] == row[-1] and len(other) != len(row) for other in below):
        return True
    for column, found in enumerate(profiles):
        cell = cell_at(row, column)
        if cell and found.numeric and NUMBER.fullmatch(cell) and filled_cells(row) > 1:
            return True
        if cell and any(cell_at(other, column) == cell and list(other) != list(row) for other in below):
            return True
    return False


def _may_follow_titles(rows: Sequence[Row], index: int, wide: list[int], nothing_repeats: bool) -> bool:
    """Whether the rows above `index` can be titles rather than data."""
    earlier = [other for other in wide if other < index]
    narrower = all(filled_cells(rows[other]) != filled_cells(rows[index]) for other in earlier)
    return narrower or _is_set_apart(rows, index) or (not nothing_repeats and len(earlier) <= 2 and index == wide[-1])


def _names_fit(row: Row, profiles: Sequence[Profile], expected: Sequence[str]) -> bool:
    """Beside a sentence, a familiar word such as "description" or "time" may be that sentence's label."""
    if all(map(_is_name_like, row)) or header_score(row, expected) > header_score(row, []):
        return True
    known = [(cell, found) for cell, found in zip(row, profiles, strict=False) if is_known(cell)]
    return any(
        label_rank(cell) is not None or found.numeric or found.id_like or (found.prose and not found.label_like)
        for cell, found in known
    )


def _is_name_like(cell: str) -> bool:
    return len(cell) <= 40 and word_count(cell) <= 3 and not _SENTENCE.search(cell.strip())


def _differs_from_body(row: Row, profiles: Sequence[Profile]) -> bool:
    """Whether a row with no familiar name is still too unlike the rows below to be data."""
    cells = [(cell, found) for column, found in enumerate(profiles) if (cell := cell_at(row, column)) and found.filled]
    if [cell for cell, _ in cells] == [str(number) for number in range(len(cells))]:
        return True
    # A report's names are long, such as "Ticket Comment Body Text", but no record is in title case throughout.
    titled = [found for cell, found in cells if cell.istitle() and len(cell) < 80 and not _SENTENCE.search(cell)]
    if len(titled) == len(cells) and sum(found.titles * 2 < found.distinct > 2 for found in titled) > 1:
        return True
    long_names = [cell for cell, found in cells if found in titled and found.titles * 10 < found.distinct]
    if not could_be_header([cell for cell, _ in cells if cell not in long_names]):
        return False
    if any((found.numeric or found.dates) and found.filled > 1 and not re.search(r"\d", cell) for cell, found in cells):
        return True
    coded = any(found.codes and found.filled > 5 and cell.isalpha() for cell, found in cells)
    if coded and all(_is_name_like(cell) for cell, _ in cells):
        return True
    labels = [(cell, found) for cell, found in cells if (found.label_like or not found.prose) and found.filled > 2]
    # The row's value is in no other row, although the column's values nearly all repeat.
    closed = any(found.singletons <= 0.05 * found.filled and found.filled >= 4 for _, found in labels)
    if closed or any(cell[0].isupper() and "_" not in cell and not found.capitals for cell, found in labels):
        # A question with a rare label in lower case is more likely a row than a header.
        return all(_is_name_like(cell) for cell, _ in cells) or any(cell[0].isupper() for cell, _ in labels)
    if not all(_is_name_like(cell) and (word_count(cell) < found.words or not found.prose) for cell, found in cells):
        return False
    identifiers = all(re.fullmatch(r"[A-Za-z]+(_[A-Za-z0-9]+)+", cell) for cell, _ in cells)
    return identifiers or any(found.label_like and found.singletons <= 0.35 * found.filled for _, found in cells)


def could_be_header(cells: Sequence[str]) -> bool:
    """Whether the cells are names, or the questions of a form. Other sentences are data."""
    return all(_is_name_like(cell) or cell.endswith(("?", "？", ":")) for cell in cells)


def _end_of_titles(rows: Sequence[Row], top: list[int]) -> int:
    """Without a header, a lone cell is a title only if it is set apart. Else it is a row that lacks its label."""
    first = next((index for index in top if filled_cells(rows[index]) > 1), top[0])
    if first == top[0] or first - top[0] > 10:
        return 0
    comments = all(rows[index][0].startswith("#") for index in top if index < first)
    unsplit = all(len(rows[index]) == 1 for index in top if index < first)
    return first if comments or unsplit or _is_set_apart(rows, first) else 0
