"""Clusters an encoder's vectors of the training texts, so that the model can tell a text that is far from them all."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans

from textclf.devices.threads import one_thread_if_small
from textclf.model.prototypes import Prototypes, unit_rows
from textclf.training.planning.plan import Plan

_MOST_CENTRES, _ROWS_PER_CENTRE, _LEAST_CLUSTER = 256, 8, 3
_HELD_OUT_SHARE, _MIN_ROWS = 0.2, 40
_UNUSUAL_SHARE = 0.01
# Where new texts are less like the centres than this, the similarity is mostly chance.
_LEAST_USEFUL_SIMILARITY = 0.05


def fit_prototypes(
    plan: Plan, rows: np.ndarray, count: int, vectors_of: Callable[[np.ndarray], np.ndarray]
) -> Prototypes | None:
    """From at most `count` of the plan's `rows` and its validation rows. None if there are too few."""
    random, width = np.random.default_rng(plan.settings.seed), plan.initialization.architecture["hidden_dim"]
    rows = random.permutation(np.setdiff1d(np.intersect1d(rows, plan.training_rows), plan.described_rows))

    def vectors(some: np.ndarray) -> np.ndarray:
        # Copies of one text would make a cluster that gives it away.
        return vectors_of(np.sort(some[np.unique(plan.keys[some], return_index=True)[1]]))[:, :width]

    if not plan.knows_its_scope:
        return None
    if plan.replays:
        old = plan.initialization.earlier.prototypes if plan.initialization.earlier else None
        if len(rows) < _LEAST_CLUSTER:
            return old
        return old and replace(old, centres=np.vstack([old.centres, _centres(vectors(rows[:count]) - old.origin)]))
    known = np.intersect1d(plan.validation_rows, plan.labelled_rows)
    held_out = random.permutation(known if len(known) >= _MIN_ROWS else rows)
    held_out = held_out[: int(_HELD_OUT_SHARE * min(count, len(rows)))]
    clustered = rows[~np.isin(plan.keys[rows], plan.keys[held_out])][: count - len(held_out)]
    if min(len(np.unique(plan.keys[some])) for some in (held_out, clustered)) < _MIN_ROWS:
        return None
    if not np.isfinite(known_vectors := vectors(clustered)).all():
        return None
    origin = known_vectors.mean(axis=0)
    prototypes = Prototypes(origin, _centres(known_vectors - origin), np.ones(1))
    least = np.quantile(prototypes.similarity(vectors(held_out)), [_UNUSUAL_SHARE], method="weibull")
    return (
        replace(prototypes, least_similarity=least.astype(np.float32)) if least[0] > _LEAST_USEFUL_SIMILARITY else None
    )


def validation_remoteness(
    plan: Plan, prototypes: Prototypes | None, vectors_of: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray | None:
    return prototypes.remoteness(vectors_of(plan.validation_rows)) if prototypes and len(plan.validation_rows) else None


def _centres(vectors: np.ndarray) -> np.ndarray:
    count = min(_MOST_CENTRES, math.ceil(len(vectors) / _ROWS_PER_CENTRE))
    clusters = KMeans(count, init="random", n_init=1, max_iter=10, random_state=0)
    # It warns if there are fewer different vectors than clusters.
    with one_thread_if_small(vectors.size * count), warnings.catch_warnings(action="ignore"):
        sizes = np.bincount(clusters.fit_predict(unit_rows(vectors)), minlength=count)
    return clusters.cluster_centers_[sizes >= _LEAST_CLUSTER].astype(np.float16)
