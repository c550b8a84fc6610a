"""Estimates each label's share of some texts from their scores. Counting answers misses rare labels, and lags a change.

The scores are first adapted to the texts' mix of labels (Saerens et al. 2002). Their mean is then corrected by what
labelled rows of each label get, so a poorly calibrated model gives a wider interval, and not a wrong share.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from textclf.evaluation.intervals import Z_95

_MOST_ROUNDS, _SETTLED = 100, 1e-5
# A label that seems absent must still be found.
_LEAST_RATIO, _LEAST_SCORE = 0.1, 1e-12
# A mix of labels that was fitted to a few texts would bias those same texts, so it is held near the usual one.
_PRIOR_TEXTS = 100
# What the scores themselves say of a label's rows counts as so many labelled ones.
_PRIOR_ROWS = 10
# A text's other labels change its scores for this one, and shift along with it. The correction cannot see that.
_MULTI_LABEL_VARIANCE = 3
# A change of so many standard errors gets half of its correction.
_CHANCE_ERRORS = 2


@dataclass(frozen=True)
class Shares:
    """Each array has an entry for each label."""

    # They may lie a little outside 0 to 1.
    estimates: np.ndarray
    # What the texts at hand leave open, and what the labelled rows do, which is the same error in every period.
    own_variances: np.ndarray
    common_variances: np.ndarray

    @property
    def margins(self) -> np.ndarray:
        return Z_95 * np.sqrt(self.own_variances + self.common_variances)

    def of_all(self, sampled: int, rows: int) -> Self:
        """For a period of `rows`, of which these were a random sample."""
        return replace(
            self, own_variances=self.own_variances + chance_variances(self.estimates, sampled) * (1 - sampled / rows)
        )


def chance_variances(shares: np.ndarray, rows: float) -> np.ndarray:
    """How much the shares of so many rows vary by chance. Unlike the usual figure, it is not 0 where a share is."""
    shares = (rows * np.clip(shares, 0, 1) + 1) / (rows + 2)
    return shares * (1 - shares) / rows


def estimate_shares(known: np.ndarray, truth: np.ndarray, scores: np.ndarray, labels_compete: bool) -> Shares:
    """`known` are the probabilities of the labelled rows, and `scores` those of the texts."""
    if labels_compete:
        return _among_those_with_rows(known, truth, scores)
    estimates, own, common = _estimate(
        *(np.stack([1.0 - array.T, array.T], axis=2) for array in (known, truth, scores))
    )
    # The correction magnifies a change in the mean score, and so is made only as far as that is beyond chance.
    change = scores.mean(axis=0) - known.mean(axis=0)
    by_chance = _CHANCE_ERRORS**2 * known.var(axis=0) * (1 / len(known) + 1 / len(scores))
    uncorrected, trust = truth.mean(axis=0) + change, change**2 / (change**2 + by_chance + _LEAST_SCORE)
    return Shares(
        uncorrected + trust * (estimates[:, 1] - uncorrected), own[:, 1], _MULTI_LABEL_VARIANCE * common[:, 1]
    )


def with_sample(periods: list[Shares], rows: np.ndarray, truth: np.ndarray) -> list[Shares]:
    """The periods, of so many `rows` each, given the true labels of a random sample of them all."""
    (estimates, own, common), weights = _stacked(periods), rows / rows.sum()
    # Each period's covariance with the share of the whole, which the sample measures.
    from_own, from_common = weights[:, None] * own, np.sqrt(common) * (weights @ np.sqrt(common))
    total = weights @ (from_own + from_common) + chance_variances(truth.mean(axis=0), len(truth))
    estimates = estimates + (from_own + from_common) / total * (truth.mean(axis=0) - weights @ estimates)
    remaining = 1 - (from_own + from_common) ** 2 / total / np.maximum(own + common, 1e-300)
    return list(map(Shares, estimates, own * remaining, common * remaining))


def together(periods: list[Shares], rows: np.ndarray) -> Shares:
    (estimates, own, common), weights = _stacked(periods), rows / rows.sum()
    return Shares(weights @ estimates, weights**2 @ own, (weights @ np.sqrt(common)) ** 2)


def _stacked(periods: list[Shares]) -> np.ndarray:
    return np.stack([[item.estimates, item.own_variances, item.common_variances] for item in periods], axis=1)


def _among_those_with_rows(known: np.ndarray, truth: np.ndarray, scores: np.ndarray) -> Shares:
    """A class that no labelled row has cannot be corrected for, and keeps its mean score."""
    has_rows, nothing = truth.any(axis=0), np.zeros(scores.shape[1])
    shares = Shares(scores.mean(axis=0, dtype=float), nothing, nothing.copy())
    rest = shares.estimates[has_rows].sum()
    known, scores = (np.maximum(array[None, :, has_rows], _LEAST_SCORE) for array in (known, scores))
    known, scores = (array / array.sum(axis=2, keepdims=True) for array in (known, scores))
    estimates, own, common = _estimate(known, truth[None, :, has_rows], scores)
    shares.estimates[has_rows] = rest * estimates[0]
    shares.own_variances[has_rows], shares.common_variances[has_rows] = own[0], common[0]
    return shares


def _estimate(known: np.ndarray, truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrays are `(problems, rows, classes)`, and the results `(problems, classes)`."""
    known, scores, count = np.maximum(known, _LEAST_SCORE), np.maximum(scores, _LEAST_SCORE), scores.shape[1]
    ratios = _likeliest_ratios(known.mean(axis=1, keepdims=True), scores)
    ratios = (count * ratios + _PRIOR_TEXTS) / (count + _PRIOR_TEXTS)
    ratios = np.maximum(ratios, _LEAST_RATIO)
    adapted, mean = _adapted(known, ratios), _adapted(scores, ratios).mean(axis=1, keepdims=True)
    support, expected = truth.sum(axis=1, keepdims=True), known / known.sum(axis=1, keepdims=True)
    class_means = ((truth + _PRIOR_ROWS * expected) / (support + _PRIOR_ROWS)).transpose(0, 2, 1)
    correction = np.linalg.pinv(class_means @ adapted)
    estimates, votes = mean @ correction, adapted @ correction
    spreads = np.maximum(class_means @ votes**2 - (class_means @ votes) ** 2, 0)
    shares = (count * np.clip(estimates, 0, 1) + 1) / (count + scores.shape[2])
    own, common = (shares / count) @ spreads, (shares**2 / (support + _PRIOR_ROWS)) @ spreads
    return estimates[:, 0], own[:, 0], common[:, 0]


def _likeliest_ratios(usual: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """How many times its `usual` share each class has, by expectation-maximization."""
    shares = usual
    for _ in range(_MOST_ROUNDS):
        ratios, before = shares / usual, shares
        shares = ratios * ((1 / (scores @ ratios.transpose(0, 2, 1))).transpose(0, 2, 1) @ scores) / scores.shape[1]
        if np.abs(shares - before).max() < _SETTLED:
            break
    return shares / usual


def _adapted(probabilities: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    return probabilities * ratios / (probabilities @ ratios.transpose(0, 2, 1))
