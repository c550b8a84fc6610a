"""Matches the labels that a user has already to groups of texts. What none of them covers is new."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.preprocessing import normalize

# Descriptions differ from real texts in style, all alike, and this share of that is taken away.
_CENTRING = 0.5
# A description takes a group only if that is this near to it, as a share of its nearest one.
_LEAST_TO_TAKE = 0.85
# A further group is the same label if it is this near, as a share of the label's nearest or of the usual nearest.
_LEAST_TO_JOIN = 0.9
NEW = -1


def description_vectors(vectors: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """`vectors` are those of the descriptions, and `origin` is the mean of the texts'."""
    share = _CENTRING * len(vectors) / (len(vectors) + 5)
    return normalize(vectors - share * vectors.mean(axis=0) - (1 - share) * origin)


def matched(similar: np.ndarray, owners: np.ndarray, new_count: int | None) -> np.ndarray:
    """For each group the number of its label, or `NEW`. `owners` has the label of each description.

    Each description takes one group, so a label with several lines can take several. `new_count` groups stay new.
    """
    nearest, labels = similar.max(axis=1), np.full(similar.shape[1], NEW)
    descriptions, groups = linear_sum_assignment(np.maximum(similar, 0) ** 3, maximize=True)
    is_taken = similar[descriptions, groups] >= _LEAST_TO_TAKE * nearest[descriptions]
    best = similar.argmax(axis=0)
    closeness = similar.max(axis=0) / np.maximum(np.maximum(nearest[best], np.median(nearest)), 1e-6)
    labels[:] = owners[best]
    labels[groups[is_taken]] = owners[descriptions[is_taken]]
    closeness[groups[is_taken]] += 1
    labels[closeness < _LEAST_TO_JOIN if new_count is None else np.argsort(closeness)[:new_count]] = NEW
    return labels
