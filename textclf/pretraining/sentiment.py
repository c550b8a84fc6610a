"""Mines sentiment words and aspect-sentiment pairs, after SKEP (Tian et al. 2020)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from textclf.errors import InputError
from textclf.pretraining.word_lists import FUNCTION_WORDS, NEGATIONS
from textclf.pretraining.words import Words

_MIN_SEED_TEXTS = 5
_MIN_COUNT = 5
_MIN_SCORE = 1.0
_MIN_STANDARD_ERRORS = 3.0
_ASPECT_DISTANCE = 3
_MIN_PAIR_COUNT = 2


@dataclass(frozen=True)
class Lexicon:
    """The first three hold one value for each spelling of the corpus."""

    # 1, -1, or 0 for a word without sentiment.
    polarities: np.ndarray
    # The word's PMI with the positive seeds, less that with the negative ones.
    scores: np.ndarray
    seeds: np.ndarray
    # For each word of the corpus, the position of its aspect; -1 unless it is a sentiment word that has one.
    aspects: np.ndarray


def mine_lexicon(words: Words, seed_words: Mapping[str, int], corpus_name: str) -> Lexicon:
    """Two words co-occur if they are in one sequence. A seed after a negation counts for the other side."""
    size, numbers = len(words.spellings), words.numbers
    seeds = np.array([seed_words.get(spelling, 0) for spelling in words.spellings])
    negated = np.roll(words.among(NEGATIONS)[numbers], 1) & (np.roll(words.sequences, 1) == words.sequences)
    votes = np.where(negated, -seeds[numbers], seeds[numbers])
    sequences, present = np.divmod(np.unique(words.sequences * size + numbers), size)
    beside = []
    for name, side in (("positive", 1), ("negative", -1)):
        seeded = np.unique(words.sequences[votes == side])
        if len(seeded) < _MIN_SEED_TEXTS:
            raise InputError(
                f"{corpus_name}: only {len(seeded)} texts have a {name} seed word, too few to mine sentiment words "
                "from. The built-in seeds are English and Chinese: list some in your texts' language with "
                "--seed-words, or use --objective knowledge."
            )
        beside.append(np.bincount(present[np.isin(sequences, seeded)], minlength=size))
    totals = np.sum(beside, axis=1)
    # Each word is given one more co-occurrence, shared as chance would, so that a word with none scores 0.
    positive, negative = np.array(beside) + (totals / totals.sum())[:, None]
    scores = np.log(positive / totals[0]) - np.log(negative / totals[1])
    # The error of a log ratio whose two counts are as chance would have them.
    errors = np.sqrt(totals.sum() ** 2 / totals.prod() / (positive + negative))
    content = words.has_letters & ~words.among(FUNCTION_WORDS) & (np.bincount(numbers, minlength=size) >= _MIN_COUNT)
    mined = content & (np.abs(scores) >= np.maximum(_MIN_SCORE, _MIN_STANDARD_ERRORS * errors))
    polarities = np.where(seeds != 0, seeds, np.sign(scores) * mined).astype(np.int8)
    return Lexicon(polarities, scores, seeds != 0, _aspects(words, polarities != 0, content))


def nearest_content(words: Words, sentiment: np.ndarray, content: np.ndarray) -> np.ndarray:
    """SKEP takes the nearest noun. With no tagger for every language, this takes the nearest content word."""
    numbers = words.numbers
    # Punctuation ends a clause, and an aspect is looked for in its sentiment word's own.
    clauses = np.cumsum(~words.has_letters[numbers]) + words.sequences
    candidates, positions = (content & ~sentiment)[numbers], np.flatnonzero(sentiment[numbers])
    aspects = np.full(len(numbers), -1)
    for offset in (side * distance for distance in range(_ASPECT_DISTANCE, 0, -1) for side in (1, -1)):
        others = np.clip(positions + offset, 0, len(numbers) - 1)
        near = candidates[others] & (clauses[others] == clauses[positions])
        aspects[positions[near]] = others[near]
    return aspects


def _aspects(words: Words, sentiment: np.ndarray, content: np.ndarray) -> np.ndarray:
    numbers, aspects = words.numbers, nearest_content(words, sentiment, content)
    paired = np.flatnonzero(aspects >= 0)
    keys = numbers[paired] * len(words.spellings) + numbers[aspects[paired]]
    _, pair, counts = np.unique(keys, return_inverse=True, return_counts=True)
    aspects[paired[counts[pair] < _MIN_PAIR_COUNT]] = -1
    return aspects
