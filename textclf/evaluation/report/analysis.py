"""The numbers behind the report's views."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from textclf.data.label_matrix import LabelMatrix

_LENGTH_GROUPS = 6
_RELIABILITY_BINS = 10


@dataclass(frozen=True)
class RowOutcomes:
    """For each row, the numbers of its true positive, false negative and false positive labels."""

    right: list[list[int]]
    missed: list[list[int]]
    wrong: list[list[int]]

    @classmethod
    def of(cls, truth: LabelMatrix, predicted: LabelMatrix) -> "RowOutcomes":
        rows = list(zip(map(set, truth.by_row()), map(set, predicted.by_row()), strict=True))
        return cls(
            [sorted(true & given) for true, given in rows],
            [sorted(true - given) for true, given in rows],
            [sorted(given - true) for true, given in rows],
        )

    def counts(self) -> np.ndarray:
        """`(rows, 2)`: twice the right labels, and the errors. Their sums give micro-F1, or for one label accuracy."""
        return np.array(
            [(2 * len(r), len(m) + len(w)) for r, m, w in zip(self.right, self.missed, self.wrong, strict=True)]
        )

    def confusions(self) -> dict[tuple[int, int], list[int]]:
        """The rows in which one label was missed and another given in its place."""
        found = defaultdict(list)
        for row, (missed, wrong) in enumerate(zip(self.missed, self.wrong, strict=True)):
            for pair in ((true, given) for true in missed for given in wrong):
                found[pair].append(row)
        return found


def headline_score(counts: np.ndarray) -> np.ndarray:
    return counts[..., 0] / np.maximum(counts.sum(axis=-1), 1)


def by_length(lengths: np.ndarray, counts: np.ndarray) -> list[tuple[str, int, float]]:
    """For about equally many rows each: their range of lengths, their number, and their headline score."""
    edges = np.unique(np.quantile(lengths, np.linspace(0, 1, _LENGTH_GROUPS + 1)[1:-1], method="lower"))
    groups = np.searchsorted(edges, lengths)
    found = []
    for group in np.unique(groups):
        own = groups == group
        name = "–".join(f"{length:,}" for length in dict.fromkeys([lengths[own].min(), lengths[own].max()]))
        found.append((name, int(own.sum()), float(headline_score(counts[own].sum(axis=0)))))
    return found


def reliability(scores: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bin that has scores: their mean, the share that was right, and their number."""
    bins = np.minimum(scores * _RELIABILITY_BINS, _RELIABILITY_BINS - 1).astype(np.int64)
    counts = np.bincount(bins)
    filled = counts > 0
    return (
        np.bincount(bins, scores)[filled] / counts[filled],
        np.bincount(bins, right)[filled] / counts[filled],
        counts[filled],
    )


def most_confused(cells: Counter[tuple[int, int]], count: int) -> list[tuple[int, int]]:
    """Pairs of labels by their mistakes in both directions, each with its commoner direction first."""
    both: Counter[tuple[int, int]] = Counter()
    for (true, given), rows in cells.most_common():
        if true != given:
            both[(given, true) if (given, true) in both else (true, given)] += rows
    return [pair for pair, _ in both.most_common(count)]
