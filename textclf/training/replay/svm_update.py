"""`SvmUpdate`: finds nearly the linear SVM that the earlier rows and the new ones would give together.

The earlier weights were best for the earlier rows. So those rows now matter only in how they would resist a change,
which their stand-ins can tell (Khan and Swaroop 2021). A new label has no earlier weights, and to it the stand-ins are
plain counter-examples.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_matrix, vstack

from textclf.devices.threads import one_thread_if_small
from textclf.model.labels.space import LabelSpace
from textclf.training.planning.plan import Plan
from textclf.training.replay.groups import StandIns
from textclf.training.replay.ngram_summary import NgramSummary
from textclf.training.replay.retention import Retention

# A new label's weights start from 0, and so have further to go.
_MOST_ITERATIONS, _MOST_ITERATIONS_FROM_ZERO = 30, 50
# About the share of the rows that are within an SVM's margin, which sets the scale of each weight's steps.
_ACTIVE_SHARE = 0.3


class Svm(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray
    # Its logits are the SVM's margins times this.
    scale: float = 1.0

    def logits(self, features: csr_matrix) -> np.ndarray:
        return features @ self.kernel + self.bias


class SvmUpdate:
    """`earlier` has the earlier labels, and the features of `summary`. A change lies in the span of any `basis`.

    If there are new labels, the stand-ins get any `rare_features` too, and their weights are multiplied by
    `weight_against_new_labels`. That is chosen so that a new label's margins are as high as in training afresh.
    """

    def __init__(
        self,
        plan: Plan,
        earlier: Svm,
        summary: NgramSummary,
        inverse_penalty: float,
        *,
        weight_against_new_labels: float,
        rare_features: csr_matrix | None = None,
        basis: csr_matrix | None = None,
    ) -> None:
        assert plan.base_model
        self._plan, self._summary, self._inverse_penalty, self._basis = plan, summary, inverse_penalty, basis
        self._labels, self._earlier, self._random = (
            plan.base_model.labels,
            earlier,
            np.random.default_rng(plan.settings.seed),
        )
        if plan.base_model.model.head.member_space.is_binary and len(self._labels.new_columns):
            # Two labels share one margin. Among more, each has its own against the rest.
            kernel, bias, scale = earlier
            earlier = Svm(kernel - kernel.mean(axis=1, keepdims=True), bias - bias.mean(), scale / 2)
        self._start = Svm(self._labels.widened(earlier.kernel), self._labels.widened(earlier.bias), earlier.scale)
        self._stand_ins = summary.stand_ins(self._random)
        if plan.target and plan.space.labels_compete:
            # A group stands only for those of its rows that had this target.
            features, labels, weights = self._stand_ins
            had_it = labels.sum(axis=1)
            self._stand_ins = StandIns(features, labels / np.maximum(had_it, 1e-9)[:, None], weights * had_it)
        if len(self._labels.new_columns):
            features, labels, weights = self._stand_ins
            features = features if rare_features is None else features + rare_features
            self._stand_ins = StandIns(features, labels, weight_against_new_labels * weights)

    def fit(self, features: csr_matrix, rows: np.ndarray, check_in: Callable[[], None]) -> Svm:
        """`features` are those of these rows of the plan."""
        plan, start, steps = self._plan, self._start, _margin_steps(self._plan.space)
        both = vstack([features.astype(np.float32), self._stand_ins.features], "csr")
        targets = np.vstack([plan.truth.subset(rows).dense(len(start.bias)), self._stand_ins.labels])
        margins = start.logits(both) / start.scale
        if steps is not None:
            margins, targets = np.diff(margins, axis=1), targets @ steps.T
        weights = self._inverse_penalty * np.append(plan.weights[rows], self._stand_ins.weights).astype(np.float32)
        both = both if self._basis is None else (both @ self._basis).astype(np.float32)
        kernel, bias = np.zeros((both.shape[1], margins.shape[1]), np.float32), np.zeros(margins.shape[1], np.float32)
        new = self._labels.new_columns
        old = np.setdiff1d(np.arange(margins.shape[1]), new)
        # An earlier label's weights change only where the new rows give a reason.
        for problems, cause, first_anchor in ((old, both[: len(rows)], len(rows)), (new, both, len(weights))):
            used = np.flatnonzero(cause.getnnz(axis=0))
            if len(problems):
                own = margins[:, problems], targets[:, problems], weights[:, None]
                kernel[np.ix_(used, problems)], bias[problems] = _change(both[:, used], *own, first_anchor, check_in)
        kernel = kernel if self._basis is None else self._basis @ kernel
        kernel, bias = (kernel, bias) if steps is None else (kernel @ steps, bias @ steps)
        return Svm(start.kernel + start.scale * kernel, start.bias + start.scale * bias, start.scale)

    def retention(self, updated: Svm) -> Retention:
        """Measured on other stand-ins than those that were fitted."""
        drawn = self._summary.stand_ins(self._random)
        before, after = (svm.logits(drawn.features) for svm in (self._earlier, updated))
        return Retention.of(self._plan, drawn.labels, drawn.weights, before, after)


def _margin_steps(space: LabelSpace) -> np.ndarray | None:
    """Where each margin is the step from one label to the next: for each, the labels whose logits it adds to."""
    count = len(space.classes)
    return np.tri(count, count - 1, -1, np.float32).T if space.is_binary or space.scale is not None else None


def _change(
    features: csr_matrix,
    margins: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    first_anchor: int,
    check_in: Callable[[], None],
) -> tuple[np.ndarray, np.ndarray]:
    """Minimizes the squared hinge loss and the size of the change. Rows from `first_anchor` on pull no way at first."""

    def losses_and_slopes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        too_low, too_high = np.maximum(1 - values, 0), np.maximum(1 + values, 0)
        up, down = targets * too_low, (1 - targets) * too_high
        return up * too_low + down * too_high, 2 * (down - up)

    margins = margins.astype(np.float32)
    pulls, transposed = losses_and_slopes(margins)[1], features.T.tocsr()
    pulls[:first_anchor] = 0
    # With centred features and steps of like curvature, few iterations are enough.
    centre = (transposed @ weights)[:, 0] / weights.sum()
    curvatures = np.vstack([transposed.power(2) @ weights, weights.sum(keepdims=True)])
    scales = 1 / np.sqrt(1 + 2 * _ACTIVE_SHARE * curvatures)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        check_in()
        change = values.reshape(len(scales), -1).astype(np.float32) * scales
        moves = features @ change[:-1] + (change[-1] - centre @ change[:-1])
        losses, slopes = losses_and_slopes(margins + moves)
        slopes = weights * (slopes - pulls)
        gradient = np.vstack([transposed @ slopes - np.outer(centre, slopes.sum(axis=0)), slopes.sum(axis=0)]) + change
        loss = (weights * (losses - pulls * moves)).sum(dtype=float) + np.square(change).sum(dtype=float) / 2
        return loss, (gradient * scales).ravel().astype(float)

    iterations = _MOST_ITERATIONS if first_anchor < len(margins) else _MOST_ITERATIONS_FROM_ZERO
    zeros, limits = np.zeros(len(scales) * margins.shape[1]), {"maxiter": iterations, "maxcor": 3}
    with one_thread_if_small():
        best = minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B", options=limits).x
    change = best.reshape(len(scales), -1).astype(np.float32) * scales
    return change[:-1], change[-1] - centre @ change[:-1]
