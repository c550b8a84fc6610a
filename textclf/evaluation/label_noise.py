"""The chance that a row's label is wrong, given the scores of a model that has not seen the row.

A model that disagrees with a label may itself be mistaken, so its score is not that chance. Here each label is
taken to be either true, or with some rate drawn at random. The rate is not known, and neither is how much sharper the
scores would be on clean labels, so the result is averaged over both, as far as the rows support them.
"""

import math

import numpy as np
from scipy.special import softmax

from textclf.data.label_matrix import LabelMatrix
from textclf.model.labels.space import LabelSpace

_NOISE_RATES = np.geomspace(0.001, 0.5, 28)
_LOGIT_SCALES = np.geomspace(0.8, 3, 14)
_CELLS_TO_FIT = 200_000
_NEGLIGIBLE_WEIGHT = 1e-3


def error_probabilities(space: LabelSpace, truth: LabelMatrix, logits: np.ndarray) -> np.ndarray:
    """For each row, the probability that its label, or one of its labels, is wrong. `logits` are calibrated."""

    def of_given_labels(logits: np.ndarray) -> np.ndarray:
        return space.likelihoods(truth, space.probabilities(logits))

    by_chance = of_given_labels(np.broadcast_to(space.initial_logits(space.targets(truth)), logits.shape))
    sample = slice(None, None, math.ceil(by_chance.size / _CELLS_TO_FIT))
    support = np.empty((len(_LOGIT_SCALES), len(_NOISE_RATES)))
    for place, scale in enumerate(_LOGIT_SCALES):
        if_true = of_given_labels(scale * logits)[sample]
        support[place] = [np.log((1 - rate) * if_true + rate * by_chance[sample]).sum() for rate in _NOISE_RATES]
    weights = softmax(support)
    total, likely = np.zeros(truth.row_count), np.argwhere(weights > _NEGLIGIBLE_WEIGHT * weights.max())
    for scale, rate in likely:
        if_true, drawn = of_given_labels(_LOGIT_SCALES[scale] * logits), _NOISE_RATES[rate] * by_chance
        wrong = drawn * (1 - if_true) / ((1 - _NOISE_RATES[rate]) * if_true + drawn)
        total += weights[scale, rate] * (1 - (1 - wrong).prod(axis=1))
    return total / weights[tuple(likely.T)].sum()
