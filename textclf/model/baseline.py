"""`Baseline`: what a head made of its validation rows, which `trends` compares later texts with. It has no text."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_MOST_ROWS, _MOST_SCORES = 5000, 200_000
_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Baseline:
    """Each array has an entry for each row. The fields are stored by name."""

    # In 16 bits, a logarithm keeps the digits of a probability that is near 0 or near 1.
    log_probabilities: np.ndarray
    # Whether the row has each class; and whether the head chose it, even if that was then withheld.
    truth: np.ndarray
    chosen: np.ndarray
    novelty: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray, truth: np.ndarray, chosen: np.ndarray, novelty: np.ndarray) -> Self:
        logarithms = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
        return cls(logarithms.astype(np.float16), truth, chosen, novelty.astype(np.float32))

    @staticmethod
    def rows_to_keep(row_count: int, label_count: int) -> np.ndarray:
        """A random few, in no order, so that a model's size hardly depends on them."""
        return np.random.default_rng(0).permutation(row_count)[: min(_MOST_ROWS, max(1, _MOST_SCORES // label_count))]

    @property
    def probabilities(self) -> np.ndarray:
        return np.exp(self.log_probabilities.astype(float))

    def __len__(self) -> int:
        return len(self.truth)

    def followed_by(self, other: "Baseline") -> Self:
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))
