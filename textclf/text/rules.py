"""How the default tokenizer cleans and splits text, in patterns that Python, Rust and RE2 all read alike.

The patterns list code points instead of using Unicode classes, which differ between the engines' Unicode versions.
"""

import re
import sys
from functools import cache

import numpy as np


def _characters(*ranges: tuple[int, int]) -> str:
    def literal(point: int) -> str:
        return f"\\x{point:02x}" if point < 0x80 else chr(point)

    return "".join(f"{literal(first)}-{literal(last)}" for first, last in ranges)


# Soft hyphens, joiners, direction marks, variation selectors and byte-order marks do not change a word.
_IGNORED = _characters((0xAD, 0xAD), (0x200C, 0x200F), (0x202A, 0x202E), (0x2060, 0x206F), (0xFE00, 0xFE0F))
INVISIBLE = f"[{_IGNORED}\ufeff]"
_SPACE_RANGES = ((0x00, 0x20), (0x7F, 0xA0), (0x1680, 0x1680), (0x200B, 0x200B), (0x2028, 0x2029))
# Letters, marks and digits of scripts that put spaces between words. Their punctuation is left out.
_SPACED_RANGES = (
    *((0x30, 0x39), (0x41, 0x5A), (0x61, 0x7A), (0xC0, 0xD6), (0xD8, 0xF6), (0xF8, 0x559), (0x560, 0x588)),
    *((0x591, 0x5BD), (0x5BF, 0x5F2), (0x610, 0x61A), (0x620, 0x669), (0x66E, 0x6D3), (0x6D5, 0x963)),
    *((0x966, 0xDFF), (0x10A0, 0x135F), (0x1369, 0x166D), (0x166F, 0x167F), (0x1810, 0x18AF), (0x1AB0, 0x1FFF)),
    *((0x2C00, 0x2DFF), (0xA500, 0xA8FF), (0xAB00, 0xD7FF), (0x1E900, 0x1E959)),
)
# Vowel and tone marks of Thai, Lao, Tibetan, Burmese and Khmer, and emoji skin tones, stay with their base.
_MARK_RANGES = (
    *((0xE31, 0xE31), (0xE34, 0xE3A), (0xE47, 0xE4E), (0xEB1, 0xEB1), (0xEB4, 0xEBC), (0xEC8, 0xECE)),
    *((0xF71, 0xFBC), (0x102B, 0x103E), (0x17B4, 0x17D3), (0x1F3FB, 0x1F3FF)),
)
_SPACES, _SPACED, _MARKS = (_characters(*ranges) for ranges in (_SPACE_RANGES, _SPACED_RANGES, _MARK_RANGES))

SPACED_LETTER, BASE_MARK, BETWEEN_UNITS = (f"[{ranges}]" for ranges in (_SPACED, _MARKS, _SPACES))
# Longer runs are split, so that one never becomes a single unknown token.
LONGEST_WORD, MOST_MARKS = 32, 4
_OTHER = f"[^{_SPACES}][{_MARKS}]{{0,{MOST_MARKS}}}"
# A unit is a word of a spaced script, or else one character: Chinese, Japanese, Thai, emoji, punctuation.
UNIT_PATTERNS = {"auto": f"[{_SPACED}]{{1,{LONGEST_WORD}}}|{_OTHER}", "characters": _OTHER}
UNIT = re.compile(UNIT_PATTERNS["auto"])
# The same for a text in ASCII, and quicker.
ASCII_UNIT = re.compile(f"[0-9A-Za-z]{{1,{LONGEST_WORD}}}|[!-~]")
UNIT_WITH_SPACE = re.compile(f" ?(?:{UNIT.pattern})")

OTHER, LETTER, MARK, SPACE = range(4)


@cache
def character_kinds() -> np.ndarray:
    """For each code point, the part that it plays in `UNIT`."""
    kinds = np.full(sys.maxunicode + 1, OTHER, np.uint8)
    for kind, ranges in ((LETTER, _SPACED_RANGES), (MARK, _MARK_RANGES), (SPACE, _SPACE_RANGES)):
        for first, last in ranges:
            kinds[first : last + 1] = kind
    return kinds
