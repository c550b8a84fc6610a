"""What the trainers that use a scikit-learn solver share."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from textclf.findings import Finding, reported
from textclf.training.extras import Extras
from textclf.training.plan import Plan

Model = TypeVar("Model")

# The logit of a label that a solver never saw, or saw on every row, is this far from 0.
_CERTAIN = 3.0


class Interrupted(Exception):
    """Raised between the calls to a solver, which cannot itself be stopped."""


def solve(
    new_solver: Callable[[], Any], features: Any, plan: Plan, rows: np.ndarray, extras: Extras
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and the bias of a linear model with one logit for each class. `features` are those of `rows`."""
    task, weights = plan.task, plan.weights[rows]
    targets, count = plan.targets[rows], len(task.classes)
    kernel, bias = np.zeros((features.shape[1], count), np.float32), np.full(count, -_CERTAIN, np.float32)

    def fit(answers: np.ndarray, columns: Any) -> None:
        check_in(extras)
        # A solver that has not quite converged is still good, and many labels are no mistake here.
        with warnings.catch_warnings(action="ignore"):
            solver = new_solver().fit(features, answers, sample_weight=weights)
        kernel[:, columns], bias[columns] = solver.coef_.T, solver.intercept_

    if task.labels_are_independent:
        bias[targets.all(axis=0)] = _CERTAIN
        for label in np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0)):
            fit(targets[:, label], [label])
    else:
        present = np.unique(targets)
        bias[present] = 0
        if len(present) > 1:
            # For two classes scikit-learn gives only the second one's logit, against 0 for the first.
            fit(targets, present[1:] if len(present) == 2 else present)
    return kernel, bias


def check_in(extras: Extras) -> None:
    extras.heartbeat()
    if extras.interrupted():
        raise Interrupted


@dataclass(frozen=True)
class CrossFit(Generic[Model]):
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

    A solver is quick, so it takes back the rows that were held out of the user's data. It trains on a validation
    file only for a refit.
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
    return [reported("rows_sampled", f"{model} learned from a random {len(used):,} of the {total:,} rows, {cause}.")]
