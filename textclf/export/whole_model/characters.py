"""A batch of texts as one array of code points, in which `END` follows each text. So no pattern spans two texts."""

import re
import sys
from functools import cache, cached_property

import numpy as np

from textclf.export.tracing.array import Array, segment_sum
from textclf.export.whole_model.segments import Ragged, counts_before, expanded, places_in_runs, shifted
from textclf.text import rules
from textclf.text.truncation import Truncation

END, SPACE = sys.maxunicode + 1, ord(" ")


class Texts:
    """Every property but `count` has an entry for each of the `points`."""

    def __init__(self, points: Array) -> None:
        self.points = points

    @classmethod
    def of(cls, code_points: Ragged) -> "Texts":
        rows, places = expanded(code_points.lengths + 1)
        values = np.concatenate([code_points.values, [END]])[code_points.starts[rows] + places]
        return cls(np.where(places == code_points.lengths[rows], END, values))

    @classmethod
    def from_utf8(cls, encoded: Ragged) -> "Texts":
        first = cls.of(encoded).points
        second, third, fourth = (shifted(first, offset, 0) % 64 for offset in (1, 2, 3))
        points = np.minimum(((first % 8 * 64 + second) * 64 + third) * 64 + fourth, sys.maxunicode)
        points = np.where(first < 0xF0, (first % 16 * 64 + second) * 64 + third, points)
        points = np.where(first < 0xE0, first % 32 * 64 + second, points)
        is_whole = (first < 0x80) | (first == END)
        return cls(np.where(is_whole, first, points)[is_whole | (first >= 0xC0)])

    @cached_property
    def is_end(self) -> Array:
        return self.points == END

    @cached_property
    def is_first(self) -> Array:
        return shifted(self.is_end, -1, True)

    @cached_property
    def rows(self) -> Array:
        return np.cumsum(self.is_first) - 1

    @cached_property
    def places(self) -> Array:
        return places_in_runs(self.is_first)

    @cached_property
    def count(self) -> Array:
        return self.is_end.sum()

    def totals(self, values: Array) -> Array:
        """The sum over each text."""
        return segment_sum(values, self.rows, self.count)

    def ranks(self, is_counted: Array) -> tuple[Array, Array]:
        """For each point, how many counted ones of its text lie before it, and how many the text has."""
        return counts_before(is_counted, self.is_first), self.totals(is_counted)[self.rows]

    def match(self, pattern: str) -> Array:
        """Whether each point matches a regular expression for one character."""
        if len(pattern) == 1:
            return self.points == ord(pattern)
        return np.searchsorted(_bounds(pattern), self.points + 1) % 2 == 1

    def only(self, is_kept: Array) -> "Texts":
        return Texts(self.points[is_kept | self.is_end])

    def first(self, count: int) -> "Texts":
        return self.only(self.places < count)

    def inner(self, is_blank: Array) -> Array:
        """Whether each point is kept when blanks are stripped from both ends."""
        before, total = self.ranks(~is_blank & ~self.is_end)
        return ~is_blank | ((before > 0) & (before < total))

    def stripped(self) -> "Texts":
        return self.only(self.inner(self.match(r"\s")))

    def with_single_spaces(self) -> "Texts":
        """`" ".join(text.split())`."""
        is_blank = self.match(r"\s")
        is_kept = self.inner(is_blank) & ~(is_blank & shifted(is_blank, -1, False))
        return Texts(np.where(is_blank, SPACE, self.points)[is_kept])

    def shortened(self, truncation: Truncation) -> "Texts":
        """`Truncation.characters`."""
        limit = truncation.character_limit
        texts = self.only((self.totals(~self.is_end)[self.rows] <= limit) | self.inner(self.match(r"\s")))
        if truncation.long_text != "head_tail":
            return texts.first(limit)
        lengths, half = texts.totals(~texts.is_end)[texts.rows], limit // 2
        points = np.where((lengths > limit) & (texts.places == half), SPACE, texts.points)
        return Texts(points[(texts.places <= half) | (texts.places >= lengths - half)])

    def units(self, *, joins_letters: bool = True) -> tuple[Array, Array]:
        """Whether each point is in a match of `rules.UNIT`, and whether it starts one."""
        is_in_unit = ~self.match(rules.BETWEEN_UNITS) & ~self.is_end
        is_letter = self.match(rules.SPACED_LETTER) & joins_letters
        after_base = shifted(is_in_unit & ~is_letter, -1, False)
        goes_on = (is_letter & shifted(is_letter, -1, False)) | (self.match(rules.BASE_MARK) & after_base)
        longest = np.where(is_letter, rules.LONGEST_WORD, 1 + rules.MOST_MARKS)
        return is_in_unit, is_in_unit & (places_in_runs(~goes_on) % longest == 0)


@cache
def _bounds(pattern: str) -> np.ndarray:
    """The first code point of each range that the pattern matches, and the one after its last."""
    return np.array([match.span() for match in re.finditer(f"{pattern}+", _every_character())]).ravel()


@cache
def _every_character() -> str:
    return np.arange(END, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
