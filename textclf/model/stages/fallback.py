"""`Fallback`: gives the decision's fallback label the chance that a text belongs to no other."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from textclf.model.labels.label_map import LabelMap
from textclf.model.labels.space import activate
from textclf.model.stages.stage import Batch, Scores, Stage


@dataclass(frozen=True)
class Fallback(Stage):
    """It takes the place of `Doubt`, and adds the label's column if the members have none for it."""

    # Of the chance's log-odds: one for each column of `evidence`, and last a constant. Without them it is the doubt.
    weights: list[float] | None = None

    kind = "fallback"
    is_traceable = True

    def apply(self, scores: Scores, batch: Batch) -> Scores:
        column, chance = batch.decision.fallback_column, scores.signal("doubt")
        if self.weights is not None:
            chance = activate("sigmoid", evidence(scores) @ self.weights[:-1] + self.weights[-1])
        probabilities, count = scores.probabilities * (1 - chance[:, None]), len(batch.decision.space.classes)
        if probabilities.shape[1] < count:
            # Any column will do as a placeholder.
            probabilities = probabilities[:, np.insert(np.arange(count - 1), column or 0, 0)]
            probabilities = probabilities * (np.arange(count) != column)
        return replace(scores, probabilities=probabilities + chance[:, None] * (np.arange(count) == column))

    def with_labels(self, labels: LabelMap) -> Self:
        return self


def evidence(scores: Scores) -> np.ndarray:
    """The top logit, the top label's log-odds, the novelty, the remoteness, and whether an encoder measured that."""
    logits, remoteness = scores.signals.get("unscaled_logits", scores.logits), scores.signal("remoteness", np.nan)
    logits = logits + (scores.signal("sharpness", 1.0)[:, None] - 1) * (logits - logits.mean(axis=1, keepdims=True))
    top = logits.max(axis=1)
    log_odds = -np.log(np.maximum(np.exp(logits - top[:, None]).sum(axis=1) - 1, 1e-9))
    is_measured = ~np.isnan(remoteness)
    return np.stack(
        [top, log_odds, scores.signal("novelty"), np.where(is_measured, remoteness, 0), is_measured], axis=1
    )
