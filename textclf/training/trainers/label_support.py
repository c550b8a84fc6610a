"""Weighs each label that a model gave by how far the nearest texts' labels bear it out."""

from collections.abc import Callable

import numpy as np
from sklearn.neighbors import NearestNeighbors

_NEIGHBOURS, _MOST_VOTERS, _ROWS_AT_A_TIME = 10, 10_000, 1000
# A label that no neighbour has may still be right.
_LEAST_SUPPORT = 0.02
_SECONDS_FOR_A_VOTER = 2e-8


def support_seconds(rows: int) -> float:
    """About what `support_weights` takes for each of so many rows."""
    return _SECONDS_FOR_A_VOTER * min(rows, _MOST_VOTERS)


def support_weights(
    vectors: np.ndarray, labels: np.ndarray, is_doubted: np.ndarray, check_in: Callable[[], None]
) -> np.ndarray:
    """A factor for each row's weight: 1 unless it `is_doubted`. Each label keeps its total, so a rare one stays."""
    voters = np.arange(0, len(labels), 1 + len(labels) // _MOST_VOTERS)
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS + 1, len(voters)), metric="cosine").fit(vectors[voters])
    rows, weights = np.flatnonzero(is_doubted), np.ones(len(labels))
    for some in np.array_split(rows, 1 + len(rows) // _ROWS_AT_A_TIME) if len(rows) else ():
        check_in()
        nearest = voters[search.kneighbors(vectors[some], return_distance=False)]
        for row, others in zip(some, nearest, strict=True):
            votes = np.bincount(labels[others[others != row]], minlength=labels[row] + 1)
            weights[row] = _LEAST_SUPPORT + votes[labels[row]] / max(1, votes.max())
    own = labels[rows]
    weights[rows] *= np.bincount(own)[own] / np.bincount(own, weights[rows])[own]
    return weights
