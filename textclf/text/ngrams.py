"""Turns texts into counts of hashed word and character n-grams."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from textclf.findings import Finding
from textclf.readers import Text, text_part
from textclf.text import rules
from textclf.text.normalizer import LOWERCASE_ONLY, Rules, normalizer
from textclf.text.probes import as_probes, require_form
from textclf.text.truncation import Truncation

# A key's top two bits say what it stands for. Each kind is normalized by itself.
KIND_SHIFT = 30
WORDS, CHARACTERS, PAIR, CONTEXT = range(4)
# Saved models depend on these numbers: they decide which key an n-gram gets.
BASE = 0x9E3779B97F4A7C15
MIXER = 0xBF58476D1CE4E5B9
_CONTEXT_WORDS = 4
# Few enough that a chunk's arrays stay in a core's cache.
_CHARACTERS_PER_CHUNK = 16_000
_BLOCK_CELLS = 2**19
_SPACE = ord(" ")


@dataclass(frozen=True)
class NgramStore:
    """Each text's distinct keys in rising order, end to end, with how often each occurs."""

    keys: np.ndarray
    counts: np.ndarray
    offsets: np.ndarray
    truncated_rows: int = 0

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def subset(self, rows: np.ndarray) -> "NgramStore":
        if len(rows) and (np.diff(rows) == 1).all():
            offsets = self.offsets[rows[0] : rows[-1] + 2]
            span = slice(offsets[0], offsets[-1])
            return NgramStore(self.keys[span], self.counts[span], offsets - offsets[0])
        lengths = self.offsets[rows + 1] - self.offsets[rows]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        cells = np.repeat(self.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return NgramStore(self.keys[cells], self.counts[cells], offsets)

    def blocks(self, rows: np.ndarray, cells: int = _BLOCK_CELLS) -> Iterator[tuple[slice, "NgramStore"]]:
        """The subset of these rows, a bounded number of n-grams at a time, each with its place in `rows`."""
        numbers = np.cumsum(self.offsets[rows + 1] - self.offsets[rows]) // cells
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(rows)]):
            yield slice(start, stop), self.subset(rows[start:stop])


@dataclass(frozen=True)
class NgramHasher:
    """What a `Tokenizer` is to a network. It learns nothing, so it is only its settings."""

    longest_words: int
    character_lengths: tuple[int, ...]
    truncation: Truncation
    paired: bool = False
    text_rules: Rules = LOWERCASE_ONLY

    @classmethod
    def from_definition(cls, definition: str, truncation: Truncation, paired: bool) -> "NgramHasher":
        stored = json.loads(definition)
        text_rules = tuple(stored.get("rules", LOWERCASE_ONLY))
        return cls(stored["words"], tuple(stored["characters"]), truncation, paired, text_rules)

    @property
    def definition(self) -> str:
        return json.dumps({"words": self.longest_words, "characters": self.character_lengths, "rules": self.text_rules})

    def encode(self, texts: Sequence[Text]) -> NgramStore:
        require_form(texts, self.paired)
        # These grow in place, where joining a list of arrays would need the memory twice.
        keys, counts, offsets, truncated_rows = bytearray(), bytearray(), [np.zeros(1, int)], 0
        for chunk in self._chunks(texts):
            cleaned, words, cuts = zip(*(self._read(text_part(text)) for text in chunk), strict=True)
            truncated_rows += sum(cuts)
            parts = self._word_cells(words, WORDS) + self._character_cells(cleaned)
            if self.paired:
                pairs = [self._read(text[1])[1] for text in chunk]
                parts += self._word_cells(pairs, PAIR) + self._word_cells(list(map(_context, words, pairs)), CONTEXT)
            cells = np.sort(np.concatenate(parts))
            bounds = np.flatnonzero(np.concatenate([[True], cells[1:] != cells[:-1], [len(cells) > 0]]))
            cells = cells.take(bounds[:-1])
            keys += cells.astype(np.uint32).data
            counts += np.minimum(bounds[1:] - bounds[:-1], 2**16 - 1).astype(np.uint16).data
            ends = cells.searchsorted(np.arange(1, len(chunk) + 1, dtype=np.uint64) << 32)
            offsets.append(offsets[-1][-1] + ends)
        all_keys, all_counts = np.frombuffer(keys, np.uint32), np.frombuffer(counts, np.uint16)
        return NgramStore(all_keys, all_counts, np.concatenate(offsets), truncated_rows)

    def truncation_findings(self, truncated_rows: int, rows: int) -> list[Finding]:
        return self.truncation.findings(truncated_rows, rows)

    def probe_texts(self) -> list[Text]:
        return as_probes(["It is not what I want, and the price is too high", "我的这个不是很好"], self.paired)

    def _chunks(self, texts: Sequence[Text]) -> Iterator[Sequence[Text]]:
        start = size = 0
        for end, text in enumerate(texts, 1):
            size += len(text_part(text)) + 2
            if size > _CHARACTERS_PER_CHUNK or end == len(texts):
                yield texts[start:end]
                start, size = end, 0

    def _read(self, text: str) -> tuple[str, list[str], bool]:
        """The part of the text that is used, its words, and whether anything was left out."""
        text, shortened = self.truncation.characters(text)
        text = " ".join(normalizer(self.text_rules)(text).split())
        words = (rules.ASCII_UNIT if text.isascii() else rules.UNIT).findall(text)
        if len(words) <= self.truncation.max_length:
            return text, words, shortened
        windows, cut = self.truncation.tokens(rules.UNIT_WITH_SPACE.findall(text), self.truncation.max_length)
        text = " ".join("".join(window).strip() for window in windows)
        return text, rules.UNIT.findall(text), shortened or cut

    def _word_cells(self, texts: Sequence[list[str]], kind: int) -> list[np.ndarray]:
        spans = _Spans([" ".join(words) for words in texts], kind)
        spaces = np.flatnonzero(spans.is_space)
        return [spans.cells(spaces[:-length], spaces[length:]) for length in range(1, self.longest_words + 1)]

    def _character_cells(self, texts: Sequence[str]) -> list[np.ndarray]:
        """An n-gram may have a space at each end, but none within."""
        spans, found = _Spans(texts, CHARACTERS), []
        spaces_up_to = np.cumsum(spans.is_space, dtype=np.int32)
        for length in self.character_lengths:
            count, inner = max(0, len(spaces_up_to) - length + 1), max(0, length - 2)
            is_unbroken = spaces_up_to[inner : inner + count] == spaces_up_to[:count]
            found.append(spans.cells(slice(count), slice(length - 1, length - 1 + count), is_unbroken))
        return found


class _Spans:
    """Hashes any number of substrings at once, from running sums of a polynomial modulo 2**64."""

    def __init__(self, texts: Sequence[str], kind: int) -> None:
        padded = [f" {text} " if text else " " for text in texts]
        points = np.frombuffer("".join(padded).encode("utf-32-le"), np.uint32)
        self.is_space = points == _SPACE
        rows = np.arange(len(texts), dtype=np.uint64) << 32 | kind << KIND_SHIFT
        self._rows = rows.repeat(list(map(len, padded)))
        powers, self._inverses = _powers(max(len(points), _CHARACTERS_PER_CHUNK * 2).bit_length())
        terms = points * powers[: len(points)]
        self._through = terms.cumsum()
        self._before = self._through - terms

    def cells(
        self, firsts: np.ndarray | slice, lasts: np.ndarray | slice, wanted: np.ndarray | bool = True
    ) -> np.ndarray:
        """For each wanted substring within one text, given by its first and last character: its row, kind and key."""
        rows, hashes = self._rows[firsts], self._through[lasts] - self._before[firsts]
        hashes *= self._inverses[firsts]
        hashes ^= hashes >> 31
        hashes *= np.uint64(MIXER)
        hashes >>= 64 - KIND_SHIFT
        hashes |= rows
        return hashes.compress((rows == self._rows[lasts]) & wanted)


@lru_cache(maxsize=2)
def _powers(bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `2**bits` powers of the base, and their inverses."""
    return np.full(2**bits, BASE, np.uint64).cumprod(), np.full(2**bits, pow(BASE, -1, 2**64), np.uint64).cumprod()


def _context(words: list[str], pair: list[str]) -> list[str]:
    """The words near those that the pair has too, which is where a text speaks of an aspect."""
    shared, near = set(pair), range(-_CONTEXT_WORDS, _CONTEXT_WORDS + 1)
    places = {place + step for place, word in enumerate(words) if word in shared for step in near}
    return [word for place, word in enumerate(words) if place in places]
