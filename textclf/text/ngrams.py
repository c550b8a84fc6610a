"""Turns texts into counts of hashed word and character n-grams."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, cast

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
CONTEXT_WORDS = 4
# Few enough that a chunk's arrays stay in the cache, and enough that threads seldom wait for Python's lock.
_CHARACTERS_PER_CHUNK = 48_000
_BLOCK_CELLS = 2**19
# For so few texts, matching a pattern is quicker than array operations are.
_FEW_TEXTS = 8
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
            parts, cut_count = self._cells(chunk)
            truncated_rows += cut_count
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
        for end, length in enumerate(map(len, map(text_part, texts) if self.paired else texts), 1):
            size += length + 2
            if size > _CHARACTERS_PER_CHUNK or end == len(texts):
                yield texts[start:end]
                start, size = end, 0

    def _cells(self, chunk: Sequence[Text]) -> tuple[list[np.ndarray], int]:
        """A cell for each n-gram of these texts, and how many of them were cut."""
        if not self.paired and len(chunk) > _FEW_TEXTS and max(map(len, chunk)) <= self.truncation.max_length:
            letters = _Points.of([self._cleaned(text)[0] for text in cast(Sequence[str], chunk)])
            if (spaced := letters.with_units_apart(self.truncation.max_length)) is not None:
                return self._word_cells(spaced, WORDS) + self._character_cells(letters), 0
        cleaned, words, cuts = zip(*(self._read(text_part(text)) for text in chunk), strict=True)
        parts = self._word_cells(_Points.of_words(words), WORDS) + self._character_cells(_Points.of(cleaned))
        if self.paired:
            pairs = [self._read(text[1])[1] for text in chunk]
            parts += self._word_cells(_Points.of_words(pairs), PAIR)
            parts += self._word_cells(_Points.of_words(map(_context, words, pairs)), CONTEXT)
        return parts, sum(cuts)

    def _cleaned(self, text: str) -> tuple[str, bool]:
        text, shortened = self.truncation.characters(text)
        text = normalizer(self.text_rules)(text)
        # The only white space that is printable is the space itself.
        return text.strip() if text.isprintable() and "  " not in text else " ".join(text.split()), shortened

    def _read(self, text: str) -> tuple[str, list[str], bool]:
        """The part of the text that is used, its words, and whether anything was left out."""
        text, shortened = self._cleaned(text)
        words = (rules.ASCII_UNIT if text.isascii() else rules.UNIT).findall(text)
        if len(words) <= self.truncation.max_length:
            return text, words, shortened
        windows, cut = self.truncation.tokens(rules.UNIT_WITH_SPACE.findall(text), self.truncation.max_length)
        text = " ".join("".join(window).strip() for window in windows)
        return text, rules.UNIT.findall(text), shortened or cut

    def _word_cells(self, words: "_Points", kind: int) -> list[np.ndarray]:
        spans = _Spans(words, kind)
        spaces = np.flatnonzero(spans.is_space)
        return [spans.cells(spaces[:-length], spaces[length:]) for length in range(1, self.longest_words + 1)]

    def _character_cells(self, texts: "_Points") -> list[np.ndarray]:
        """An n-gram may have a space at each end, but none within."""
        spans, found = _Spans(texts, CHARACTERS), []
        spaces_up_to = np.cumsum(spans.is_space, dtype=np.int32)
        for length in self.character_lengths:
            count, inner = max(0, len(spaces_up_to) - length + 1), max(0, length - 2)
            is_unbroken = spaces_up_to[inner : inner + count] == spaces_up_to[:count]
            found.append(spans.cells(slice(count), slice(length - 1, length - 1 + count), is_unbroken))
        return found


class _Points(NamedTuple):
    """The code points of some texts end to end, each text between two spaces. An empty text is one space."""

    points: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, texts: Iterable[str]) -> "_Points":
        padded = [f" {text} " if text else " " for text in texts]
        return cls(np.frombuffer("".join(padded).encode("utf-32-le"), np.uint32), np.array(list(map(len, padded))))

    @classmethod
    def of_words(cls, texts: Iterable[list[str]]) -> "_Points":
        return cls.of(map(" ".join, texts))

    def with_units_apart(self, most_units: int) -> "_Points | None":
        """As `of_words` of the matches of `rules.UNIT`, in a few array operations.

        None for the texts that need the pattern itself: those with marks, with too long a word, or with too many units.
        """
        kinds = rules.character_kinds().take(self.points)
        is_letter, is_kept = kinds == rules.LETTER, kinds != rules.SPACE
        gaps = np.diff(np.flatnonzero(~is_letter))
        if (kinds == rules.MARK).any() or gaps.max(initial=0) > rules.LONGEST_WORD + 1:
            return None
        # A space goes before each unit, and where each text ends.
        gets_space, ends = is_kept.copy(), self.lengths.cumsum() - 1
        gets_space[1:] &= ~(is_letter[1:] & is_letter[:-1])
        gets_space[ends] = True
        if np.add.reduceat(gets_space, ends + 1 - self.lengths, dtype=np.int32).max() > most_units + 1:
            return None
        places = (gets_space.view(np.int8) + is_kept.view(np.int8)).cumsum(dtype=np.int32)
        points = np.full(places[-1], _SPACE, np.uint32)
        points[places[is_kept] - 1] = self.points[is_kept]
        return _Points(points, np.diff(places[ends], prepend=0))


class _Spans:
    """Hashes any number of substrings at once, from running sums of a polynomial modulo 2**64."""

    def __init__(self, texts: _Points, kind: int) -> None:
        points, lengths = texts
        self.is_space = points == _SPACE
        self._rows = (np.arange(len(lengths), dtype=np.uint64) << 32 | kind << KIND_SHIFT).repeat(lengths)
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
    shared, near = set(pair), range(-CONTEXT_WORDS, CONTEXT_WORDS + 1)
    places = {place + step for place, word in enumerate(words) if word in shared for step in near}
    return [word for place, word in enumerate(words) if place in places]
