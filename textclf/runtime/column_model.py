"""What the feature columns add to the logits of a text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from textclf.errors import InputError
from textclf.readers import Text, label_key
from textclf.readers.features import Value, features_of
from textclf.readers.table import listed

#: In place of a value: one that says nothing about the label.
NO_INFORMATION = "\0"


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
    # The categories; or rising numbers, between which the table is interpolated.
    points: list[Any]

    @property
    def size(self) -> int:
        return len(self.points) + 2

    def positions(self, values: Sequence[Value]) -> Positions:
        missing, unknown = self.size - 2, self.size - 1
        if not (self.is_number and self.points):
            keys = (value if value in (None, NO_INFORMATION) else label_key(value) for value in values)
            rows = np.array([missing if key is None else self._rows.get(key, unknown) for key in keys], int)
            return Positions(rows, rows, np.zeros(len(rows)))
        if any(isinstance(value, str) and value != NO_INFORMATION for value in values):
            raise InputError(f"The model reads {self.name!r} as numbers, and these are categories. Read it as those.")
        numbers = np.array([np.nan if value == NO_INFORMATION else value for value in values], float)
        places = np.interp(numbers, self.points, np.arange(len(self.points)))
        places = np.where(np.isnan(numbers), [missing if value is None else unknown for value in values], places)
        return Positions(np.floor(places).astype(int), np.ceil(places).astype(int), places % 1)

    @cached_property
    def _rows(self) -> dict[Any, int]:
        return {point: row for row, point in enumerate(self.points)}


@dataclass(frozen=True)
class ColumnModel:
    """The logits are those of the text times `text_share`, plus each column's and the bias."""

    columns: list[Column]
    # The columns' tables, one below the other.
    table: np.ndarray
    text_share: float
    bias: np.ndarray
    # Where labels are few: what each of the text's logits adds to each label's, beyond `text_share`.
    mixing: np.ndarray | None = None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def logits(self, text_logits: np.ndarray, texts: Sequence[Text]) -> np.ndarray:
        total, missing = self.bias, np.zeros((len(texts), 1))
        for own, importance in zip(self._each_columns_logits(texts), self._importances, strict=True):
            total = total + own
            missing += importance * ~own.any(axis=1, keepdims=True)
        # Beside a column that settles its doubts, a text can count for more than alone. Without it, it must not.
        total = total + (self.text_share - missing * max(self.text_share - 1, 0)) * text_logits
        return total if self.mixing is None else total + (1 - missing) * (text_logits @ self.mixing)

    def column_logits(self, texts: Sequence[Text]) -> np.ndarray:
        return sum(self._each_columns_logits(texts), np.zeros((len(texts), self.table.shape[1])))

    def _each_columns_logits(self, texts: Sequence[Text]) -> Iterator[np.ndarray]:
        for column, table in zip(self.columns, self._tables, strict=True):
            lower, upper, fraction = column.positions(self.values(texts, column.name))
            yield table[lower] + fraction[:, None] * (table[upper] - table[lower])

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        return np.split(self.table, np.cumsum([column.size for column in self.columns])[:-1])

    @cached_property
    def _importances(self) -> np.ndarray:
        """Each column's share of what they all add."""
        sizes = np.array([np.square(table).mean() for table in self._tables])
        return sizes / (sizes.sum() or 1)

    def values(self, texts: Sequence[Text], name: str) -> list[Value]:
        try:
            return [(features_of(text) or {})[name] for text in texts]
        except KeyError:
            raise InputError(
                f"The model reads the columns {listed(self.names, 20)} beside the text, and {name!r} is missing. "
                "Give a table, a DataFrame or rows that have them. Their cells may be empty."
            ) from None

    def to_dict(self) -> dict[str, object]:
        """All but the table."""
        columns = [{"name": item.name, "is_number": item.is_number, "points": item.points} for item in self.columns]
        mixing = None if self.mixing is None else self.mixing.tolist()
        return {"columns": columns, "text_share": self.text_share, "bias": self.bias.tolist(), "mixing": mixing}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], table: np.ndarray) -> Self:
        columns, mixing = [Column(**item) for item in stored["columns"]], stored["mixing"]
        return cls(columns, table, stored["text_share"], np.array(stored["bias"]), mixing and np.array(mixing))
