"""Tells whether texts differ from those that a model knows by more than the mix of their labels."""

from collections import Counter
from itertools import compress
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from textclf.data.row_facts import are_among
from textclf.model.baseline import Baseline
from textclf.monitoring.samples import Sample
from textclf.monitoring.shares import Shares, estimate_shares
from textclf.text.novelty import NoveltyDetector
from textclf.text.private import private_parts

# The chance of a false alarm in a whole run. It is shared among the periods, and among the tests of each.
_FALSE_ALARMS, _TESTS = 0.025, 5
# A text is unusual if it is beyond all but this share of the validation rows. Drift has at least so many times as many.
_UNUSUAL_SHARE, _LEAST_RISE = 0.05, 1.5
# The mean novelty must rise by this many standard deviations, in enough texts for it to be near normal.
_LEAST_EFFECT, _TEXTS_FOR_A_MEAN = 0.1, 100
# A new word must be in this share of the texts, and in this many.
_LEAST_WORD_SHARE, _LEAST_WORD_TEXTS = 0.02, 5
# Texts come in clusters, such as by author, so a word's share varies by this factor beyond chance.
_LEAST_WORD_GROWTH = 1.2
# In fewer texts, a label can grow unnoticed and bring its words along.
_TEXTS_FOR_KNOWN_WORDS = 300
_TEXTS_FOR_WORDS, _SHOWN_WORDS, _SHOWN_TEXTS = 1000, 10, 5


class Drift(NamedTuple):
    # In words. There is drift if there are any.
    signs: list[str]
    new_words: list[str]
    new_texts: list[str]


class DriftTest:
    """For one model, whose training texts have these sorted keys, and one run with so many `periods`."""

    def __init__(
        self, baseline: Baseline, detector: NoveltyDetector | None, training_keys: np.ndarray, periods: int
    ) -> None:
        self._baseline, self._detector = baseline, detector
        self._training_keys, self._training_texts = training_keys, len(training_keys)
        self._level = _FALSE_ALARMS / periods / _TESTS

    def of(self, sample: Sample, shares: Shares, labels_compete: bool) -> Drift:
        """`shares` are those of the period's labels."""
        if not len(unseen := np.flatnonzero(~are_among(sample.keys, self._training_keys))):
            return Drift([], [], [])
        if len(unseen) < len(sample.keys):
            # No validation row repeats a training text. Here such repeats would water down what is new.
            sample, known = sample.take(unseen), self._baseline
            shares = estimate_shares(known.probabilities, known.truth, sample.probabilities, labels_compete)
        return self._of_unseen(sample, shares, labels_compete)

    def _of_unseen(self, sample: Sample, shares: Shares, labels_compete: bool) -> Drift:
        baseline, signs = self._baseline, list[str]()
        usual_shares = (baseline.truth.sum(axis=0) + 1) / (len(baseline) + 1)
        # Within half its margin a share is taken for the usual one, since uneven weights waste the validation rows.
        ratios = (
            np.clip(usual_shares, *np.clip(shares.estimates + [[-0.5], [0.5]] * shares.margins, 0, 1)) / usual_shares
        )
        labels = baseline.truth.sum(axis=1)
        # The validation rows are weighted to have the period's mix of labels.
        weights = np.where(labels, baseline.truth @ ratios / np.maximum(labels, 1), 1) + 1e-9
        measures = {
            "are full of new words": (baseline.novelty, sample.novelty),
            "leave the model unsure": tuple(
                _unsureness(item.probabilities, labels_compete) for item in (baseline, sample)
            ),
        }
        for what, (usual, found) in measures.items():
            limit = np.quantile(usual, 1 - _UNUSUAL_SHARE)
            # The baseline is stored with fewer digits.
            is_unusual, were_unusual = (values > limit + 2e-3 for values in (found, usual))
            if expected := self._expected_if_exceeded(is_unusual, were_unusual, weights):
                signs.append(
                    f"{is_unusual.mean():.0%} of the unseen texts {what}, against {expected:.0%} of the validation rows"
                )
        if not signs and (expected := self._novelty_if_exceeded(sample.novelty, weights)):
            signs.append(f"{sample.novelty.mean():.1%} of the words are new, against the usual {expected:.1%}")
        texts = [text for text in dict.fromkeys(sample.texts[:_TEXTS_FOR_WORDS]) if not private_parts(text)]
        words, surges = self._new_words(texts, ratios.max())
        signs += [
            f"{word!r}, which the model does not know, is in {share:.0%} of the texts" for word, share in surges[:3]
        ]
        signs += [
            f"{word!r} is in {share:.0%} of the texts, against {usual:.0%} in training"
            for word, share, usual in self._risen_words(texts, ratios.max())[:3]
        ]
        if not signs:
            return Drift([], [], [])
        # A text of a word or two is too easily all new.
        strangeness = (sample.novelty + sample.doubt + measures["leave the model unsure"][1]) * np.minimum(
            [len(text) for text in sample.texts], 40
        )
        return Drift(signs, words, list(dict.fromkeys(sample.texts[np.argsort(-strangeness)]))[:_SHOWN_TEXTS])

    def _expected_if_exceeded(self, found: np.ndarray, usual: np.ndarray, weights: np.ndarray) -> float | None:
        """The share of unusual texts that was to be expected, if there are clearly more."""
        from scipy.stats import betabinom

        rows, share = weights.sum() ** 2 / (weights @ weights), np.average(usual, weights=weights)
        unusual, others = rows * share + 1, rows * (1 - share) + 1
        expected, chance = unusual / (unusual + others), betabinom.sf(found.sum() - 1, len(found), unusual, others)
        return expected if chance < self._level and found.mean() >= _LEAST_RISE * expected else None

    def _novelty_if_exceeded(self, found: np.ndarray, weights: np.ndarray) -> float | None:
        """The mean novelty that was to be expected, if it is clearly higher. A slight rise in all texts shows here."""
        if self._detector is None or len(found) < _TEXTS_FOR_A_MEAN:
            return None
        validation, weights = self._baseline.novelty, weights / weights.sum()
        # The training texts are many more, and the validation rows say what the mix of labels adds.
        mean, count = self._detector.usual or (validation.mean(), len(validation))
        expected = max(mean, validation.mean()) + weights @ validation - validation.mean()
        spread = max(validation.std(), found.std())
        error = spread * np.sqrt(1 / len(found) + 1 / count + np.sum((weights - 1 / len(weights)) ** 2))
        least_rise = max(_LEAST_EFFECT * spread, NormalDist().inv_cdf(1 - self._level) * error)
        return float(expected) if found.mean() - expected > least_rise else None

    def _new_words(self, public: list[str], most_growth: float) -> tuple[list[str], list[tuple[str, float]]]:
        """The commonest unknown words; and those, with their shares, that training could not have missed by chance."""
        from scipy.stats import binom

        if self._detector is None:
            return [], []
        counts = Counter(word for words in self._detector.new_words(public) for word in words if not word.isdigit())
        common = [(word, count) for word, count in counts.most_common(_SHOWN_WORDS) if count > 1]
        # An unknown word was in one training text at most. A label that has become common brings its words along.
        size = len(public) * max(most_growth, 1)
        share_here, level = size / (size + self._training_texts), self._level / max(1, len(counts))
        surges = [
            (word, count / len(public))
            for word, count in common
            if count >= max(_LEAST_WORD_TEXTS, _LEAST_WORD_SHARE * len(public))
            and binom.sf(count - 1, count + 1, share_here) < level
        ]
        return [word for word, _ in common], surges

    def _risen_words(self, texts: list[str], most_growth: float) -> list[tuple[str, float, float]]:
        """Known words that are commoner than any label's growth explains, with their shares here and in training."""
        from scipy.stats import binom

        # After an update, the detector no longer knows how common its words are.
        if self._detector is None or not self._detector.usual or len(texts) < _TEXTS_FOR_KNOWN_WORDS:
            return []
        counts = Counter(word for words in self._detector.words(texts) for word in words if not word.isdigit())
        least = max(_LEAST_WORD_TEXTS, _LEAST_WORD_SHARE * len(texts))
        usual = self._detector.shares(
            [word for word, count in counts.most_common() if count >= least], self._training_texts
        )
        here, there = np.array(
            [[counts[word] for word in usual], np.round(np.multiply([*usual.values()], self._training_texts))]
        )
        size = len(texts) * max(most_growth, _LEAST_WORD_GROWTH)
        chances = binom.sf(here - 1, here + there, size / (size + self._training_texts))
        is_risen = (chances < self._level / max(1, len(usual))) & (
            here / max(1, len(texts)) > 2 * there / self._training_texts
        )
        return [(word, counts[word] / len(texts), usual[word]) for word in compress(usual, is_risen)]


def _unsureness(probabilities: np.ndarray, labels_compete: bool) -> np.ndarray:
    return 1 - probabilities.max(axis=1) if labels_compete else np.minimum(probabilities, 1 - probabilities).sum(axis=1)
