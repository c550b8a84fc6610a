"""Estimates how right a model is on texts that have no labels, and says what it would take to be sure."""

import math

import numpy as np

from textclf.evaluation.intervals import Z_95
from textclf.model.baseline import Baseline
from textclf.monitoring.samples import Sample

SURE_WITHIN = 0.03
_SHARE_MISSPELT_THROUGHOUT = 0.3


def estimated_accuracy(baseline: Baseline, sample: Sample, labels_compete: bool) -> float:
    """For several labels a text, the micro-F1."""
    if not labels_compete:
        claimed = micro_f1(baseline.chosen, baseline.probabilities)
        measured = micro_f1(baseline.chosen, baseline.truth)
        return min(1.0, micro_f1(sample.chosen, sample.probabilities) * measured / claimed) if claimed else 0.0
    usual, scores = ((item.probabilities * item.chosen).sum(axis=1) for item in (baseline, sample))
    # As many validation rows lie above this score as are right (Garg et al. 2022).
    threshold = np.quantile(usual, 1 - micro_f1(baseline.chosen, baseline.truth))
    # Typing mistakes lower a score far more than the chance of a right answer. Where some texts have several, the
    # others have one, which cannot be told from a new word. The scores, which allow for mistakes, then say more.
    weight = min(1, np.mean(sample.misspelt > sample.novelty / 2) / _SHARE_MISSPELT_THROUGHOUT)
    return float(weight * sample.undoubted.mean() + (1 - weight) * np.mean(scores >= threshold))


def micro_f1(chosen: np.ndarray, truth: np.ndarray) -> float:
    """With one label a text, it is the accuracy. `truth` may be probabilities."""
    return float(2 * (chosen * truth).sum() / max(chosen.sum() + truth.sum(), 1e-9))


def rows_to_be_sure(accuracy: float) -> int:
    """How many random rows measure an accuracy near this one to within `SURE_WITHIN`."""
    cautious = min(max(0.5, accuracy - 2 * SURE_WITHIN), 0.9)
    return 50 * math.ceil((Z_95 / SURE_WITHIN) ** 2 * cautious * (1 - cautious) / 50)
