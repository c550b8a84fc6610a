"""`Rescale`: the scale and the biases that `calibrate` fits to the logits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from textclf.model.labels.label_map import LabelMap
from textclf.model.stages.stage import Batch, Scores, Stage


@dataclass(frozen=True)
class Rescale(Stage):
    """It leaves the logits as they were in the signal "unscaled_logits"."""

    scale: float
    bias: list[float]

    kind = "rescale"
    is_traceable = True

    def apply(self, scores: Scores, batch: Batch) -> Scores:
        logits = self.scale * scores.logits + np.array(self.bias)
        return replace(scores.with_signals(unscaled_logits=scores.logits), logits=logits)

    def with_labels(self, labels: LabelMap) -> Self:
        return replace(self, bias=labels.with_means(self.bias))
