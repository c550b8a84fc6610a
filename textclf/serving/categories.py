"""The categories that a model knows in its feature columns, and the values of a request that are none of them."""

import numpy as np

from textclf.data.rows import Rows
from textclf.model.head import Head
from textclf.model.stages.columns import Column, Columns


def known_categories(head: Head) -> dict[str, list[str]]:
    """Those that a person can type, which leaves out any that the model holds only as a hash."""
    return {
        column.name: sorted(point for point in column.points if isinstance(point, str))
        for column in _category_columns(head)
    }


def unknown_rows(head: Head, rows: Rows) -> dict[str, list[int]]:
    """For each column that has unknown values, their rows."""
    found = {}
    for column in _category_columns(head):
        is_unknown = column.positions(rows.columns.get(column.name, ())).lower == column.size - 1
        if is_unknown.any():
            found[column.name] = np.flatnonzero(is_unknown).tolist()
    return found


def _category_columns(head: Head) -> list[Column]:
    """A column that did not help has no categories, and no value of it counts."""
    stage = head.stage(Columns)
    return [column for column in stage.columns if column.points and not column.is_number] if stage else []
