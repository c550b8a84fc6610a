"""Fits and cross-validates a linear model with a scikit-learn solver, for the `svm` and `head` trainers."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import logit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from textclf.devices.threads import one_thread_if_small
from textclf.findings import Finding, warn
from textclf.readers import Text
from textclf.support.progress import interruptibly, tracked, working
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan

Model = TypeVar("Model")

# liblinear has one random generator for the whole process, and Python one set of warning filters.
_SOLVING = threading.Lock()
_MIN_WEIGHT = 0.25
_LABELS_IN_A_PART = 100


def ngram_weights(document_counts: np.ndarray, row_count: float, in_second: np.ndarray | None) -> np.ndarray:
    """How much each n-gram counts, and last an unseen one: its inverse document frequency.

    Given the counts under the second of two labels, it is how strongly it leans to one (Wang and Manning 2012).
    """
    if in_second is None:
        return (1 + np.log((1 + row_count) / (1 + np.append(document_counts, 1)))).astype(np.float32)
    usual = (in_second.sum(dtype=np.float64) + 1) / (document_counts.sum() + 2)
    shares = (in_second.astype(np.float64) + 2 * usual) / (document_counts + 2)
    return (_MIN_WEIGHT + np.append(np.abs(logit(shares) - logit(usual)), 1)).astype(np.float32)


def solve(
    solver: BaseEstimator,
    features: np.ndarray | csr_matrix,
    plan: Plan,
    rows: np.ndarray,
    context: RunContext,
    emphasis: np.ndarray | float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and the bias of a linear model with one logit for each class. `features` are those of `rows`.

    `emphasis` multiplies the rows' weights.
    """
    space, targets, weights = plan.space, plan.y[rows], plan.weights[rows] * emphasis
    kernel = np.zeros((features.shape[1], len(space.classes)), np.float32)
    bias = space.unsolved_logits(targets).astype(np.float32)
    dense_cells = features.size if isinstance(features, np.ndarray) else 0

    problems = [part for problem in space.solver_problems(targets) for part in _in_parts(solver, *problem)]
    for y, labels in tracked("Solving", problems):
        context.check_in()
        with one_thread_if_small(dense_cells * np.size(labels)):
            interruptibly(partial(fit_quietly, solver, features, y, weights), context.check_in)
        kernel[:, labels] += solver.coef_[-len(labels) :].T
        bias[labels] += solver.intercept_[-len(labels) :]
    return kernel, bias


def fit_quietly(solver: BaseEstimator, features: np.ndarray | csr_matrix, y: np.ndarray, weights: np.ndarray) -> None:
    # A solver that has not quite converged is still good, and many labels are no mistake here.
    with _SOLVING, warnings.catch_warnings(action="ignore"):
        solver.fit(features, y, sample_weight=weights)


def _in_parts(solver: BaseEstimator, y: np.ndarray, labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """An SVM fits each label against the rest, so many labels can be fitted in parts, which show the time left.

    In a part, all other labels are one more class, which comes first.
    """
    count = len(labels) // _LABELS_IN_A_PART
    if count < 2 or y.dtype == bool or isinstance(solver, LogisticRegression):
        return [(y, labels)]
    return [(np.where(np.isin(y, some), y, -1), some) for some in np.array_split(labels, count)]


@dataclass(frozen=True)
class CrossFit(Generic[Model]):
    """The model to keep, the rows that it was fitted on, and the validation rows' logits from the folds' models."""

    model: Model
    rows: np.ndarray
    logits: list[np.ndarray]
    refitted: bool
    fold_models: list[Model]


def cross_fit(
    plan: Plan,
    usable: np.ndarray,
    fit: Callable[[np.ndarray], Model],
    logits: Callable[[Model, np.ndarray], np.ndarray],
) -> CrossFit[Model]:
    """Score each fold by a model that has not seen it, and then fit the one to keep, on rows among `usable`.

    A solver is quick, so its last fit includes the rows that were held out of the user's data. It trains on a
    validation file only for a refit.
    """
    final = np.intersect1d(plan.final_rows, usable)
    models, rows, parts = list[Model](), final[:0], []
    with working("Fitting", len(plan.folds) + 1) as advance:
        for number, fold in enumerate(plan.folds):
            rows = np.intersect1d(plan.rows_to_fit(number), usable)
            models.append(fit(rows))
            parts.append(logits(models[-1], fold))
            advance(1)
        held_out = [plan.in_row_order(parts)] if parts else []
        if models and np.array_equal(rows, final):
            return CrossFit(models[-1], final, held_out, refitted=False, fold_models=models)
        return CrossFit(fit(final), final, held_out, refitted=bool(parts), fold_models=models)


def side_logits(
    plan: Plan, fitted: CrossFit[Model], logits: Callable[[Model, list[Text]], np.ndarray]
) -> list[np.ndarray]:
    """The `side_logits` of a trainer's output."""
    models = enumerate(fitted.fold_models)
    parts = [logits(model, texts) for number, model in models if (texts := plan.side_texts(number))]
    return [np.concatenate(parts)] if parts else []


def usable_rows(plan: Plan, limit: int | None) -> np.ndarray:
    """The rows to learn from: all that have weight, or a seeded sample of `limit` with every label in it."""
    rows = plan.final_rows[plan.weights[plan.final_rows] > 0]
    if limit is None or limit >= len(rows):
        return rows
    one_of_each = plan.one_of_each_label(np.intersect1d(rows, plan.training_rows))
    return np.union1d(np.random.default_rng(plan.settings.seed).permutation(rows)[:limit], one_of_each)


def sample_findings(plan: Plan, used: np.ndarray, cause: str) -> list[Finding]:
    total = len(usable_rows(plan, None))
    if len(used) == total:
        return []
    model = plan.settings.builder
    return [warn("rows_sampled", f"{model} learned from a random {len(used):,} of the {total:,} rows, {cause}.")]
