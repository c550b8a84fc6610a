"""Which rows have which labels, in one form for single-label and multi-label data."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from textclf.data.arguments import Label, Labels


@dataclass(frozen=True)
class LabelMatrix:
    """A sparse matrix of rows by labels: row `rows[i]` has the label `names[labels[i]]`. It is sorted by row."""

    rows: np.ndarray
    labels: np.ndarray
    row_count: int
    # The label space's classes, then any labels that it does not know.
    names: list[Label]

    def by_row(self) -> list[list[int]]:
        """The numbers of each row's labels."""
        bounds, labels = np.searchsorted(self.rows, np.arange(self.row_count + 1)).tolist(), self.labels.tolist()
        return [labels[start:stop] for start, stop in pairwise(bounds)]

    def cells(self, width: int) -> np.ndarray:
        """One number for each entry: its position in a flattened `(rows, width)` array."""
        return self.rows * width + self.labels

    def dense(self, width: int, dtype: type = np.float32) -> np.ndarray:
        """The 0/1 array of the first `width` labels."""
        array: np.ndarray = np.zeros((self.row_count, width), dtype)
        known = self.labels < width
        array[self.rows[known], self.labels[known]] = 1
        return array

    def counts(self) -> np.ndarray:
        """The number of rows that have each label."""
        return np.bincount(self.labels, minlength=len(self.names))

    def subset(self, rows: np.ndarray) -> "LabelMatrix":
        """The given rows, which must be in rising order, numbered from 0."""
        kept = np.isin(self.rows, rows)
        return LabelMatrix(np.searchsorted(rows, self.rows[kept]), self.labels[kept], len(rows), self.names)

    def followed_by(self, later: "LabelMatrix") -> "LabelMatrix":
        """These rows and then the `later` ones, whose names start with the same classes."""
        rows, labels = np.append(self.rows, self.row_count + later.rows), np.append(self.labels, later.labels)
        return LabelMatrix(rows, labels, self.row_count + later.row_count, max(self.names, later.names, key=len))


class LabelEncoder(Protocol):
    """What a dataset needs of a model's `LabelSpace`."""

    def encode(self, labels: Labels) -> LabelMatrix: ...

    def require_lists_allowed(self) -> None: ...
