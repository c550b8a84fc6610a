"""Chooses the candidates that improve the blend."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from textclf.evaluation.calibration import fit_blend
from textclf.training.planning.plan import Plan
from textclf.training.trainers.auto.trial import Trial

# A gain in log loss below this share is not worth another member, however sure it is.
LEAST_GAIN = 0.015
# The standard errors by which a slower blend must be better: at least, and more for each tenfold of time.
_STANDARD_ERRORS, _PER_TENFOLD = 1.0, 0.5
_LEAST_LIKELIHOOD = 1e-12


def choose_members(plan: Plan, trials: list[Trial], known_losses: dict[tuple[str, ...], np.ndarray]) -> list[Trial]:
    """The quickest blend that no other beats by more than the validation rows' noise. `known_losses` is a cache.

    Blends are compared by log loss, since on a few hundred rows accuracy is mostly noise.
    """
    if len(trials) == 1:
        return trials

    def losses(blend: Sequence[Trial]) -> np.ndarray:
        if (names := tuple(trial.name for trial in blend)) not in known_losses:
            known_losses[names] = row_losses(plan, plan.validation_rows, [trial.output.logits[0] for trial in blend])
        return known_losses[names]

    def seconds(blend: Sequence[Trial]) -> float:
        return sum(1 / trial.texts_per_second for trial in blend)

    def beats(slower: Sequence[Trial], quicker: Sequence[Trial]) -> bool:
        gains = losses(quicker) - losses(slower)
        needed = _STANDARD_ERRORS + _PER_TENFOLD * math.log10(seconds(slower) / seconds(quicker))
        return gains.mean() > max(LEAST_GAIN * losses(slower).mean(), needed * gains.std() / math.sqrt(len(gains)))

    blends = sorted((blend for size in range(len(trials)) for blend in combinations(trials, size + 1)), key=seconds)
    return next(
        list(blend)
        for place, blend in enumerate(blends)
        if not any(beats(other, blend) for other in blends[place + 1 :])
    )


def row_losses(plan: Plan, rows: np.ndarray, logits: list[np.ndarray]) -> np.ndarray:
    """The log loss of the best blend of these logits, for each of `rows` that has a target."""
    task, truth = plan.task, plan.truth.subset(rows)
    likelihoods = task.outcomes(truth, task.probabilities(fit_blend(task, truth, logits).logits(logits))).likelihoods
    losses = -np.log(np.maximum(likelihoods, _LEAST_LIKELIHOOD))
    return losses.reshape(len(rows), -1).sum(axis=1) if task.multi_label else losses
