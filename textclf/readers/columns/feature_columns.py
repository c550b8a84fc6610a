"""Detects the types of the feature columns, and reads their values."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, get_args

from textclf.errors import InputError
from textclf.readers.columns.numbers import is_missing, is_number, read_numbers
from textclf.readers.corpus import Cell, FeatureColumn, Value, column_name
from textclf.readers.labels.keys import label_key, spelling_key
from textclf.readers.table import cell_text

Kind = Literal["number", "category", "boolean"]

_BOOLEANS = dict.fromkeys(("true", "yes", "y", "1"), "true") | dict.fromkeys(("false", "no", "n", "0"), "false")
# A column of numbers with a few other cells has typing errors, which are refused.
_SHARE_OF_NUMBERS = 0.8
_CODE = re.compile(r"0[0-9]+")


def split_kind(name: str) -> tuple[str, Kind | None]:
    """The two parts of "age:number"."""
    column, colon, kind = name.rpartition(":")
    return (column, kind) if colon and kind in get_args(Kind) else (name, None)  # type: ignore[return-value]


def detect_kind(cells: Sequence[Cell]) -> Kind:
    filled = [cell for cell in cells if not is_missing(cell)]
    if filled and all(_category(cell) in _BOOLEANS for cell in filled):
        return "boolean"
    has_codes = any(isinstance(cell, str) and _CODE.fullmatch(cell.strip()) for cell in filled)
    are_numbers = filled and sum(map(is_number, filled)) >= _SHARE_OF_NUMBERS * len(filled)
    return "number" if are_numbers and not has_codes else "category"


def feature_values(
    columns: Sequence[FeatureColumn],
    cells: Sequence[Sequence[Cell]],
    place: Callable[[int], str],
    decimal_mark: str | None = None,
) -> tuple[dict[str, list[Value]], list[FeatureColumn]]:
    """`cells` are those of each column. The columns come back with the decimal marks that were found."""
    values, settled = dict[str, list[Value]](), []
    for column, own in zip(columns, cells, strict=True):
        name = column_name(column["column"])

        def cell_place(row: int, name: str = name) -> str:
            return f"{place(row)}: the value of {name!r}"

        mark = None
        if column["kind"] == "number":
            numbers, mark = read_numbers(own, decimal_mark or column.get("decimal_mark"), cell_place)
            values[name] = [*numbers]
        elif column["kind"] == "boolean":
            values[name] = _booleans(own, cell_place)
        else:
            values[name] = [_category(cell) or None for cell in own]
        settled.append(FeatureColumn(column=column["column"], kind="number", decimal_mark=mark) if mark else column)
    return values, settled


def plain_value(cell: Cell) -> str:
    """The same for a cell and for its value, in a column of any type."""
    return _BOOLEANS.get(spelling_key(cell_text(cell)), spelling_key(cell_text(cell)))


def _category(cell: Cell) -> str:
    return label_key(cell_text(cell)).casefold()


def _booleans(cells: Sequence[Cell], place: Callable[[int], str]) -> list[Value]:
    for row, cell in enumerate(cells):
        if _category(cell) not in _BOOLEANS and not is_missing(cell):
            raise InputError(f"{place(row)} is neither true nor false. Write true, false, yes, no, 1 or 0, or nothing.")
    return [_BOOLEANS.get(_category(cell)) for cell in cells]
