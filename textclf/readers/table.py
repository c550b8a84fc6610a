"""The form that every format is read into: columns of cells, with the line that each row came from."""

import copy
import datetime
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, cast

from textclf.findings import Finding
from textclf.readers.corpus import Cell, Column, Origin, Skipped

DATAFRAME = "dataframe"
EMPTY_ROW = "empty row"
SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass
class Table:
    format: str
    origin: Origin
    columns: list[Sequence[Cell]]
    #: The header, or None where the source has none.
    names: list[str] | None
    #: False if every cell is a string, which spares a pass over a large file.
    typed: bool = False
    encoding: str | None = None
    separator: str | None = None
    #: Set where the format itself says what its columns are: the text first, then the labels, if any.
    fixed: str | None = None
    #: The rows that do not fit: the filled cells to the right of the last column, or no cells if it has only one.
    overflow: dict[int, Sequence[Cell]] = field(default_factory=dict)
    #: Rows that an annotation tool marks as unanswered or rejected, with the reason.
    unanswered: dict[int, str] = field(default_factory=dict)
    #: For a column of numbered labels whose names the file holds: by the column's name, those names in order.
    class_names: dict[str, list[str]] = field(default_factory=dict)
    #: The column of texts, where the shape of the records shows which it is.
    text_column: int | None = None
    #: The columns that hold an annotation tool's answers. For each, the lines that have no answer, with the reason.
    questions: dict[int, dict[int, str]] = field(default_factory=dict)
    #: The names of the columns whose values come from folders' names, and so differ only between files.
    partitions: list[str] = field(default_factory=list)
    #: Where a model has labelled some rows: all that it was asked about, and its answers.
    model_answers: "tuple[Table, list[Any]] | None" = None
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.origin.lines)

    @property
    def name(self) -> str:
        return self.origin.name

    def place(self, row: int) -> str:
        return self.origin.at(self.origin.lines[row])

    def copy(self) -> "Table":
        """A table that can be changed without changing this one."""
        mutable = ("columns", "names", "overflow", "unanswered", "questions", "skipped", "warnings")
        return replace(self, **{name: copy.copy(getattr(self, name)) for name in mutable})

    def column_title(self, column: int) -> str:
        """How messages refer to a column."""
        return repr(shorten(self.names[column])) if self.names and self.names[column] else f"column {column + 1}"

    def reference(self, column: int) -> Column:
        """How a flag refers to a column: by its name if that is unique, else by its position."""
        names = self.names
        return names[column] if names and names[column] and names.count(names[column]) == 1 else column + 1

    def references(self, columns: Sequence[int]) -> list[Column]:
        """Likewise, but all the columns of one name go by that name, since their number differs between exports."""
        names = self.names or [""] * len(self.columns)
        chosen = [names[column] for column in columns]
        are_all = [name and chosen.count(name) == names.count(name) > 1 for name in chosen]
        return [
            name if is_all else self.reference(column)
            for at, (column, name, is_all) in enumerate(zip(columns, chosen, are_all, strict=True))
            if not (is_all and name in chosen[:at])
        ]

    def strings(self, column: int) -> list[str]:
        return list(map(cell_text, self.columns[column])) if self.typed else cast(list[str], self.columns[column])

    def row(self, row: int) -> list[str]:
        return [cell_text(column[row]) for column in self.columns]

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Finding(code, message))

    def skip(self, line: int, reason: str) -> None:
        self.skipped.append(Skipped(line, reason, self.origin.at(line)))

    def drop(self, reasons: Mapping[int, str]) -> None:
        """Move rows to `skipped`."""
        if not reasons:
            return
        for row, reason in reasons.items():
            self.skip(self.origin.lines[row], reason)
        self.take([row for row in range(len(self)) if row not in reasons])

    def take(self, kept: list[int]) -> None:
        """Keep these rows, each as often as it is listed."""
        self.columns = [[column[row] for row in kept] for column in self.columns]
        self.origin = replace(self.origin, lines=[self.origin.lines[row] for row in kept])
        self.overflow = {new: self.overflow[row] for new, row in enumerate(kept) if row in self.overflow}
        self.unanswered = {new: self.unanswered[row] for new, row in enumerate(kept) if row in self.unanswered}


class WrittenNumber(float):
    """A JSON number that remembers its spelling, so that the labels 1.10 and 1.1 stay apart."""

    __slots__ = ("spelling",)

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


def cell_text(cell: Cell) -> str:
    """A cell as a person would have typed it. A missing value is empty."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, WrittenNumber):
        return cell.spelling
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        # Spreadsheets and pandas store the 1 that was typed as 1.0.
        return str(int(cell))
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "surrogateescape")
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str, skipkeys=True)
    return str(cell)


def shorten(text: str, length: int = 40) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def listed(values: Sequence[Cell], most: int = 5) -> str:
    """A few values, quoted so that spaces and invisible characters show."""
    shown = ", ".join(repr(shorten(value) if isinstance(value, str) else value) for value in values[:most])
    return f"{shown} and {len(values) - most:,} more" if len(values) > most else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def show_lines(lines: Sequence[str], most: int = 3) -> str:
    """The first lines that are not blank, indented, to show in a message."""
    filled = islice((line for line in lines if line.strip()), most)
    return "\n".join(f"  {shorten(line, 100)}" for line in filled)
