"""`Novelty`: measures how much of each text is made of words that the training texts lack, or of misspelt ones."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from textclf.model.labels.space import activate
from textclf.model.parts import json_file
from textclf.model.stages.stage import Batch, Scores, Stage
from textclf.text.novelty import NoveltyDetector


@dataclass(frozen=True)
class Novelty(Stage):
    """It leaves the signals "novelty", "misspelt" and "sharpness", and raises "doubt" by the first."""

    words: Annotated[NoveltyDetector, *json_file("words", NoveltyDetector)]
    # The logits of a text are multiplied by its sharpness: 1, plus this times the share of it that is misspelt.
    # It is 0 unless the answer is the likeliest label, which that cannot change.
    sharpening: float = 0.0

    kind = "novelty"
    keeps_labels = True
    is_traceable = True

    def apply(self, scores: Scores, batch: Batch) -> Scores:
        # Fitting runs the later stages many times over the same rows, and a graph measures in its own way.
        if "novelty" not in scores.signals:
            scores = scores.with_signals(**self.words.unknown_shares(batch.rows.texts)._asdict())
        doubt = np.maximum(scores.signal("doubt"), self.words.doubt_at(scores.signal("novelty")))
        scores = scores.with_signals(doubt=doubt, sharpness=1 + self.sharpening * scores.signal("misspelt"))
        if not self.sharpening:
            return scores
        return replace(scores, probabilities=activate("softmax", scores.logits * scores.signal("sharpness")[:, None]))
