"""Finds again, in each batch of a streamed corpus, what was mined from its sample."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from textclf.pretraining.masking import Masker
from textclf.pretraining.phrases import join_phrases
from textclf.pretraining.sentiment import Lexicon, nearest_content
from textclf.pretraining.words import Words, split_words
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class MinedKnowledge:
    """The sample's phrases and sentiment words, kept by spelling because each batch numbers its words afresh."""

    sample: Masker
    tokenizer: Tokenizer
    phrases_by_first_word: dict[str, list[tuple[str, ...]]]
    polarities: dict[str, int]
    # Each sentiment word with an aspect of it.
    pairs: set[tuple[str, str]]

    @classmethod
    def of(cls, sample: Masker, tokenizer: Tokenizer, listed: Iterable[tuple[str, ...]]) -> "MinedKnowledge":
        phrases, polarities, pairs = defaultdict(list), {}, set()
        words, units = [None, *sample.levels][-2:]
        if words is not None and units is not None:
            starts = np.searchsorted(words.bounds, units.bounds)
            joined = np.flatnonzero(np.diff(starts) > 1)
            firsts = joined[np.unique(units.numbers[joined], return_index=True)[1]]
            found = (tuple(words.spellings[n] for n in words.numbers[starts[i] : starts[i + 1]]) for i in firsts)
            for entry in sorted({*found, *(entry for entry in listed if len(entry) > 1)}):
                phrases[entry[0]].append(entry)
        if (lexicon := sample.lexicon) and units is not None:
            polarities = {units.spellings[n]: int(lexicon.polarities[n]) for n in np.flatnonzero(lexicon.polarities)}
            pairs = set(_pairs(units, lexicon.aspects).values())
        return cls(sample, tokenizer, dict(phrases), polarities, pairs)

    def masker(self, store: TokenStore) -> Masker:
        masker = replace(self.sample, store=store, vocabularies=(self.sample.vocabulary, self.sample.pair_vocabulary))
        if masker.levels[-1] is None:
            return masker
        words = split_words(self.tokenizer, store)
        possible = [entry for word in words.spellings for entry in self.phrases_by_first_word.get(word, ())]
        units = join_phrases(words, None, possible)
        return replace(
            masker, levels=[*masker.levels[:-2], words, units], lexicon=masker.lexicon and self._lexicon(units)
        )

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
