"""`LabelMap`: carries values that are kept for each class over to a model with more classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from textclf.data.arguments import Label


@dataclass(frozen=True)
class LabelMap:
    """Where a model's classes stand among the `count` classes of a later one."""

    columns: np.ndarray
    count: int

    @classmethod
    def between(cls, earlier: list[Label], later: list[Label]) -> Self:
        numbers = {label: number for number, label in enumerate(later)}
        return cls(np.array([numbers[label] for label in earlier]), len(numbers))

    @property
    def new_columns(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.count), self.columns)

    def widened(self, values: np.ndarray, fill: float | None = 0.0) -> np.ndarray:
        """An array whose last axis was the earlier classes, with `fill` for the new ones."""
        wide = np.full((*values.shape[:-1], self.count), fill, values.dtype)
        wide[..., self.columns] = values
        return wide

    def with_means(self, values: list[float]) -> list[float]:
        """A new label gets the mean of the earlier ones' values."""
        return self.widened(np.array(values, float), float(np.mean(values))).tolist()
