"""`Activate`: turns the logits into probabilities."""

from dataclasses import dataclass, replace
from typing import Self

from textclf.model.labels.label_map import LabelMap
from textclf.model.labels.space import Activation, activate
from textclf.model.stages.stage import Batch, Scores, Stage


@dataclass(frozen=True)
class Activate(Stage):
    function: Activation

    kind = "activate"
    is_traceable = True

    def apply(self, scores: Scores, batch: Batch) -> Scores:
        return replace(scores, probabilities=activate(self.function, scores.logits))

    def with_labels(self, labels: LabelMap) -> Self:
        return self
