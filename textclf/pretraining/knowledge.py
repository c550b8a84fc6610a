"""Finds again, in each batch of a streamed corpus, what was mined from its sample."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from textclf.pretraining.masking import Masker
from textclf.pretraining.phrases import join_phrases
from textclf.pretraining.sentiment import Lexicon, nearest_content
from textclf.pretraining.words import Words, split_words
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer


class MinedKnowledge:
    """The sample's phrases and sentiment words, kept by spelling because each batch numbers its words afresh."""

    def __init__(self, sample: Masker, tokenizer: Tokenizer, listed: Iterable[tuple[str, ...]]) -> None:
        self.sample, self.tokenizer = sample, tokenizer
        self.phrases_by_first_word: dict[str, list[tuple[str, ...]]] = {}
        self.polarities: dict[str, int] = {}
        # Each sentiment word with an aspect of it.
        self.pairs: set[tuple[str, str]] = set()
        words, units = [None, *sample.levels][-2:]
        if words is None or units is None:
            return
        starts = np.searchsorted(words.bounds, units.bounds)
        joined = np.flatnonzero(np.diff(starts) > 1)
        firsts = joined[np.unique(units.numbers[joined], return_index=True)[1]]
        found = (tuple(words.spellings[n] for n in words.numbers[starts[i] : starts[i + 1]]) for i in firsts)
        for entry in sorted({*found, *(entry for entry in listed if len(entry) > 1)}):
            self.phrases_by_first_word.setdefault(entry[0], []).append(entry)
        if lexicon := sample.lexicon:
            sides = lexicon.polarities
            self.polarities = {units.spellings[n]: int(sides[n]) for n in np.flatnonzero(sides)}
            self.pairs = set(_pairs(units, lexicon.aspects).values())

    def masker(self, store: TokenStore) -> Masker:
        masker = replace(self.sample, store=store)
        if masker.levels[-1] is None:
            return masker
        words = split_words(self.tokenizer, store)
        possible = [entry for word in words.spellings for entry in self.phrases_by_first_word.get(word, ())]
        units = join_phrases(words, None, possible)
        lexicon = self._lexicon(units) if masker.lexicon else None
        return replace(masker, levels=[*masker.levels[:-2], words, units], lexicon=lexicon)

    def _lexicon(self, units: Words) -> Lexicon:
        polarities = np.array([self.polarities.get(spelling, 0) for spelling in units.spellings], np.int8)
        aspects = nearest_content(units, polarities != 0, units.among(aspect for _, aspect in self.pairs))
        aspects[[position for position, pair in _pairs(units, aspects).items() if pair not in self.pairs]] = -1
        return Lexicon(polarities, np.zeros(len(polarities)), np.zeros(len(polarities), bool), aspects)


def _pairs(units: Words, aspects: np.ndarray) -> dict[int, tuple[str, str]]:
    spellings, numbers = units.spellings, units.numbers
    return {
        at: (spellings[numbers[at]], spellings[numbers[aspects[at]]]) for at in np.flatnonzero(aspects >= 0).tolist()
    }
