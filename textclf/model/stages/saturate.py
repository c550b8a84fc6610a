"""`Saturate`: makes a lead among many labels count for less the larger it is."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from textclf.model.labels.label_map import LabelMap
from textclf.model.stages.stage import Batch, Scores, Stage


@dataclass(frozen=True)
class Saturate(Stage):
    """A logit's distance from its row's mean is multiplied by `slope` while it is small, and never exceeds `limit`."""

    slope: float
    limit: float

    kind = "saturate"
    is_traceable = True

    def logits(self, logits: np.ndarray) -> np.ndarray:
        return self.limit * np.tanh(self.slope / self.limit * (logits - logits.mean(axis=1, keepdims=True)))

    def apply(self, scores: Scores, batch: Batch) -> Scores:
        return replace(scores, logits=self.logits(scores.logits))

    def with_labels(self, labels: LabelMap) -> Self:
        return self
