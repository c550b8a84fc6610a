"""`Columns`: what the feature columns add to the logits of a text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from textclf.data.rows import NO_INFORMATION, Rows
from textclf.errors import InputError
from textclf.model.labels.label_map import LabelMap
from textclf.model.parts import Array
from textclf.model.stages.stage import Batch, Scores, Stage
from textclf.readers import label_key
from textclf.readers.corpus import Value
from textclf.readers.labels.keys import spelling_key
from textclf.readers.table import listed
from textclf.text.private import lookup_hash, private_parts

_LEAST_LONG_NUMBER = 100_000


class Positions(NamedTuple):
    """Where values lie in a column's table: `fraction` of the way from the row `lower` to the row `upper`."""

    lower: np.ndarray
    upper: np.ndarray
    fraction: np.ndarray


@dataclass(frozen=True)
class Column:
    """Its table has a row of logits for each of `points`, one for a missing value, and one of zeros for the unknown."""

    name: str
    is_number: bool
    # The categories, a private one as its integer hash; or rising numbers, between which the table is interpolated.
    points: list[Any]

    @property
    def size(self) -> int:
        return len(self.points) + 2

    @property
    def signal(self) -> str:
        return f"column {self.name}"

    def positions(self, values: Sequence[Value]) -> Positions:
        missing, unknown = self.size - 2, self.size - 1
        if not (self.is_number and self.points):
            found = {value: self._category_row(value) for value in set(values) - {None, NO_INFORMATION}}
            rows = np.array([missing if value is None else found.get(value, unknown) for value in values], int)
            return Positions(rows, rows, np.zeros(len(rows)))
        if any(isinstance(value, str) and value != NO_INFORMATION for value in values):
            raise InputError(f"The model reads {self.name!r} as numbers, and these are categories. Read it as those.")
        numbers = np.array([np.nan if value == NO_INFORMATION else value for value in values], float)
        places = np.interp(numbers, self.points, np.arange(len(self.points)))
        places = np.where(np.isnan(numbers), [missing if value is None else unknown for value in values], places)
        return Positions(np.floor(places).astype(int), np.ceil(places).astype(int), places % 1)

    def without_private_points(self) -> Self:
        """A private category is hashed, and a long number loses the digits that hardly matter beside its neighbours."""
        if not self.is_number:
            points = [
                lookup_hash(item) if isinstance(item, str) and private_parts(item) else item for item in self.points
            ]
            return replace(self, points=points)
        gaps, points = np.diff([-np.inf, *self.points, np.inf]), list(self.points)
        for place, point in enumerate(points):
            if abs(point) >= _LEAST_LONG_NUMBER:
                gap = min(gaps[place], gaps[place + 1], abs(point))
                points[place] = round(point, -int(np.log10(max(gap / 1000, 10))))
        return replace(self, points=points)

    def _category_row(self, value: Value) -> int:
        """That of the same spelling, or else of a like one. A spreadsheet shows 7 as 007, or drops the zeros."""
        spellings = label_key(value), spelling_key(value), label_key(value).lstrip("0")
        keys = (key for spelling in spellings for key in (spelling, lookup_hash(spelling)))
        return next((self.rows_by_key[key] for key in keys if key in self.rows_by_key), self.size - 1)

    @cached_property
    def rows_by_key(self) -> dict[Any, int]:
        exact = {point: row for row, point in enumerate(self.points)}
        return {spelling_key(point): row for point, row in reversed(exact.items()) if isinstance(point, str)} | exact


@dataclass(frozen=True)
class Columns(Stage):
    """The logits are those of the text times `text_share`, plus each column's and the bias.

    A graph has no rows, and gives each column's logits as the signal that `Column.signal` names.
    """

    columns: list[Column]
    # The columns' tables, one below the other.
    table: Array
    text_share: float
    bias: list[float]
    # Where labels are few: what each of the text's logits adds to each label's, beyond `text_share`.
    mixing: list[list[float]] | None = None

    kind = "columns"
    is_traceable = True

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def apply(self, scores: Scores, batch: Batch) -> Scores:
        given = [scores.signals[column.signal] for column in self.columns if column.signal in scores.signals]
        total, missing = np.array(self.bias), np.zeros(1)
        for own, importance in zip(given or self._each_columns_logits(batch.rows), self._importances, strict=True):
            total = total + own
            missing = missing + importance * ~own.any(axis=1, keepdims=True)
        # Beside a column that settles its doubts, a text can count for more than alone. Without it, it must not.
        total = total + (self.text_share - missing * max(self.text_share - 1, 0)) * scores.logits
        if self.mixing is not None:
            total = total + (1 - missing) * (scores.logits @ np.array(self.mixing))
        return replace(scores, logits=total)

    def with_labels(self, labels: LabelMap) -> Self:
        mixing = self.mixing and labels.widened(labels.widened(np.array(self.mixing)).T).T.tolist()
        return replace(self, table=labels.widened(self.table), bias=labels.with_means(self.bias), mixing=mixing)

    def column_logits(self, rows: Rows) -> np.ndarray:
        return sum(self._each_columns_logits(rows), np.zeros((len(rows), self.table.shape[1])))

    def _each_columns_logits(self, rows: Rows) -> Iterator[np.ndarray]:
        for column, table in zip(self.columns, self.tables, strict=True):
            if len(rows) and column.name not in rows.columns:
                raise InputError(
                    f"The model reads the columns {listed(self.names, 20)} beside the text, and {column.name!r} is "
                    "missing. Give a table, a DataFrame or rows that have them. Their cells may be empty."
                )
            lower, upper, fraction = column.positions(rows.columns.get(column.name, ()))
            yield table[lower] + fraction[:, None] * (table[upper] - table[lower])

    @cached_property
    def tables(self) -> list[np.ndarray]:
        return np.split(self.table, np.cumsum([column.size for column in self.columns])[:-1])

    @cached_property
    def _importances(self) -> np.ndarray:
        """Each column's share of what they all add."""
        sizes = np.array([np.square(table).mean() for table in self.tables])
        return sizes / (sizes.sum() or 1)
