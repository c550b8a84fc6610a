"""Measures what a column holds, to tell texts from labels, numbers and ids."""

import re
from collections import Counter
from collections.abc import Sequence

NUMBER = re.compile(r"[-+−]?([0-9]+([.,][0-9]+)*|\.[0-9]+)([eE][-+]?[0-9]+)?%?")
LABEL_WORD = re.compile(r"(?i)pos(itive)?|neg(ative)?|neu(tral)?|ham|spam|true|false|正面|负面|中性|好评|差评")
_DATE = re.compile(
    r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}日?([ T].{0,30})?|\d{1,2}:\d\d(:\d\d)?.{0,10}"
    r"|\d{1,2}[-/][^\W\d]{3}[-/]\d{2,4}( .{0,20})?"
    r"|(\w{3,9},? )?(\w{3,9} \d{1,2}|\d{1,2}[ -]\w{3,9}),?[ -](\d\d:\d\d:\d\d \S+ )?\d{4}.{0,20}"
)
_CODE = re.compile(r"[!-~]*[0-9@/][!-~]*")
# Scripts written without spaces. A word is about two matches: a Chinese or Japanese character, or two Thai letters.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{2}|[\u3040-\u30ff\u3400-\u9fff]")


class Profile:
    def __init__(self, cells: Sequence[str]) -> None:
        counts = Counter(value for cell in cells if (value := cell[:300].strip()))
        filled = counts.total()

        def mostly(pattern: re.Pattern[str]) -> bool:
            return filled > 0 and sum(n for value, n in counts.items() if pattern.fullmatch(value)) >= 0.9 * filled

        self.rows = len(cells)
        self.filled = filled
        self.distinct = len(counts)
        #: Values that occur once.
        self.singletons = sum(count == 1 for count in counts.values())
        #: Values that begin with a capital letter.
        self.capitals = sum(value[0].isupper() for value in counts)
        #: Values In Title Case.
        self.titles = sum(map(str.istitle, counts))
        self.words = sum(word_count(value) * count for value, count in counts.items()) / max(filled, 1)
        self.length = sum(len(value) * count for value, count in counts.items()) / max(filled, 1)
        self.numeric = mostly(NUMBER)
        self.dates = mostly(_DATE)
        self.codes = mostly(_CODE)
        self.label_words = mostly(LABEL_WORD)

    @property
    def repeats(self) -> bool:
        """Whether most rows share their value with another row, as labels do."""
        return self.filled > 1 and self.singletons <= 0.5 * self.filled

    @property
    def sparse(self) -> bool:
        return self.filled * 2 <= self.rows

    @property
    def label_like(self) -> bool:
        return self.label_words or (self.repeats and self.words <= 6 and not self.dates)

    @property
    def id_like(self) -> bool:
        return self.dates or ((self.numeric or self.codes) and not self.repeats)

    @property
    def prose(self) -> bool:
        return self.words >= 2.5 and not self.dates


def word_count(text: str) -> float:
    spaced = len(text.split())
    return spaced if text.isascii() else max(spaced, len(_UNSPACED.findall(text)) / 2)
