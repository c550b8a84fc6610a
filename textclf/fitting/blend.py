"""Fits, on held-out rows, what turns logits into scores that can be trusted: each member's share, and a bias."""

import math
from collections.abc import Sequence

import numpy as np

from textclf.data.label_matrix import LabelMatrix
from textclf.devices.threads import one_thread_if_small
from textclf.model.labels.space import LabelSpace
from textclf.model.stages.blend import Blend

_MAX_CELLS = 1_000_000
# Above 0, so that a model at chance still ranks the labels.
_SHARE_BOUNDS = (1e-3, 1e3)
# By the rule of three, a label that so many rows lack has under 1% of them, and under a tenth of an even share.
_ROWS_TO_SHOW_RARITY, _ROWS_PER_LABEL_TO_SHOW_RARITY = 300, 30


def untested_labels(space: LabelSpace, truth: LabelMatrix) -> np.ndarray:
    """For each label, whether the rows lack it and are too few to show that it is rare."""
    count = len(space.classes)
    are_few = truth.row_count < max(_ROWS_TO_SHOW_RARITY, _ROWS_PER_LABEL_TO_SHOW_RARITY * count)
    return are_few & (truth.counts()[:count] == 0)


def fit_blend(
    space: LabelSpace,
    truth: LabelMatrix,
    logits: Sequence[np.ndarray],
    *,
    bias_for_each_label: bool = False,
    weights: np.ndarray | None = None,
    untested: np.ndarray | None = None,
) -> Blend:
    """Minimizes log loss. For one single-label member, that is temperature scaling, which changes no label.

    Some kinds of label always have a bias for each. `weights` are those of the rows. The labels that are `untested`
    keep their share: their bias is that of the others together.
    """
    from scipy.optimize import minimize
    from scipy.special import logsumexp, softmax

    rows, targets = space.soft_targets(truth)
    if not len(rows):
        return Blend.even(len(logits), len(space.classes))
    stride = math.ceil(targets.size / _MAX_CELLS)
    members, targets = np.array([member[rows[::stride]] for member in logits], np.float64), targets[::stride]
    weights = np.ones(len(targets)) if weights is None else weights[rows[::stride]]
    count, bias_count = len(members), len(space.classes) * (bias_for_each_label or space.calibrates_bias)
    tied = np.zeros(len(space.classes), bool) if untested is None or untested.all() else untested

    def bias_of(values: np.ndarray) -> np.ndarray:
        if not bias_count:
            return np.zeros(len(space.classes))
        bias = values[count:]
        return np.where(tied, logsumexp(bias[~tied]) - math.log(np.sum(~tied)), bias)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        bias = bias_of(values)
        blended = np.tensordot(values[:count], members, 1) + bias
        errors = weights[:, None] * (space.probabilities(blended) - targets)
        # A label with few rows keeps near the bias of the others.
        spread = bias - bias.mean()
        loss = weights @ space.log_losses(blended, targets) + spread @ spread / 2
        by_label = errors.sum(axis=0) + spread
        by_label[~tied] += by_label[tied].sum() * softmax(bias[~tied])
        gradient = np.append(np.tensordot(members, errors, 2), np.where(tied, 0, by_label)[:bias_count])
        return loss / len(targets), gradient / len(targets)

    bounds = [_SHARE_BOUNDS] * count + [(None, None)] * bias_count
    start = np.append(np.full(count, 1 / count), np.zeros(bias_count))
    with one_thread_if_small():
        best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 100})
    return Blend(best.x[:count].tolist(), bias_of(best.x).tolist())
