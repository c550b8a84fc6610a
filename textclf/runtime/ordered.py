"""`Ordered`: the task of labels such as ratings, of which 4 is nearer to 5 than 1 is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from textclf.runtime.records import Prediction
from textclf.runtime.tasks import SingleLabel, TaskRecord

_UNDER_HALF = 0.4999


@dataclass(frozen=True)
class Ordered(SingleLabel):
    """The classes are in their order, from the lowest up."""

    # The number that each class stands for. None if they are words.
    values: list[float] | None = None
    name = "ordered"

    @property
    def bias_count(self) -> int:
        # A solver's logits are sums over the steps between labels, and no one temperature suits them all.
        return len(self.classes)

    @property
    def positions(self) -> list[float]:
        """What errors are measured in: the labels' numbers, or else steps."""
        return self.values or list(range(len(self.classes)))

    def to_dict(self) -> TaskRecord:
        return {**super().to_dict(), "values": self.values}

    def solver_problems(self, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each label, whether a row is at least that (Frank and Hall 2001). So every row informs every step."""
        present = np.unique(targets)
        for step in range(1, len(present)):
            yield targets >= present[step], present[step:]

    def undecided(self, probabilities: np.ndarray) -> np.ndarray:
        """As even as scores can be with the same median. Even ones would pull every answer to the middle."""
        count, median = len(self.classes), self._usual_labels(probabilities)[:, None]
        is_below = np.arange(count) < median
        on_its_side = np.where(is_below, median, count - 1 - median)
        others = np.minimum(1 / count, _UNDER_HALF / np.maximum(on_its_side, 1)) * (np.arange(count) != median)
        return others + (np.arange(count) == median) * (1 - others.sum(axis=1, keepdims=True))

    def _usual_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """The median, which has the least expected absolute error."""
        return (probabilities.cumsum(axis=1) >= 0.5).argmax(axis=1)

    def _record(self, probabilities: np.ndarray, main_label: int, min_score: float | None) -> Prediction:
        record = super()._record(probabilities, main_label, min_score)
        return record if self.values is None else {**record, "expected": float(probabilities @ self.values)}
