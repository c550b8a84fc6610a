"""Refuses an update whose rows for one label are the same kind of text as the earlier rows of another.

Stand-ins cannot show that harm: they lack rare words, by which a model tells them from any real text.
"""

import numpy as np
from scipy.sparse import csr_matrix, diags
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.extmath import row_norms

from textclf.errors import InputError
from textclf.findings import about_target
from textclf.training.planning.plan import Plan
from textclf.training.replay.groups import Features, Groups

_LEAST_ROWS, _FREQUENT_SHARE = 20, 0.2
# Two labels' means are the same if their squared distance, less what chance explains, is under this share of that,
# and under this share of the usual one between labels.
_SHARE_OF_CHANCE, _SHARE_OF_USUAL = 1.0, 0.12


def refuse_relabelling(plan: Plan, earlier: Groups, earlier_means: Features, rows: Groups, features: Features) -> None:
    """`earlier_means` are those of the `earlier` groups, and `features` those of the new `rows`."""
    if plan.targets:
        for target, own in zip(plan.targets, plan.by_target, strict=True):
            before, now = (groups.for_labels(own.logit_span) for groups in (earlier, rows))
            with about_target(target.name):
                refuse_relabelling(own, before, earlier_means, now, features)
        return
    (old, old_counts, old_averaging), (new, new_counts, new_averaging) = map(_labels_with_enough_rows, (earlier, rows))
    if len(old) < 2 or not len(new):
        return
    if not isinstance(features, np.ndarray):
        # A summary lacks the rare features. One that it lacks and the new rows often have is a real difference.
        is_frequent = (new_averaging @ (features != 0) >= _FREQUENT_SHARE).getnnz(axis=0) > 0
        is_compared = diags((is_frequent | (csr_matrix(earlier_means).getnnz(axis=0) > 0)).astype(np.float32))
        features = features @ is_compared
    old_means, new_means = old_averaging @ earlier_means, new_averaging @ features
    variances = new_averaging @ row_norms(features, squared=True) - row_norms(new_means, squared=True)
    by_chance = variances[:, None] * np.add.outer(1 / new_counts, 1 / old_counts)
    distances = euclidean_distances(new_means, old_means, squared=True) - by_chance
    between = euclidean_distances(old_means, squared=True) - variances.mean() * np.add.outer(
        1 / old_counts, 1 / old_counts
    )
    usual = np.median(between[np.triu_indices(len(old), 1)])
    is_same = (distances < _SHARE_OF_CHANCE * by_chance) & (distances < _SHARE_OF_USUAL * usual) & (by_chance < usual)
    # Rows that have that label, or that are like the earlier rows of their own, contradict nothing.
    is_same &= (new_averaging @ rows.shares[:, old]).toarray() < 0.5
    is_same &= ~((new[:, None] == old) & (distances < usual / 2)).any(axis=1, keepdims=True)
    if is_same.any():
        label, other = (
            plan.space.classes[own[place]] for own, place in zip((new, old), np.argwhere(is_same)[0], strict=True)
        )
        raise InputError(
            f"The update is refused: the new rows of {label!r} cannot be told from the earlier rows of {other!r}, and "
            "would take its texts. Check their label. If it is right, give the earlier rows too, relabelled."
        )


def _labels_with_enough_rows(groups: Groups) -> tuple[np.ndarray, np.ndarray, csr_matrix]:
    """Their numbers, their rows, and the matrix that averages the groups' values for each."""
    counts = groups.sizes @ groups.shares
    labels = np.flatnonzero(counts >= _LEAST_ROWS)
    return labels, counts[labels], csr_matrix(groups.shares[:, labels].T.multiply(groups.sizes) / counts[labels, None])
