"""Learns which windows of a long text count most, and whether one of them can decide alone."""

import numpy as np
from scipy.optimize import minimize

from textclf.data.label_matrix import LabelMatrix
from textclf.model.labels.space import LabelSpace
from textclf.text.windows import WindowPooling

# Beside the summed loss of the rows, this keeps a few rows from leading far from the plain mean.
_PENALTY = 1.0
_MOST_SHARPNESS, _LEAST_SHARPNESS, _MOST_EMPHASIS = 20.0, 0.02, 5.0
_SMALLEST_SCALE, _LEAST_LIKELIHOOD = 0.05, 1e-12
# Logits are float32, so a smaller step would measure their rounding.
_STEP = 1e-2


def fit_pooling(
    space: LabelSpace, truth: LabelMatrix, logits: np.ndarray, counts: np.ndarray
) -> tuple[WindowPooling, np.ndarray]:
    """The pooling, and what to add to the logits under it.

    `logits` are those of the windows of the rows of `truth`, from heads that were fitted on means and on other rows.
    """
    logits = logits.astype(np.float64)
    usual = WindowPooling(sharpness=0.0).pooled(logits, counts).mean(axis=0)

    def pooled(pooling: WindowPooling) -> tuple[np.ndarray, np.ndarray]:
        # The highest of many logits is higher than their mean for every text, which the shift takes back.
        by_row = pooling.pooled(logits, counts)
        return by_row, usual - by_row.mean(axis=0)

    def loss(values: np.ndarray) -> float:
        by_row, shift = pooled(_pooling(values))
        likelihoods = space.likelihoods(truth, space.probabilities(values[3] * (by_row + shift)))
        penalty = _PENALTY * (np.abs(values[0]) / 2 + np.square(values[1:3]).sum())
        return float(penalty - np.log(np.maximum(likelihoods, _LEAST_LIKELIHOOD)).sum())

    emphasis = -_MOST_EMPHASIS, _MOST_EMPHASIS
    bounds = (-_MOST_SHARPNESS, _MOST_SHARPNESS), emphasis, emphasis, (_SMALLEST_SCALE, None)
    best = minimize(loss, [0.0, 0.0, 0.0, 1.0], method="L-BFGS-B", bounds=bounds, options={"eps": _STEP, "maxiter": 40})
    pooling = _pooling(best.x)
    pooling = pooling if abs(pooling.sharpness) >= _LEAST_SHARPNESS else pooling._replace(sharpness=0.0)
    return pooling, pooled(pooling)[1].astype(np.float32)


def _pooling(values: np.ndarray) -> WindowPooling:
    return WindowPooling(*(round(float(value), 6) for value in values[:3]))
