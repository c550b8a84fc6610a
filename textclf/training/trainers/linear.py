"""Fits and cross-validates a linear model with a scikit-learn solver, for the `svm` and `head` trainers."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy.sparse import csr_matrix, diags
from scipy.special import logit
from sklearn.base import BaseEstimator

from textclf.findings import Finding, warn
from textclf.runtime.label_matrix import LabelMatrix
from textclf.training.context import RunContext
from textclf.training.logistic import fit_change
from textclf.training.planning.plan import Plan

Model = TypeVar("Model")

# liblinear has one random generator for the whole process, and Python one set of warning filters.
_SOLVING = threading.Lock()
_MIN_WEIGHT = 0.25
_LEAST_FREEDOM = 0.02


def has_two_labels(plan: Plan) -> bool:
    return plan.targets.ndim == 1 and len(plan.task.classes) == 2


def weighs_by_idf(plan: Plan) -> bool:
    """Whether the model that the plan goes on from does. One of two labels weighs by `ngram_weights`' other rule."""
    return plan.task.multi_label or (plan.parent is not None and len(plan.parent.columns) > 2)


def ngram_weights(document_counts: np.ndarray, row_count: int, in_second: np.ndarray | None) -> np.ndarray:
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
    task, targets = plan.task, plan.targets[rows]
    kernel = np.zeros((features.shape[1], len(task.classes)), np.float32)
    bias = task.unsolved_logits(targets).astype(np.float32)
    for y, labels in task.solver_problems(targets):
        context.check_in()
        # A solver that has not quite converged is still good, and many labels are no mistake here.
        with _SOLVING, warnings.catch_warnings(action="ignore"):
            solver.fit(features, y, sample_weight=plan.weights[rows] * emphasis)
        kernel[:, labels] += solver.coef_.T
        bias[labels] += solver.intercept_
    return kernel, bias


def freedom_to_change(features: csr_matrix, idf: np.ndarray | None, truth: LabelMatrix) -> np.ndarray:
    """How readily each n-gram's weight may change: by how much more common it is under a label than it was before.

    `features` and `truth` are those of the new rows. The earlier rows are gone, but `idf` says how many had each
    n-gram. Without this, the everyday phrases that made-up texts lack would speak for the new rows' labels.
    """
    if idf is None or not features.nnz:
        return np.ones(features.shape[1], np.float32)
    labels = csr_matrix((np.ones(len(truth.rows)), (truth.labels, truth.rows)), (len(truth.names), truth.row_count))
    shares = (diags(1 / (truth.counts() + 1)) @ labels @ (features != 0).astype(float)).max(axis=0).toarray()[0]
    log_ratios = np.maximum(np.log(shares + 1e-9) + idf - 1, _LEAST_FREEDOM)
    return (log_ratios / np.sqrt(np.mean(log_ratios**2))).astype(np.float32)


def solve_change(
    features: np.ndarray | csr_matrix,
    start: np.ndarray,
    plan: Plan,
    rows: np.ndarray,
    inverse_penalty: float,
    context: RunContext,
) -> tuple[np.ndarray, np.ndarray]:
    """What to add to the kernel and the bias of a linear model, whose logits for `rows` are `start`.

    The penalty is on the change, so the model keeps what the rows do not contradict.
    """
    targets = (
        plan.soft_targets[rows] if plan.soft_targets is not None else plan.truth.subset(rows).dense(start.shape[1])
    )
    return fit_change(
        plan.task,
        features,
        start=start,
        targets=targets,
        weights=plan.weights[rows],
        inverse_penalty=inverse_penalty,
        check_in=context.check_in,
    )


@dataclass(frozen=True)
class CrossFit(Generic[Model]):
    """The model to keep, the rows that it was fitted on, and the validation rows' logits from the folds' models."""

    model: Model
    rows: np.ndarray
    logits: list[np.ndarray]
    refitted: bool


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
    model, rows, parts = None, final[:0], []
    for fold in plan.folds:
        rows = np.setdiff1d(np.intersect1d(plan.training_rows, usable), fold)
        model = fit(rows)
        parts.append(logits(model, fold))
    held_out = [plan.in_row_order(parts)] if parts else []
    if model is not None and np.array_equal(rows, final):
        return CrossFit(model, final, held_out, refitted=False)
    return CrossFit(fit(final), final, held_out, refitted=bool(parts))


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
