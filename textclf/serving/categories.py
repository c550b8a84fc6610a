"""The categories that a model knows in its feature columns, and the values of a request that are none of them."""

import numpy as np

from textclf.data.rows import Rows
from textclf.model.head import Head
from textclf.model.stages.columns import Column, Columns


def known_categories(heads: list[Head]) -> dict[str, list[str]]:
    """Those that a person can type, which leaves out any that the model holds only as a hash."""
    return {
        column.name: sorted(point for point in column.points if isinstance(point, str))
        for column in _category_columns(heads)
    }


def unknown_rows(heads: list[Head], rows: Rows) -> dict[str, list[int]]:
    """For each column that has unknown values, their rows."""
    found = {}
    for column in _category_columns(heads):
        is_unknown = column.positions(rows.columns.get(column.name, ())).lower == column.size - 1
        if is_unknown.any():
            found[column.name] = np.flatnonzero(is_unknown).tolist()
    return found


def _category_columns(heads: list[Head]) -> list[Column]:
    """A column that did not help has no categories, and no value of it counts."""
    columns = (column for head in heads if (stage := head.stage(Columns)) for column in stage.columns)
    return [column for column in columns if column.points and not column.is_number]
