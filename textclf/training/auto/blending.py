"""Chooses the candidates that earn their place in the blend."""

from itertools import combinations

from textclf.evaluation.calibration import fit_blend
from textclf.training.auto.trial import Trial
from textclf.training.plan import Plan

# A blend within this share of the lowest log loss is as good, so the quickest such blend is taken.
_TOLERANCE = 0.015


def choose(plan: Plan, trials: list[Trial]) -> list[Trial]:
    """Log loss decides, since on a few hundred rows accuracy is mostly noise."""
    if len(trials) == 1 or not plan.folds:
        return trials[:1]
    truth = plan.truth.subset(plan.validation_rows)
    blends = [blend for size in range(1, len(trials) + 1) for blend in combinations(trials, size)]
    losses = [fit_blend(plan.task, truth, [trial.trained.logits[0] for trial in blend]).log_loss for blend in blends]
    good = [blend for blend, loss in zip(blends, losses, strict=True) if loss <= (1 + _TOLERANCE) * min(losses)]
    return list(min(good, key=lambda blend: sum(1 / trial.texts_per_second for trial in blend)))
