"""Fits, on held-out rows, what turns logits into scores that can be trusted: shares, a bias and thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textclf.runtime.tasks import Assignments, Task

_MAX_CELLS = 1_000_000
# Above 0, so that a model at chance still ranks the labels.
_SHARE_BOUNDS = (1e-3, 1e3)
# A label's own F1 counts as much as the overall one once it has this many rows.
_ROWS_TO_TRUST = 10
_LOWEST_THRESHOLD = 0.1


@dataclass(frozen=True)
class Blend:
    """The calibrated logits are the members' own, each times its share, plus the bias."""

    shares: list[float]
    bias: np.ndarray

    def logits(self, members: Sequence[np.ndarray]) -> np.ndarray:
        return np.tensordot(self.shares, members, 1) + self.bias


def fit_blend(task: Task, truth: Assignments, logits: Sequence[np.ndarray]) -> Blend:
    """Minimizes log loss. For one single-label member, that is temperature scaling, which changes no label."""
    from scipy.optimize import minimize

    rows, targets = task.soft_targets(truth)
    stride = -(-targets.size // _MAX_CELLS)
    members, targets = np.array([member[rows[::stride]] for member in logits], np.float64), targets[::stride]
    count, biases = len(members), targets.shape[1] if task.labels_are_independent else 1

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        shares, bias = values[:count], values[count:]
        blended = np.tensordot(shares, members, 1) + bias
        errors = task.probabilities(blended) - targets
        # A label with few rows keeps near the bias of the others.
        spread = bias - bias.mean()
        value = task.log_partition(blended) - (targets * blended).sum() + spread @ spread / 2
        gradient = np.append(
            np.tensordot(members, errors, 2), errors.sum(axis=0) + spread if task.labels_are_independent else 0
        )
        return value / len(targets), gradient / len(targets)

    bounds = [_SHARE_BOUNDS] * count + [(None, None) if task.labels_are_independent else (0.0, 0.0)] * biases
    start = np.append(np.full(count, 1 / count), np.zeros(biases))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 100})
    return Blend(best.x[:count].tolist(), np.resize(best.x[count:], targets.shape[1]))


def with_thresholds(task: Task, truth: Assignments, probabilities: np.ndarray) -> Task:
    """The task with a threshold for each label, if each label is a decision of its own.

    For calibrated scores, F1 is highest at a threshold of half that F1 (Lipton, Elkan and Naryanaswamy 2014). This
    varies far less from one sample to the next than the threshold that happens to be best on the sample.
    """
    if not task.labels_are_independent:
        return task
    targets = task.targets(truth)
    overall, rows = _best_f1(targets.ravel(), probabilities.ravel()), targets.sum(axis=0)
    own = np.array([_best_f1(*column) for column in zip(targets.T, probabilities.T, strict=True)])
    trusted = (rows * own + _ROWS_TO_TRUST * overall) / (rows + _ROWS_TO_TRUST)
    return replace(task, thresholds=np.maximum(trusted / 2, _LOWEST_THRESHOLD).round(4).tolist())


def _best_f1(present: np.ndarray, scores: np.ndarray) -> float:
    hits = np.cumsum(present[np.argsort(-scores, kind="stable")])
    return float((2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])).max())
