"""Solvers for hundreds of labels. Each row meets a bounded number of them, so the time grows with the rows alone."""

import math
from itertools import pairwise

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix, hstack, issparse
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.preprocessing import normalize

from textclf.devices.threads import one_thread_if_small
from textclf.support.progress import tracked
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.trainers.linear import fit_quietly

# With fewer labels, or fewer rows for each, the exact solvers take no longer.
_MANY_LABELS, _ROWS_PER_LABEL = 300, 3
# A row is a counter-example for this many labels that it resembles, and a label gets this many others at random.
_LABELS_PER_ROW, _RANDOM_ROWS = 64, 300
# In finding those, an n-gram speaks only for the labels that it is most typical of.
_LABELS_PER_FEATURE = 32
_ROWS_AT_A_TIME = 2048
_BATCH_SIZE, _SAMPLED_LABELS, _EPOCHS, _LEAST_STEPS = 128, 256, 8, 1000
_RATE, _BIAS_RATE = 1.0, 0.1


def rows_for_many_labels(plan: Plan) -> int:
    """From how many rows on these solvers are used, or 0 for never. On a scale, every row informs every step."""
    labels = len(plan.space.classes)
    return _ROWS_PER_LABEL * labels if labels >= _MANY_LABELS and plan.space.scale is None else 0


def has_many_labels(plan: Plan, rows: np.ndarray) -> bool:
    return 0 < rows_for_many_labels(plan) <= len(rows)


def solve_on_shortlists(
    solver: BaseEstimator, features: np.ndarray | csr_matrix, plan: Plan, rows: np.ndarray, context: RunContext
) -> tuple[csr_matrix, np.ndarray]:
    """As `solve`, one label against the rest: the rows that resemble it, and a sample that stands for the others."""
    own_rows, weights = _rows_by_label(plan, rows), plan.weights[rows]
    shortlists = (_resembling_rows(features, own_rows) + own_rows).tocsr()
    random, bias = np.random.default_rng(plan.settings.seed), plan.space.unsolved_logits(plan.y[rows])
    columns, bias = [csc_matrix((features.shape[1], 1), dtype=np.float32)] * len(bias), bias.astype(np.float32)
    with one_thread_if_small():
        for label in tracked("Solving", np.flatnonzero(bias == 0).tolist()):
            context.check_in()
            near = shortlists[label].indices
            far = np.setdiff1d(random.choice(len(rows), min(len(rows), _RANDOM_ROWS), replace=False), near)
            some, factors = np.append(near, far), np.ones(len(near) + len(far))
            factors[len(near) :] = (len(rows) - len(near)) / max(1, len(far))
            fit_quietly(solver, features[some], np.isin(some, own_rows[label].indices), weights[some] * factors)
            columns[label], bias[label] = csc_matrix(solver.coef_.T, dtype=np.float32), solver.intercept_[0]
    return hstack(columns, "csc").tocsr(), bias


def sampled_softmax(
    features: np.ndarray,
    plan: Plan,
    rows: np.ndarray,
    context: RunContext,
    inverse_penalty: float,
    emphasis: np.ndarray | float,
) -> tuple[np.ndarray, np.ndarray]:
    """Nearly multinomial logistic regression. A step compares only its rows' labels and a sample (Jean et al. 2015)."""
    labels, random = plan.y[rows], np.random.default_rng(plan.settings.seed)
    weights, features = (plan.weights[rows] * emphasis).astype(np.float32), features.astype(np.float32, copy=False)
    counts = np.bincount(labels, minlength=len(plan.space.classes))
    # The chance that a label takes part in a step.
    chances = (1 - (1 - np.maximum(counts, 1) / len(rows)) ** (_BATCH_SIZE + _SAMPLED_LABELS)).astype(np.float32)
    penalties = _BATCH_SIZE / len(rows) / inverse_penalty / chances
    # A common label is in many rows of a batch, and their summed gradient needs a smaller step.
    rates = (_RATE / np.maximum(1, _BATCH_SIZE * np.bincount(labels, weights, len(counts)) / len(rows))).astype("f")
    table = np.zeros((len(counts), features.shape[1]), np.float32)
    bias = (np.log(np.maximum(counts, 1) / counts.mean()) + plan.space.unsolved_logits(labels)).astype(np.float32)
    per_epoch = math.ceil(len(rows) / _BATCH_SIZE)
    epochs = range(max(_EPOCHS, math.ceil(_LEAST_STEPS / per_epoch)))
    batches = [batch for _ in epochs for batch in np.array_split(random.permutation(len(rows)), per_epoch)]
    for step, batch in enumerate(tracked("Solving", batches)):
        context.check_in()
        drawn = np.append(batch, random.integers(len(rows), size=_SAMPLED_LABELS))
        present, places = np.unique(labels[drawn], return_inverse=True)
        vectors, own = features[batch], table[present]
        errors = softmax(vectors @ own.T + bias[present] - np.log(chances[present]), axis=1)
        errors[np.arange(len(batch)), places[: len(batch)]] -= 1
        rate = rates[present] * np.float32(1 - step / len(batches))
        errors *= weights[batch, None] * rate
        own -= errors.T @ vectors
        own /= (1 + rate * penalties[present])[:, None]
        table[present] = own
        bias[present] -= _BIAS_RATE * errors.sum(axis=0)
    return np.ascontiguousarray(table.T), bias


def _rows_by_label(plan: Plan, rows: np.ndarray) -> csr_matrix:
    """`(labels, rows)`, with a 1 where a row has a label."""
    order = np.argsort(rows)
    truth, shape = plan.truth.subset(rows[order]), (len(plan.space.classes), len(rows))
    return csr_matrix((np.ones(len(truth.rows), np.float32), (truth.labels, order[truth.rows])), shape)


def _resembling_rows(features: np.ndarray | csr_matrix, own_rows: csr_matrix) -> csr_matrix:
    """`(labels, rows)`, with a 1 for each of the labels whose mean features are nearest to a row's."""
    means = normalize(own_rows @ features).T.astype(np.float32)
    means = _largest_in_each_row(means.tocsr(), _LABELS_PER_FEATURE) if issparse(means) else means
    found = []
    for start in range(0, features.shape[0], _ROWS_AT_A_TIME):
        likeness = csr_matrix(features[start : start + _ROWS_AT_A_TIME].astype(np.float32) @ means)
        found.append(_largest_in_each_row(likeness, _LABELS_PER_ROW).T)
    return hstack(found, "csr").astype(bool).astype(np.float32)


def _largest_in_each_row(matrix: csr_matrix, count: int) -> csr_matrix:
    for start, end in pairwise(matrix.indptr.tolist()):
        if end - start > count:
            values = matrix.data[start:end]
            values[np.argpartition(values, -count)[:-count]] = 0
    matrix.eliminate_zeros()
    return matrix
