"""The 95% interval of an accuracy or a micro-F1."""

import math
from statistics import NormalDist

import numpy as np

_TAIL = 0.025
Z_95 = NormalDist().inv_cdf(1 - _TAIL)


class HeadlineSums:
    """Either score is a ratio of sums over rows: of their hits, and of the most that they could have had."""

    def __init__(self) -> None:
        self._sums, self._products, self._independent = np.zeros(2), np.zeros((2, 2)), 0

    def add(self, hits: np.ndarray, chances: np.ndarray, groups: np.ndarray | None = None) -> None:
        """The rows of a group, which must be added together, are one draw."""
        pairs = np.array([hits, chances], float)
        if groups is not None:
            numbers = np.unique(groups.astype(str), return_inverse=True)[1]
            pairs = np.array([np.bincount(numbers, values) for values in pairs])
        self._sums += pairs.sum(axis=1)
        self._products += pairs @ pairs.T
        self._independent += pairs.shape[1]

    def interval(self) -> list[float] | None:
        """Wilson's, for as many independent rows as would vary as much."""
        hits, chances = self._sums
        if not chances:
            return None
        score = hits / chances
        variance = np.array([1, -score]) @ self._products @ [1, -score] / chances**2
        if variance < 1e-15:
            return wilson(score, self._independent)
        # A few groups can agree by chance.
        return wilson(score, min(score * (1 - score) / variance, 2 * chances))


def wilson(share: float, count: float) -> list[float]:
    centre, margin = share * count + Z_95**2 / 2, Z_95 * math.sqrt(count * share * (1 - share) + Z_95**2 / 4)
    return [float(np.clip(end / (count + Z_95**2), 0, 1)) for end in (centre - margin, centre + margin)]


def after_choosing(score: float, interval: list[float], compared: int) -> list[float]:
    """The interval of the best of `compared` models on the same rows, whose lower end holds for all at once."""
    factor = NormalDist().inv_cdf(1 - _TAIL / compared) / Z_95
    return [max(0.0, score - factor * (score - interval[0])), interval[1]]


def is_clearly_above(score: float, interval: list[float], other: float, others_interval: list[float]) -> bool:
    """Newcombe's test, for scores on different rows."""
    return score - other > math.hypot(score - interval[0], others_interval[1] - other)
