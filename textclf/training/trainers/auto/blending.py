"""Chooses the candidates that improve the blend."""

from itertools import combinations

from textclf.training.planning.plan import Plan
from textclf.training.trainers.auto.trial import Trial, validation_scores

# A blend within this share of the lowest log loss is as good, so the quickest such blend is taken.
_TOLERANCE = 0.015


def choose_members(plan: Plan, trials: list[Trial], known_losses: dict[tuple[str, ...], float]) -> list[Trial]:
    """The best blend by log loss, since on a few hundred rows accuracy is mostly noise. `known_losses` is a cache."""
    if len(trials) == 1:
        return trials
    blends, losses = [blend for size in range(1, len(trials) + 1) for blend in combinations(trials, size)], []
    for blend in blends:
        if (names := tuple(trial.name for trial in blend)) not in known_losses:
            known_losses[names] = (
                validation_scores(plan, [trial.output.logits[0] for trial in blend])["log_loss"] or 0.0
            )
        losses.append(known_losses[names])
    good = [blend for blend, loss in zip(blends, losses, strict=True) if loss <= (1 + _TOLERANCE) * min(losses)]
    return list(min(good, key=lambda blend: sum(1 / trial.texts_per_second for trial in blend)))
