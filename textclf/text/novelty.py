"""Measures how much of a text is made of words that the training texts lack."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from textclf.readers import Text, text_part
from textclf.text import rules
from textclf.text.normalizer import PLAIN, Rules, normalizer

CHARACTERS_READ = 400
# A word of a spaced script, or an emoji.
WORD_PATTERN = f"{rules.SPACED_LETTER}+|[\u2600-\u27bf\U0001f000-\U0001faff]"
_WORDS = re.compile(WORD_PATTERN)
# In ASCII, splitting at these gives the same words far sooner.
_ASCII_BREAKS = bytes(point if _WORDS.match(chr(point)) else ord(" ") for point in range(256))
# Single Chinese or Thai characters are nearly all familiar, so there each two neighbours count as a word.
_NEIGHBOURS = re.compile(f"(?=((?:(?!{rules.SPACED_LETTER})[^\\W_]){{2}}))")
# A word of one text only may be a name or a number, which a model folder should not give away.
_MIN_TEXTS = 2
_MAX_WORDS = 200_000
_TEXTS_FOR_THE_LIMIT = 5000
_USUAL_SHARE = 0.98
_LIMIT_RANGE = (0.25, 0.9)
# Some of the model's own scores always remain, so that its ranking of the labels does.
MOST_DOUBT = 0.98


@dataclass(frozen=True)
class NoveltyDetector:
    """A text's novelty is the share of its words that are unknown, each weighted by how rare it is."""

    # An unknown word weighs 1, and a word of every text nearly 0.
    weights: dict[str, float]
    # Nearly all training texts are less novel than this, each measured against the others.
    limit: float
    text_rules: Sequence[str] = PLAIN

    @classmethod
    def fit(cls, texts: Iterable[Text], text_rules: Rules = PLAIN) -> "NoveltyDetector":
        # A word in capitals is no new word, even to a model that tells cases apart.
        text_rules = tuple(dict.fromkeys([*PLAIN, *text_rules]))
        normalize = normalizer(text_rules)
        distinct = list(dict.fromkeys(text_part(text)[:CHARACTERS_READ] for text in texts))
        counts = Counter(word for text in distinct for word in words_of(normalize(text))).most_common(_MAX_WORDS)

        def weights(left_out: int) -> dict[str, float]:
            scale = math.log(len(distinct) + 2)
            return {word: round(1 - math.log(n) / scale, 3) for word, n in counts if n - left_out >= _MIN_TEXTS}

        sample = [
            text for text in distinct[:: math.ceil(len(distinct) / _TEXTS_FOR_THE_LIMIT)] if words_of(normalize(text))
        ]
        usual = np.quantile(cls(weights(1), 0.0, text_rules).novelty(sample or [""]), _USUAL_SHARE)
        return cls(weights(0), float(np.clip(usual, *_LIMIT_RANGE)), text_rules)

    def joined(self, later: "NoveltyDetector") -> "NoveltyDetector":
        """A detector that also knows the words of one that was fitted on further texts."""
        return replace(self, weights=later.weights | self.weights)

    def shares(self, text_count: int) -> dict[str, float]:
        """The share of the `text_count` training texts that had each word."""
        return {word: (text_count + 2) ** -weight for word, weight in self.weights.items()}

    def novelty(self, texts: Sequence[Text]) -> np.ndarray:
        """From 0 to 1. A text without words has nothing familiar in it."""
        found, weight, normalize = np.ones(len(texts)), self.weights.get, normalizer(tuple(self.text_rules))
        for index, text in enumerate(texts):
            if weights := list(map(weight, words_of(normalize(text_part(text)[:CHARACTERS_READ])), repeat(1))):
                found[index] = weights.count(1) / sum(weights)
        return found

    def doubt(self, texts: Sequence[Text]) -> np.ndarray:
        return self.doubt_at(self.novelty(texts))

    def doubt_at(self, novelty: np.ndarray) -> np.ndarray:
        """0 up to the limit, and from there rising to nearly 1 for a text in which every word is new."""
        return MOST_DOUBT * np.maximum(novelty - self.limit, 0) / (1 - self.limit)


def words_of(text: str) -> dict[str, None]:
    """Each word of a normalized text once, in an order that does not depend on Python's hashing."""
    if text.isascii():
        return dict.fromkeys(text.encode().translate(_ASCII_BREAKS).decode().split())
    return dict.fromkeys(_WORDS.findall(text) + _NEIGHBOURS.findall(text))
