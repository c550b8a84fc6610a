"""Sees a store of token ids as words, whichever tokenizer made it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from textclf.text import rules
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer
from textclf.text.vocabulary import CONTINUATION

# SentencePiece and byte-level tokenizers mark the start of a word, where WordPiece marks its other pieces.
_WORD_MARKS = "▁Ġ"
_SPACED = re.compile(rules.SPACED_LETTER)


@dataclass(frozen=True)
class Words:
    """Runs of tokens that cover a store. In Chinese a word is one token, until phrases have been joined."""

    # The position in the store's ids of each word's first token, and then the number of tokens.
    bounds: np.ndarray
    # For each word, its place in `spellings`, and the sequence that it is in.
    numbers: np.ndarray
    sequences: np.ndarray
    # In lower case. A special token is spelled "".
    spellings: list[str]

    @cached_property
    def has_letters(self) -> np.ndarray:
        """For each spelling, whether it is more than punctuation."""
        return np.array([any(map(str.isalnum, spelling)) for spelling in self.spellings], dtype=bool)

    @property
    def unspaced(self) -> np.ndarray:
        """For each spelling, whether it is of a script that does not show where words end."""
        return self.has_letters & np.array([not _SPACED.match(spelling) for spelling in self.spellings], dtype=bool)

    def among(self, spellings: Iterable[str]) -> np.ndarray:
        """For each of this corpus's spellings, whether it is one of those given."""
        wanted = set(spellings)
        return np.array([spelling in wanted for spelling in self.spellings], dtype=bool)

    def span(self, first_token: int, end_token: int) -> range:
        """The words of one sequence."""
        return range(*np.searchsorted(self.bounds, (first_token, end_token)))

    def joined(self, starts: np.ndarray) -> "Words":
        """These words, with each one that is not in `starts` joined to the one before it."""
        numbers = {spelling: number for number, spelling in enumerate(self.spellings)}
        new, bounds = self.numbers[starts], np.append(starts, len(self.numbers))
        for index in np.flatnonzero(np.diff(bounds) > 1):
            parts = self.numbers[bounds[index] : bounds[index + 1]]
            new[index] = numbers.setdefault(phrase([self.spellings[part] for part in parts]), len(numbers))
        return Words(self.bounds[bounds], new, self.sequences[starts], list(numbers))


def split_words(tokenizer: Tokenizer, store: TokenStore) -> Words:
    present, places = np.unique(store.ids, return_inverse=True)
    special = tokenizer.special_ids
    tokens = ["" if index in special else tokenizer.token(index) for index in present.tolist()]
    if tokenizer.marks_continuations:
        starts = np.array([not token.startswith(CONTINUATION) for token in tokens])[places]
    else:
        goes_on = np.array([bool(_SPACED.match(token)) and token[0] not in _WORD_MARKS for token in tokens])
        open_ended = np.array([token in tuple(_WORD_MARKS) or bool(_SPACED.match(token[-1:])) for token in tokens])
        starts = ~(goes_on[places] & np.roll(open_ended[places], 1))
    starts[store.offsets[:-1]] = True
    starts |= np.roll(np.isin(store.ids, list(special)), 1)
    bounds = np.append(np.flatnonzero(starts), len(starts))
    numbers: dict[str, int] = {}
    by_ids: dict[tuple[int, ...], int] = {}
    ids, found = store.ids.tolist(), []
    for start, end in pairwise(bounds.tolist()):
        word = tuple(ids[start:end])
        if word not in by_ids:
            spelling = "" if word[0] in special else tokenizer.spell(word).lower()
            by_ids[word] = numbers.setdefault(spelling, len(numbers))
        found.append(by_ids[word])
    sequences = np.searchsorted(store.offsets, bounds[:-1], side="right") - 1
    return Words(bounds, np.array(found, dtype=np.int64), sequences, list(numbers))


def as_words(tokenizer: Tokenizer, texts: Sequence[str]) -> list[tuple[str, ...]]:
    """The spellings of each text's words, as they would be found in a corpus. Empty if a token is unknown."""
    if not texts:
        return []
    store = tokenizer.encode(texts)
    words = split_words(tokenizer, store)
    found = []
    for first in range(len(texts)) if store.row_starts is None else store.row_starts[:-1]:
        start, end = store.offsets[first : first + 2]
        spellings = (words.spellings[words.numbers[index]] for index in words.span(start, end))
        found.append(() if tokenizer.unknown_id in store.ids[start:end] else tuple(filter(None, spellings)))
    return found


def phrase(spellings: Sequence[str]) -> str:
    """The words written out, with spaces where their script has them."""
    text = "".join(spellings[:1])
    for word in spellings[1:]:
        text += " " * bool(_SPACED.match(text[-1:]) and _SPACED.match(word)) + word
    return text
