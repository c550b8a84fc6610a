"""Turns texts into counts of hashed word and character n-grams."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from textclf.findings import Finding
from textclf.readers import Text, text_part
from textclf.text import rules
from textclf.text.normalizer import PLAIN, Rules, normalizer
from textclf.text.probes import as_probes, require_form
from textclf.text.truncation import Truncation

# A key's top two bits say what it stands for. Each kind is normalized by itself.
KIND_SHIFT = 30
WORDS, CHARACTERS, PAIR, CONTEXT = range(4)
# Saved models depend on these numbers: they decide which key an n-gram gets.
BASE = 0x9E3779B97F4A7C15
MIXER = 0xBF58476D1CE4E5B9
_CONTEXT_WORDS = 4
_CHARACTERS_PER_CHUNK = 100_000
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
        lengths = self.offsets[rows + 1] - self.offsets[rows]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        cells = np.repeat(self.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return NgramStore(self.keys[cells], self.counts[cells], offsets)

    def blocks(self, rows: np.ndarray) -> Iterator[tuple[slice, "NgramStore"]]:
        """The subset of these rows, a bounded number of n-grams at a time, each with its place in `rows`."""
        numbers = np.cumsum(self.offsets[rows + 1] - self.offsets[rows]) // _BLOCK_CELLS
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(rows)]):
            yield slice(start, stop), self.subset(rows[start:stop])


@dataclass(frozen=True)
class NgramHasher:
    """What a `Tokenizer` is to a network. It learns nothing, so it is only its settings."""

    longest_words: int
    character_lengths: tuple[int, ...]
    truncation: Truncation
    paired: bool = False
    text_rules: Rules = PLAIN

    @classmethod
    def from_definition(cls, definition: str, truncation: Truncation, paired: bool) -> "NgramHasher":
        stored = json.loads(definition)
        return cls(stored["words"], tuple(stored["characters"]), truncation, paired, tuple(stored.get("rules", PLAIN)))

    @property
    def definition(self) -> str:
        return json.dumps({"words": self.longest_words, "characters": self.character_lengths, "rules": self.text_rules})

    def encode(self, texts: Sequence[Text]) -> NgramStore:
        require_form(texts, self.paired)
        # These grow in place, where joining a list of arrays would need the memory twice.
        keys, counts, lengths, truncated_rows = bytearray(), bytearray(), [np.zeros(1, int)], 0
        for chunk in self._chunks(texts):
            cleaned, words, cuts = zip(*(self._read(text_part(text)) for text in chunk), strict=True)
            truncated_rows += sum(cuts)
            parts = [self._word_cells(words, WORDS), self._character_cells(cleaned)]
            if self.paired:
                pairs = [self._read(text[1])[1] for text in chunk]
                parts += [self._word_cells(pairs, PAIR), self._word_cells(list(map(_context, words, pairs)), CONTEXT)]
            cells, cell_counts = np.unique(np.concatenate(parts), return_counts=True)
            keys += cells.astype(np.uint32).data
            counts += np.minimum(cell_counts, 2**16 - 1).astype(np.uint16).data
            lengths.append(np.bincount((cells >> 32).astype(np.int64), minlength=len(chunk)))
        return NgramStore(
            np.frombuffer(keys, np.uint32),
            np.frombuffer(counts, np.uint16),
            np.cumsum(np.concatenate(lengths)),
            truncated_rows,
        )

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
        words = rules.UNIT.findall(text)
        if len(words) <= self.truncation.max_length:
            return text, words, shortened
        windows, cut = self.truncation.tokens(rules.UNIT_WITH_SPACE.findall(text), self.truncation.max_length)
        text = " ".join("".join(window).strip() for window in windows)
        return text, rules.UNIT.findall(text), shortened or cut

    def _word_cells(self, texts: Sequence[list[str]], kind: int) -> np.ndarray:
        spans = _Spans([" ".join(words) for words in texts])
        spaces = np.flatnonzero(spans.is_space)
        ranges = [(spaces[:-length], spaces[length:]) for length in range(1, self.longest_words + 1)]
        return spans.cells(ranges, kind)

    def _character_cells(self, texts: Sequence[str]) -> np.ndarray:
        """An n-gram may have a space at each end, but none within."""
        spans, ranges = _Spans(texts), []
        spaces_up_to = np.cumsum(spans.is_space)
        for length in self.character_lengths:
            firsts = np.arange(len(spaces_up_to) - length + 1)
            firsts = firsts[spaces_up_to[firsts + max(0, length - 2)] == spaces_up_to[firsts]]
            ranges.append((firsts, firsts + length - 1))
        return spans.cells(ranges, CHARACTERS)


class _Spans:
    """Hashes any number of substrings at once, from running sums of a polynomial modulo 2**64."""

    def __init__(self, texts: Sequence[str]) -> None:
        padded = [f" {text} " if text else " " for text in texts]
        points = np.frombuffer("".join(padded).encode("utf-32-le"), np.uint32)
        self.is_space = points == _SPACE
        self._rows = np.repeat(np.arange(len(texts), dtype=np.uint64), [len(text) for text in padded])
        self._sums = np.zeros(len(points) + 1, np.uint64)
        np.cumsum(points * np.full(len(points), BASE, np.uint64).cumprod(), out=self._sums[1:])
        self._inverses = np.full(len(points), pow(BASE, -1, 2**64), np.uint64).cumprod()

    def cells(self, ranges: list[tuple[np.ndarray, np.ndarray]], kind: int) -> np.ndarray:
        """For each substring that lies within one text, given by its first and last character: its row and key."""
        if not ranges:
            return np.zeros(0, np.uint64)
        firsts, lasts = (np.concatenate(side) for side in zip(*ranges, strict=True))
        within = self._rows[firsts] == self._rows[lasts]
        firsts, lasts = firsts[within], lasts[within]
        hashes = (self._sums[lasts + 1] - self._sums[firsts]) * self._inverses[firsts]
        hashes = (hashes ^ (hashes >> 31)) * np.uint64(MIXER)
        return (self._rows[firsts] << 32) | np.uint64(kind << KIND_SHIFT) | (hashes >> (64 - KIND_SHIFT))


def _context(words: list[str], pair: list[str]) -> list[str]:
    """The words near those that the pair has too, which is where a text speaks of an aspect."""
    shared, near = set(pair), range(-_CONTEXT_WORDS, _CONTEXT_WORDS + 1)
    places = {place + step for place, word in enumerate(words) if word in shared for step in near}
    return [word for place, word in enumerate(words) if place in places]
