"""`Doubt`: evens out the probabilities of a text that is unlike the training texts."""

from dataclasses import dataclass, replace

from textclf.model.stages.stage import Batch, Scores, Stage


@dataclass(frozen=True)
class Doubt(Stage):
    kind = "doubt"
    keeps_labels = True

    def apply(self, scores: Scores, batch: Batch) -> Scores:
        doubt, probabilities = scores.signal("doubt"), scores.probabilities
        if not doubt.any():
            return scores
        change = batch.decision.undecided(probabilities) - probabilities
        return replace(scores, probabilities=probabilities + doubt[:, None] * change)
