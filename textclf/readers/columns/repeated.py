"""Reads as one the columns over which an export spreads a field, as Jira and survey tools do."""

import re
from collections.abc import Sequence

from textclf.readers.columns.names import name_key
from textclf.readers.table import Table, cell_text

# pandas tells repeated names apart as "Labels", "Labels.1" and "Labels.2".
_NUMBERED = re.compile(r"(.*\D)\.[1-9][0-9]?")


def columns_by_name(names: Sequence[str]) -> dict[int, list[int]]:
    """For the first column of each name that is repeated, all the columns of that name."""
    columns: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        numbered = _NUMBERED.fullmatch(name)
        columns.setdefault(numbered[1] if numbered and numbered[1] in columns else name, []).append(column)
    return {same[0]: same for name, same in columns.items() if name and len(same) > 1}


def are_one_field(name: str, samples: Sequence[Sequence[str]]) -> bool:
    """Whether columns are copies, or lists. Two people's answers, or two questions, are neither."""
    rows = [[cell for cell in row if cell.strip()] for row in zip(*samples, strict=True)]
    may_be_lists = name_key(name) in ("labels", "tags") or any(len(row) < len(samples) for row in rows)
    are_lists = may_be_lists and all(len(set(row)) == len(row) for row in rows)
    return are_lists or all(len(set(row)) <= 1 for row in rows)


def without_copies(table: Table, columns: list[int]) -> list[int]:
    """A join of two tables repeats a column with all its cells."""
    repeated = columns_by_name(table.names or ()).items()
    copies = {
        c for first, same in repeated if first in columns for c in same[1:] if table.columns[c] == table.columns[first]
    }
    return [column for column in columns if column not in copies]


def hold_their_names(table: Table, columns: list[int]) -> bool:
    """Whether each column is an option, whose name fills the cell where it was ticked."""
    names = table.names
    return names is not None and all(set(table.strings(column)) <= {"", names[column]} for column in columns)


def gather_labels(table: Table, columns: list[int]) -> None:
    """Put the list of each row's filled cells in the first of the columns."""
    rows = zip(*(table.columns[column] for column in columns), strict=True)
    table.columns[columns[0]] = [[cell for cell in row if cell_text(cell).strip()] for row in rows]
    table.typed = True
