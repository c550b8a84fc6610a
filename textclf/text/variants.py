"""The spellings that the writers of each script take as the same, as replacements in decomposed, lower-case text.

A saved model names the groups that it was trained with, so a released group must never change: add one with a new name.
"""

import unicodedata
from functools import cache
from importlib import resources
from typing import NamedTuple


class Replace(NamedTuple):
    """A regular expression that Python, Rust and RE2 read alike, and plain text for each of its matches."""

    pattern: str
    text: str


#: Single characters, each with the one that takes its place.
CharacterMap = dict[str, str]


class Variants(NamedTuple):
    #: A model gets the group if its training texts have one of these characters.
    script: str
    replacements: list[Replace | CharacterMap]


def _pairs(text: str) -> CharacterMap:
    return {pair[0]: pair[1] for pair in text.split()}


def _digits(*zeros: str) -> CharacterMap:
    digits = (chr(ord(zero) + offset) for zero in zeros for offset in range(10))
    return {digit: str(unicodedata.decimal(digit)) for digit in digits}


def _runs(firsts: str, target: str, length: int) -> CharacterMap:
    """Each run of code points that starts at one of `firsts`, onto the run that starts at `target`."""
    return {chr(ord(first) + offset): chr(ord(target) + offset) for first in firsts for offset in range(length)}


@cache
def simplified_han() -> CharacterMap:
    lines = resources.files(__package__).joinpath("han_variants.txt").read_text(encoding="utf-8").splitlines()
    return _pairs(" ".join(line for line in lines if not line.startswith("#")))


#: Capitals lose these differences: KIRIK is kırık, İYİ is iyi, and STRASSE is straße.
CAPITALS = [Replace("ı", "i"), Replace("i\u0307", "i"), Replace("ß", "ss")]
TYPOGRAPHY = [Replace("[‘’ʼ]", "'"), Replace("[“”„]", '"'), Replace("[‐–−]", "-"), Replace("œ", "oe")]
#: Latin accents, the Greek tonos, Russian stress marks and the dots of ё. The breve stays, since й is no и.
ACCENTS: list[Replace | CharacterMap] = [
    Replace("[\u0300-\u0305\u0307-\u0337\u0339-\u036f]", ""),
    Replace("a\u0306", "a"),
    Replace("g\u0306", "g"),
    _pairs("łl øo đd ɓb ɗd ƙk ƴy"),
]
#: Once the dots are gone, German "schoen" is "schon" like "schön".
UMLAUTS = [Replace(f"{vowel}e+", vowel) for vowel in "aou"]
#: Vietnamese has two conventions for which vowel bears the tone: hòa and hoà.
TONES = [
    Replace(first + tone + second, first + second + tone)
    for first, second in ("oa", "oe", "uy")
    for tone in "\u0300\u0301\u0303\u0309\u0323"
]

SCRIPTS = {
    # Arabic, Persian, Urdu and Punjabi keyboards give other code points for one letter. Decomposing frees the hamza.
    "arabic": Variants(
        "[\u0620-\u06ff\ufb50-\ufdff\ufe70-\ufefc]",
        [
            Replace("[\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed]", ""),
            _pairs("\u0671\u0627 \u0649\u064a \u06cc\u064a \u06a9\u0643 \u06aa\u0643 \u060c, \u061f? \u06d4."),
            Replace("[\u0629\u06be\u06c1\u06c3\u06d5]", "\u0647"),
            _digits("\u0660", "\u06f0"),
            # Persian joins the prefix "mi" and the plural "ha" by nothing, by a non-joiner, or by a space.
            *(Replace(f" {prefix} ", f" {prefix}") for prefix in ("\u0645\u064a", "\u0646\u0645\u064a")),
            *(Replace(f" {suffix} ", f"{suffix} ") for suffix in ("\u0647\u0627", "\u0647\u0627\u064a")),
        ],
    ),
    "hebrew": Variants("[\u05d0-\u05ea]", [Replace("[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7]", "")]),
    # The nukta is optional, and a nasal is a half letter, a chandrabindu or an anusvara: हिन्दी, हिंदी.
    "devanagari": Variants(
        "[\u0900-\u0963]",
        [
            Replace("\u093c", ""),
            Replace("\u0901|[\u0919\u091e\u0923\u0928\u092e]\u094d", "\u0902"),
            _pairs("\u0949\u093e \u0911\u0906 \u0964.") | _digits("\u0966"),
        ],
    ),
    "bengali": Variants(
        "[\u0980-\u09ff]", [Replace("\u09ce", "\u09a4\u09cd"), Replace("\u0999\u09cd", "\u0982"), _digits("\u09e6")]
    ),
    "gurmukhi": Variants("[\u0a00-\u0a7f]", [Replace("\u0a3c", ""), _pairs("\u0a70\u0a02") | _digits("\u0a66")]),
    "gujarati": Variants(
        "[\u0a80-\u0aff]",
        [
            Replace("\u0abc", ""),
            Replace("\u0a81|[\u0a99\u0a9e\u0aa3\u0aa8\u0aae]\u0acd", "\u0a82"),
            _digits("\u0ae6"),
        ],
    ),
    # Sri is written with either of two letters.
    "tamil": Variants("[\u0b80-\u0bff]", [_pairs("\u0bb6\u0bb8") | _digits("\u0be6")]),
    "telugu": Variants("[\u0c00-\u0c7f]", [Replace("\u0c01", ""), _digits("\u0c66")]),
    "kannada": Variants("[\u0c80-\u0cff]", [Replace("\u0cbc", ""), _digits("\u0ce6")]),
    # A final consonant has a code point of its own, and an older spelling with a virama.
    "malayalam": Variants(
        "[\u0d00-\u0d7f]",
        [
            *(Replace(chr(0xD7A + n), f"{letter}\u0d4d") for n, letter in enumerate("\u0d23\u0d28\u0d30\u0d32\u0d33")),
            _digits("\u0d66"),
        ],
    ),
    # These look alike on screen: two sara e and a sara ae, and a tone mark before or after the nikhahit.
    "thai": Variants(
        "[\u0e01-\u0e5b]",
        [
            Replace("\u0e40\u0e40", "\u0e41"),
            *(Replace(f"\u0e4d{tone}", f"{tone}\u0e4d") for tone in "\u0e48\u0e49\u0e4a\u0e4b"),
            _digits("\u0e50"),
        ],
    ),
    # Amharic has several letters for one sound, each in seven orders.
    "ethiopic": Variants(
        "[\u1200-\u135a]",
        [_runs("ሐኀኸ", "ሀ", 7) | _runs("ሠ", "ሰ", 7) | _runs("ዐ", "አ", 7) | _runs("ፀ", "ጸ", 7), _pairs("ሃሀ ኣአ")],
    ),
    "kana": Variants("[\u3041-\u30f6\uff66-\uff9d]", [_runs("ァ", "ぁ", 86) | _pairs("〜~")]),
}
HAN = "[\u3400-\u9fff]"
