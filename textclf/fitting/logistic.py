"""Logistic regression that starts from given logits. scikit-learn's solvers can only pull weights towards 0."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_matrix

from textclf.devices.threads import one_thread_if_small
from textclf.model.labels.space import LabelSpace

_MOST_ITERATIONS = 40


def fit_change(
    space: LabelSpace,
    features: np.ndarray | csr_matrix,
    *,
    start: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    inverse_penalty: float,
    check_in: Callable[[], None] = lambda: None,
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and the bias whose logits are to be added to `start`. `targets` are probabilities."""
    features = features.astype(np.float32)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        check_in()
        change = values.reshape(-1, start.shape[1]).astype(np.float32)
        logits = start + features @ change[:-1] + change[-1]
        errors = (weights[:, None] * (space.probabilities(logits) - targets)).astype(np.float32)
        losses = space.log_losses(logits.astype(float), targets)
        gradient = np.vstack([features.T @ errors, errors.sum(axis=0)]) + change / inverse_penalty
        return weights @ losses + values @ values / inverse_penalty / 2, gradient.ravel().astype(float)

    zeros, limits = np.zeros((features.shape[1] + 1) * start.shape[1]), {"maxiter": _MOST_ITERATIONS, "maxcor": 3}
    with one_thread_if_small(features.size * start.shape[1] if isinstance(features, np.ndarray) else 0):
        change = minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B", options=limits).x
    change = change.reshape(-1, start.shape[1]).astype(np.float32)
    return change[:-1], change[-1]
