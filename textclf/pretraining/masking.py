"""Hides parts of each sequence, and says what the network must recover."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from textclf.pretraining.sentiment import Lexicon
from textclf.pretraining.words import Words
from textclf.text.token_store import TokenStore

MASKED_SHARE = 0.15
# Of the chosen units, as in BERT: the rest stay as they are.
_HIDDEN, _SWAPPED = 0.8, 0.1
_MAX_PAIRS = 2
_PAIR_CHANCE = 0.5
NO_TARGET = -1

Span = tuple[int, int]


@dataclass(frozen=True)
class Masker:
    """A row's masks are a pure function of the seed, the step and the row, so a split or resumed batch repeats.

    Each time, a sequence is masked at one of `levels`, drawn at random; None is the level of single tokens. With a
    lexicon, pairs and sentiment words of the last level are masked first.
    """

    store: TokenStore
    levels: Sequence[Words | None]
    lexicon: Lexicon | None
    special_ids: Sequence[int]
    mask_id: int
    seed: int
    # The ids that can be asked for, and those that occur in an aspect-sentiment pair. A target is a place in one.
    # Both are the whole corpus's, also where the store is only a part of it.
    vocabulary: np.ndarray
    pair_vocabulary: np.ndarray

    @cached_property
    def maskable(self) -> np.ndarray:
        return ~np.isin(self.store.ids, self.special_ids)

    def inputs(self, rows: np.ndarray, step: int, numbers: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """The network's inputs, with a target for each position of `token_targets`, `polarities` and `pair_targets`.

        `numbers` are those that the rows have in the corpus, if the store is only a part of it.
        """
        inputs = self.store.padded(rows)
        names = ("token_targets", "polarities", "pair_targets")
        targets = {name: np.full_like(inputs["token_ids"], NO_TARGET) for name in names}
        for index, row in enumerate(rows.tolist()):
            random = np.random.default_rng([self.seed, step, row if numbers is None else int(numbers[index])])
            self._mask(row, random, inputs["token_ids"][index], *(targets[name][index] for name in names))
        return inputs | targets

    def _mask(
        self,
        row: int,
        random: np.random.Generator,
        ids: np.ndarray,
        tokens: np.ndarray,
        polarities: np.ndarray,
        pairs: np.ndarray,
    ) -> None:
        first, end = self.store.offsets[row : row + 2].tolist()
        original, free = ids.copy(), self.maskable[first:end].copy()
        left = budget = max(1, int(MASKED_SHARE * free.sum() + random.random()))

        def hide(start: int, stop: int) -> slice:
            at, draw = slice(start - first, stop - first), random.random()
            free[at] = False
            if draw < _HIDDEN + _SWAPPED:
                ids[at] = self.mask_id if draw < _HIDDEN else random.choice(self.vocabulary, stop - start)
            return at

        def ask(start: int, stop: int, polarity: int) -> slice:
            at = hide(start, stop)
            tokens[at] = np.searchsorted(self.vocabulary, original[at])
            polarities[at] = polarity > 0 if polarity else NO_TARGET
            return at

        sentiment, pair_count = self._sentiment_words(first, end, random), 0
        for span, polarity, aspect in sentiment:
            if aspect and pair_count < _MAX_PAIRS and free[aspect[0] - first] and random.random() < _PAIR_CHANCE:
                pair_count += 1
                left -= span[1] - span[0]
                for at in (ask(*span, polarity), hide(*aspect)):
                    known = np.isin(original[at], self.pair_vocabulary)
                    pairs[at] = np.where(known, np.searchsorted(self.pair_vocabulary, original[at]), NO_TARGET)
        others = ((span, 0) for span in self._units(first, end, random))
        for (start, stop), polarity in (*((span, polarity) for span, polarity, _ in sentiment), *others):
            if left <= 0:
                break
            # The first unit may be larger than the budget, or a short text would never lose a whole phrase.
            if free[start - first : stop - first].all() and (stop - start <= left or left == budget):
                left -= stop - start
                ask(start, stop, polarity)

    def _units(self, first: int, end: int, random: np.random.Generator) -> Iterable[Span]:
        words = self.levels[int(random.integers(len(self.levels)))]
        if words is None:
            bounds = np.arange(first, end + 1)
        else:
            span = words.span(first, end)
            bounds = words.bounds[span.start : span.stop + 1]
        order = random.permutation(len(bounds) - 1)
        return zip(bounds[order].tolist(), bounds[order + 1].tolist(), strict=True)

    def _sentiment_words(
        self, first: int, end: int, random: np.random.Generator
    ) -> list[tuple[Span, int, Span | None]]:
        """In random order: each one's tokens, its polarity, and its aspect's tokens."""
        words, lexicon = self.levels[-1], self.lexicon
        if lexicon is None or words is None:
            return []
        positions = np.array(words.span(first, end))
        found = []
        for position in random.permutation(positions[lexicon.polarities[words.numbers[positions]] != 0]):
            aspect = lexicon.aspects[position]
            own, other = ((int(words.bounds[at]), int(words.bounds[at + 1])) for at in (position, aspect))
            found.append((own, int(lexicon.polarities[words.numbers[position]]), other if aspect >= 0 else None))
        return found
