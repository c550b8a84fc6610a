"""Fits a `Saturate` stage where one temperature cannot calibrate a model.

Among a thousand labels, the temperature must be low for a few plausible labels to outweigh all the others. That makes
the first far too sure of itself against the second.
"""

from dataclasses import replace

import numpy as np

from textclf.fitting.held_out import HeldOut
from textclf.model.head import Head
from textclf.model.stages.saturate import Saturate

_LEAST_LABELS, _MAX_CELLS, _MOST_TRIES = 100, 1_000_000, 50
# The stage must lower the log loss by this share, and by this many standard errors.
_LEAST_GAIN, _LEAST_ERRORS = 0.02, 3
# It also makes out-of-scope texts look surer. So it is only for a model whose sure answers claim this much too much.
_SURE, _LEAST_EXCESS = 0.8, 0.05


def with_saturation(head: Head, held_out: HeldOut) -> Head:
    """The head with such a stage right after its blend, if these rows clearly gain by one. It reorders no labels."""
    from scipy.optimize import minimize

    head, space = head.without(Saturate), head.member_space
    if not space.labels_compete or len(space.classes) < _LEAST_LABELS:
        return head
    known = np.flatnonzero(space.targets(held_out.truth) >= 0)
    known = known[:: 1 + len(known) * len(space.classes) // _MAX_CELLS]
    if len(known) < 2:
        return head
    logits = replace(head, stages=[head.blend]).score(held_out.rows, held_out.members).logits[known].astype(np.float32)
    _, targets = space.soft_targets(held_out.truth.subset(known))
    probabilities = space.probabilities(logits)
    scores, chosen = probabilities.max(axis=1), probabilities.argmax(axis=1)
    excesses = (scores - targets[np.arange(len(known)), chosen])[scores >= _SURE]
    if not len(excesses) or excesses.mean() < _LEAST_EXCESS:
        return head

    def stage_of(logarithms: np.ndarray) -> Saturate:
        return Saturate(*np.exp(logarithms).tolist())

    def losses(logarithms: np.ndarray) -> np.ndarray:
        return space.log_losses(stage_of(logarithms).logits(logits), targets)

    start = np.log([1.3, 2 * np.log(len(space.classes))])
    options = {"maxfev": _MOST_TRIES, "initial_simplex": start + 0.3 * np.eye(3, 2)}
    best = minimize(lambda values: losses(values).mean(), start, method="Nelder-Mead", options=options).x
    before = space.log_losses(logits, targets)
    gains = before - losses(best)
    if gains.mean() < max(_LEAST_GAIN * before.mean(), _LEAST_ERRORS * gains.std() / np.sqrt(len(gains))):
        return head
    return head.with_stage(stage_of(best), before=type(head.stages[1]))
