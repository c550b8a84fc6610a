"""Finds the runs of words that mean one thing: frequent phrases, names, and those that the user lists."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

import numpy as np

from textclf.pretraining.word_lists import FUNCTION_WORDS
from textclf.pretraining.words import Words

_LONGEST = 4
_MIN_COUNT = 5
# Normalized pointwise mutual information: 0 for words that meet by chance, 1 for words that never part.
_MIN_COHESION = 0.35
# A run that nearly always goes on in the same way is a piece of a longer one.
_FRAGMENT_SHARE = 0.9
_TITLE = re.compile(r"[《「『]([^《》「」『』]{2,20})[》」』]")
_WORD_RUN = re.compile(r"[^\W\d_]+(?: [^\W\d_]+)+")

Span = tuple[int, int]


def find_entities(texts: Iterable[str]) -> list[str]:
    """Names by their look: two to four capitalized words, or what stands in Chinese or Japanese title marks."""
    found: set[str] = set()
    for text in texts:
        found.update(_TITLE.findall(text))
        for run in () if text.islower() or text.isupper() else _WORD_RUN.findall(text):
            name: list[str] = []
            for word in [*run.split(), ""]:
                if word[:1].isupper() and word.lower() not in FUNCTION_WORDS:
                    name.append(word)
                    continue
                if 2 <= len(name) <= _LONGEST:
                    found.add(" ".join(name))
                name = []
    return sorted(found)


def join_phrases(words: Words, minable: np.ndarray | None, *listed: Collection[tuple[str, ...]]) -> Words:
    """The corpus with each phrase as one word. Where two overlap, an earlier list wins, and mined ones come last.

    `minable` says for each spelling whether it may be part of a mined phrase. Without it, nothing is mined.
    """
    taken, starts = bytearray(len(words.numbers)), np.ones(len(words.numbers), dtype=bool)
    mined = () if minable is None else _mined(words, minable)
    for start, end in chain(*(_occurrences(words, phrases) for phrases in listed), mined):
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            starts[start + 1 : end] = False
    return words.joined(np.flatnonzero(starts))


def _occurrences(words: Words, phrases: Collection[tuple[str, ...]]) -> Iterator[Span]:
    """Longest first."""
    numbers = {spelling: number for number, spelling in enumerate(words.spellings)}
    wanted = {tuple(numbers.get(word, -1) for word in phrase) for phrase in phrases if len(phrase) > 1}
    corpus = words.numbers.tolist()
    for length in sorted({len(phrase) for phrase in wanted}, reverse=True):
        firsts = [phrase[0] for phrase in wanted if len(phrase) == length]
        for start in np.flatnonzero(np.isin(words.numbers, firsts)).tolist():
            end = start + length
            is_listed = end <= len(corpus) and tuple(corpus[start:end]) in wanted
            if is_listed and words.sequences[start] == words.sequences[end - 1]:
                yield start, end


def _mined(words: Words, minable: np.ndarray) -> Iterator[Span]:
    """Runs that hold together at every joint: the longest first, and among those the most cohesive."""
    runs, counts = _frequent_runs(words, minable)
    total = len(words.numbers)
    for length in range(_LONGEST, 1, -1):
        starts = np.flatnonzero(runs[length] >= 0)
        count = counts[length][starts]
        by_chance = np.max([counts[k][starts] * counts[length - k][starts + k] for k in range(1, length)], axis=0)
        cohesion = np.log(count * total / by_chance) / -np.log(count / total)
        longer = np.zeros(runs[length].max(initial=0) + 1)
        extended = np.maximum(counts[length + 1][starts], counts[length + 1][starts - 1])
        np.maximum.at(longer, runs[length][starts], extended)
        kept = (cohesion >= _MIN_COHESION) & (longer[runs[length][starts]] < _FRAGMENT_SHARE * count)
        for start in starts[kept][np.argsort(-cohesion[kept], kind="stable")].tolist():
            yield start, start + length


def _frequent_runs(words: Words, minable: np.ndarray) -> tuple[dict[int, np.ndarray], dict[int, np.ndarray]]:
    """By length and then by first word: a number for the run there and its count, or -1 and 0 if it is rare."""
    numbers, total = words.numbers, len(words.numbers)
    usable = minable[numbers]
    runs, counts = {1: np.where(usable, numbers, -1)}, {1: np.bincount(numbers)[numbers].astype(np.float64)}
    for length in range(2, _LONGEST + 2):
        starts = np.flatnonzero(runs[length - 1][: max(0, total - length + 1)] >= 0)
        lasts = starts + length - 1
        starts = starts[usable[lasts] & (words.sequences[starts] == words.sequences[lasts])]
        keys = runs[length - 1][starts] * len(words.spellings) + numbers[starts + length - 1]
        _, run, count = np.unique(keys, return_inverse=True, return_counts=True)
        frequent = count[run] >= _MIN_COUNT
        runs[length], counts[length] = np.full(total, -1), np.zeros(total)
        runs[length][starts[frequent]], counts[length][starts[frequent]] = run[frequent], count[run][frequent]
    return runs, counts
