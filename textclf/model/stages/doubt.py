"""`Doubt`: evens out the probabilities of a text that is unlike the training texts."""

from dataclasses import dataclass, replace

from textclf.model.stages.stage import Batch, Scores, Stage


@dataclass(frozen=True)
class Doubt(Stage):
    kind = "doubt"
    keeps_labels = True
    is_traceable = True

    def apply(self, scores: Scores, batch: Batch) -> Scores:
        if (doubt := scores.signals.get("doubt")) is None:
            return scores
        probabilities = scores.probabilities
        change = batch.decision.undecided(probabilities) - probabilities
        return replace(scores, probabilities=probabilities + doubt[:, None] * change)
