"""Measures how much of a text is made of words that the training texts lack."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import NamedTuple

import numpy as np

from textclf.readers import Text, text_part
from textclf.text import rules
from textclf.text.misspelling import is_misspelling, with_shortened
from textclf.text.normalizer import LOWERCASE_ONLY, Rules, normalizer
from textclf.text.private import LONG_NUMBER, lookup_hash, private_parts

CHARACTERS_READ = 400
# A word of a spaced script, or an emoji.
EMOJI = "[\u2600-\u27bf\U0001f000-\U0001faff]"
_WORDS = re.compile(f"{rules.SPACED_LETTER}+|{EMOJI}")
# In ASCII, splitting at these gives the same words far sooner.
_ASCII_BREAKS = bytes(point if _WORDS.match(chr(point)) else ord(" ") for point in range(256))
# Single Chinese or Thai characters are nearly all familiar, so there each two neighbours count as a word.
UNSPACED_LETTER = f"[^\\W_{rules.SPACED_LETTER[1:-1]}]"
_UNSPACED_RUNS = re.compile(f"{UNSPACED_LETTER}{{2,}}")
# A whole number could be found from its hash by trying them all, so only its first digits are hashed.
DIGITS_HASHED = 3
_LONG_NUMBER = re.compile(rf"(\d{{{DIGITS_HASHED}}})\d{{{DIGITS_HASHED},}}")
# A word of one text only says nothing of what other texts are like.
_MIN_TEXTS = 2
_MAX_WORDS = 200_000
# Texts are made up from the commonest words, so these stay readable. A rarer one may be someone's name.
_MIN_TEXTS_TO_BE_READABLE, _MAX_READABLE_WORDS = 5, 4000
_TEXTS_FOR_THE_LIMIT = 2000
_USUAL_SHARE = 0.98
_LIMIT_RANGE = (0.25, 0.9)
# Some of the model's own scores always remain, so that its ranking of the labels does.
MOST_DOUBT = 0.98


class UnknownShares(NamedTuple):
    """For each text, from 0 to 1: its share of new words, and that of misspelt ones after the first."""

    novelty: np.ndarray
    misspelt: np.ndarray


@dataclass(frozen=True)
class NoveltyDetector:
    """A text's novelty is the share of its words that are unknown, each weighted by how rare it is."""

    # Of the readable words. An unknown word weighs 1, and a word of every text nearly 0.
    weights: dict[str, float]
    # Nearly all training texts are less novel than this, each measured against the others.
    limit: float
    text_rules: Sequence[str] = LOWERCASE_ONLY
    # The weights of the other words, by `lookup_hash` in decimal. None in formats 1 and 2, where all are readable.
    hashed: dict[str, float] | None = None
    # Whether an unknown word that is one mistake from a readable one is misspelt, and not new. Not in formats 1 and 2.
    finds_misspellings: bool = False
    # The mean novelty of training texts, each against the others, and how many were measured. Only `trends` reads it.
    usual: Sequence[float] | None = None

    @classmethod
    def fit(
        cls, texts: Iterable[Text], text_rules: Rules = LOWERCASE_ONLY, finds_misspellings: bool = True
    ) -> "NoveltyDetector":
        # A word in capitals is no new word, even to a model that tells cases apart.
        text_rules = tuple(dict.fromkeys([*LOWERCASE_ONLY, *text_rules]))
        normalize = normalizer(text_rules)
        distinct = list(dict.fromkeys(text_part(text)[:CHARACTERS_READ] for text in texts))
        counts, private_counts = Counter[str](), Counter[str]()
        for text in map(normalize, distinct):
            words: Iterable[str] = words_of(text).keys()
            if private := private_parts(text):
                words = dict.fromkeys(map(_with_number_cut, words)).keys()
                private_counts.update(words_of(" ".join(private)).keys())
            counts.update(words)
        common, scale = counts.most_common(_MAX_WORDS), math.log(len(distinct) + 2)
        public_counts = counts - private_counts

        def detector(left_out: int) -> NoveltyDetector:
            weights = {word: round(1 - math.log(n) / scale, 3) for word, n in common if n - left_out >= _MIN_TEXTS}
            return cls(weights, 0.0, text_rules, finds_misspellings=finds_misspellings)._hashing_rare(public_counts)

        stride = math.ceil(len(distinct) / _TEXTS_FOR_THE_LIMIT)
        sample = [text for text in distinct[::stride] if words_of(normalize(text))]
        own = detector(1).novelty(sample or [""])
        limit = float(np.clip(np.quantile(own, _USUAL_SHARE), *_LIMIT_RANGE))
        return replace(detector(0), limit=limit, usual=[float(own.mean()), len(own)])

    def with_rare_words_hashed(self, text_count: int) -> "NoveltyDetector":
        """One of an earlier format, which was fitted on `text_count` texts, as it is stored today."""
        if self.hashed is not None:
            return self
        shares = self.shares(list(self.weights), text_count)
        return self._hashing_rare({word: round(share * (text_count + 2)) for word, share in shares.items()})

    def joined(self, later: "NoveltyDetector") -> "NoveltyDetector":
        """A detector that also knows the words of one that was fitted on further texts."""
        own = self._known(list(later.weights))
        hashed = (later.hashed or {}) | (self.hashed or {})
        return replace(
            self, weights=later.weights | own | self.weights, hashed=hashed, finds_misspellings=True, usual=None
        )

    def without_own_text(self) -> "NoveltyDetector":
        """The detector as each of its own texts would find it without that text: the rarest words are then unknown."""
        hashed = self.hashed or {}
        rarest = max([*self.weights.values(), *hashed.values()], default=1)
        readable, hashed = ({key: own for key, own in part.items() if own < rarest} for part in (self.weights, hashed))
        return replace(self, weights=readable, hashed=hashed)

    def words(self, texts: Sequence[Text]) -> list[dict[str, None]]:
        """Each text's distinct words."""
        normalize = normalizer(tuple(self.text_rules))
        return [words_of(normalize(text_part(text)[:CHARACTERS_READ])) for text in texts]

    def new_words(self, texts: Sequence[Text]) -> list[list[str]]:
        """Each text's distinct words that it does not know."""
        by_text = self.words(texts)
        known = self._known(list(set[str]().union(*by_text)))
        return [[word for word in words if word not in known] for words in by_text]

    def shares(self, words: Sequence[str], text_count: int) -> dict[str, float]:
        """For those of the words that it knows, the share of the `text_count` training texts that had each."""
        return {word: (text_count + 2) ** -weight for word, weight in self._known(words).items()}

    @cached_property
    def familiar_forms(self) -> frozenset[str]:
        """What an unknown word is compared with, to tell whether it is misspelt."""
        return with_shortened(self.weights if self.finds_misspellings else ())

    def unknown_shares(self, texts: Sequence[Text]) -> UnknownShares:
        """A text without words has nothing familiar in it."""
        shares, normalize = np.zeros((2, len(texts))), normalizer(tuple(self.text_rules))
        by_text = [words_of(normalize(text_part(text)[:CHARACTERS_READ])).keys() or {""} for text in texts]
        distinct = list(set[str]().union(*by_text))
        weights = dict(zip(distinct, self._weights_of(distinct), strict=True))
        unknown = {word for word, weight in weights.items() if weight == 1}
        misspelt = {word for word in unknown if is_misspelling(word, self.familiar_forms)}
        for row, words in enumerate(by_text):
            if own := unknown.intersection(words):
                mistakes, total = len(own & misspelt), sum(map(weights.__getitem__, words))
                # A text on another subject often has one word that looks misspelt.
                shares[:, row] = (len(own) - mistakes) / total, max(mistakes - 1, 0) / total
        return UnknownShares(*shares)

    def novelty(self, texts: Sequence[Text]) -> np.ndarray:
        return self.unknown_shares(texts).novelty

    def doubt_at(self, novelty: np.ndarray) -> np.ndarray:
        """0 up to the limit, and from there rising to nearly 1 for a text in which every word is new."""
        return MOST_DOUBT * np.maximum(novelty - self.limit, 0) / (1 - self.limit)

    def _weights_of(self, words: Iterable[str]) -> list[float]:
        plain, hashed = self.weights, self.hashed
        return [plain[word] if word in plain else hashed.get(_key(word), 1.0) if hashed else 1.0 for word in words]

    def _known(self, words: Sequence[str]) -> dict[str, float]:
        return {word: weight for word, weight in zip(words, self._weights_of(words), strict=True) if weight < 1}

    def _hashing_rare(self, text_counts: Mapping[str, int]) -> "NoveltyDetector":
        readable, hashed = dict[str, float](), dict[str, float]()
        for word, weight in self.weights.items():
            is_common = text_counts.get(word, 0) >= _MIN_TEXTS_TO_BE_READABLE and len(readable) < _MAX_READABLE_WORDS
            if is_common and "#" not in word and not LONG_NUMBER.search(word):
                readable[word] = weight
            else:
                hashed.setdefault(_key(word), weight)
        # In the order of the texts, neighbours would show which words belong together.
        return replace(self, weights=readable, hashed=dict(sorted(hashed.items())))


def _key(word: str) -> str:
    return str(lookup_hash(word if word.isalpha() else _with_number_cut(word)))


def _with_number_cut(word: str) -> str:
    return _LONG_NUMBER.sub(r"\1#", word)


def words_of(text: str) -> dict[str, None]:
    """Each word of a normalized text once, in an order that does not depend on Python's hashing."""
    if text.isascii():
        return dict.fromkeys(text.encode().translate(_ASCII_BREAKS).decode().split())
    words = _WORDS.findall(text)
    for run in _UNSPACED_RUNS.findall(text):
        words += map(add, run, run[1:])
    return dict.fromkeys(words)
