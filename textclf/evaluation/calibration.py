"""Fits, on held-out rows, what turns logits into scores that can be trusted: each member's share, and a bias."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.tasks import Task

_MAX_CELLS = 1_000_000
# Above 0, so that a model at chance still ranks the labels.
_SHARE_BOUNDS = (1e-3, 1e3)


@dataclass(frozen=True)
class Blend:
    """The calibrated logits are the members' own, each times its share, plus the bias."""

    shares: list[float]
    bias: np.ndarray

    def logits(self, members: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        return np.tensordot(self.shares, members, 1) + self.bias


def fit_blend(
    task: Task,
    truth: LabelMatrix,
    logits: Sequence[np.ndarray],
    *,
    bias_for_each_label: bool = False,
    weights: np.ndarray | None = None,
) -> Blend:
    """Minimizes log loss. For one single-label member, that is temperature scaling, which changes no label.

    Multi-label and ordered tasks always have a bias for each label. `weights` are those of the rows.
    """
    from scipy.optimize import minimize

    rows, targets = task.soft_targets(truth)
    if not len(rows):
        return Blend([1 / len(logits)] * len(logits), np.zeros(len(task.classes)))
    stride = math.ceil(targets.size / _MAX_CELLS)
    members, targets = np.array([member[rows[::stride]] for member in logits], np.float64), targets[::stride]
    weights = np.ones(len(targets)) if weights is None else weights[rows[::stride]]
    count, bias_count = len(members), len(task.classes) if bias_for_each_label else task.bias_count

    def as_blend(values: np.ndarray) -> Blend:
        return Blend(values[:count].tolist(), values[count:] if bias_count else np.zeros(len(task.classes)))

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        blend = as_blend(values)
        blended = blend.logits(members)
        errors = weights[:, None] * (task.probabilities(blended) - targets)
        # A label with few rows keeps near the bias of the others.
        spread = blend.bias - blend.bias.mean()
        loss = weights @ task.log_losses(blended, targets) + spread @ spread / 2
        gradient = np.append(np.tensordot(members, errors, 2), (errors.sum(axis=0) + spread)[:bias_count])
        return loss / len(targets), gradient / len(targets)

    bounds = [_SHARE_BOUNDS] * count + [(None, None)] * bias_count
    start = np.append(np.full(count, 1 / count), np.zeros(bias_count))
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 100})
    return as_blend(best.x)
