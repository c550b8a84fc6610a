"""Finds each group's keywords, and a name among them, in any language and without a list of stop words."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

import numpy as np

from textclf.readers.labels.keys import spelling_key
from textclf.text.novelty import CHARACTERS_READ, UNSPACED_LETTER
from textclf.text.private import private_parts
from textclf.text.rules import SPACED_LETTER

# A word of a spaced script with any apostrophe, a run of an unspaced one, or what ends a phrase.
_PIECE = re.compile(rf"({SPACED_LETTER}+(?:['’-]{SPACED_LETTER}+)*)|({UNSPACED_LETTER}+)|\S")
_PHRASE_WORDS, _PHRASE_CHARACTERS, _LONGEST_WORD = 3, (2, 3, 4), 25
_LETTERS_OF_A_STEM = 5
_KEYWORDS, _PHRASES_TRIED, _KEYWORDS_PAIRED = 8, 8, 4
# A word that this share of the groups often have is a function word, and neither starts nor ends a keyword.
_SHARE_OF_GROUPS, _FEWEST_GROUPS, _OFTEN = 0.25, 2, 0.06
# A real phrase reads better than two keywords, and may be this much further from its group's centre.
_PHRASE_BONUS = 0.03


def phrases_of(text: str) -> set[str]:
    """Runs of up to three words, or in a script without spaces of two to four characters. None has a digit."""
    text = text[:CHARACTERS_READ]
    for part in private_parts(text):
        text = text.replace(part, ".")
    found, words = set[str](), list[str]()
    for word, unspaced in _PIECE.findall(text.lower()):
        is_usable = 0 < len(word) <= _LONGEST_WORD and not any(map(str.isdigit, word))
        words = [*words[1 - _PHRASE_WORDS :], word] if is_usable else []
        found.update(" ".join(words[start:]) for start in range(len(words)))
        found.update(unspaced[at : at + size] for size in _PHRASE_CHARACTERS for at in range(len(unspaced) - size + 1))
    return found


class Phrases:
    """How many texts of each group have each phrase."""

    def __init__(self, texts: Sequence[str], groups: np.ndarray, count: int) -> None:
        self._counts, self._sizes = [Counter[str]() for _ in range(count)], np.bincount(groups, minlength=count)
        for text, group in zip(texts, groups.tolist(), strict=True):
            # In a set's order, ties would fall differently in each process.
            self._counts[group].update(sorted(phrases_of(text)))
        self._overall, spread = Counter[str](), Counter[str]()
        for own, size in zip(self._counts, self._sizes.tolist(), strict=True):
            self._overall.update(own)
            spread.update(phrase for phrase, number in own.items() if number >= _OFTEN * size)
        least = max(_FEWEST_GROUPS, _SHARE_OF_GROUPS * count)
        self._everywhere = {phrase for phrase, groups_with_it in spread.items() if groups_with_it >= least}

    def ranked(self, group: int) -> list[str]:
        """The group's phrases, starting with those that many of its texts have and few others do."""
        own, size, total = self._counts[group], int(self._sizes[group]), int(self._sizes.sum())

        def is_telling(phrase: str) -> bool:
            ends = {phrase.split()[0], phrase.split()[-1]}
            is_mostly_here = all(own[word] * 2 > self._overall[word] for word in ends & self._everywhere)
            return min(map(len, ends)) > 1 and own[phrase] >= min(2, size) and is_mostly_here

        def score(phrase: str) -> float:
            share, elsewhere = own[phrase] / size, (self._overall[phrase] - own[phrase] + 1) / (total - size + 1)
            # Of two that nearly always come together, the longer is the keyword.
            return share * math.log(share / elsewhere) * (1 + 0.01 * len(phrase))

        return sorted(list(filter(is_telling, own)) or own, key=score, reverse=True)


def keywords(ranked: Iterable[str]) -> list[str]:
    """The first that repeat no part of an earlier one."""
    found: list[str] = []
    for phrase in ranked:
        if len(found) < _KEYWORDS and not any(_overlap(phrase, other) for other in found):
            found.append(phrase)
    return found


def names(
    ranked: Sequence[list[str]],
    centres: np.ndarray,
    vectors_of: Callable[[list[str]], np.ndarray],
    taken: Iterable[str],
) -> list[str]:
    """For each group, the phrase or the two keywords nearest to its centre that no other has taken."""
    options = []
    for phrases in ranked:
        pairs = map(_joined, combinations(keywords(phrases[:100])[:_KEYWORDS_PAIRED], 2))
        options.append(dict.fromkeys(pairs, 0.0) | dict.fromkeys(phrases[:_PHRASES_TRIED], _PHRASE_BONUS))
    distinct = list(dict.fromkeys(name for own in options for name in own))
    vectors = dict(zip(distinct, vectors_of(distinct) if distinct else (), strict=True))
    found, used = [], set(map(spelling_key, taken))
    for own, centre in zip(options, centres, strict=True):
        order = sorted(own, key=lambda name, own=own, centre=centre: -(vectors[name] @ centre + own[name]))  # type: ignore[misc]
        found.append(unused_name(order, used))
    return found


def unused_name(options: Sequence[str], used: set[str]) -> str:
    """The first that is not among the `used` spellings, or else the first with a number. It is added to them."""
    numbered = (f"{(options or ['category'])[0]} {number}" for number in range(2, len(used) + 3))
    name = next(name for name in (*options, *numbered) if spelling_key(name) not in used)
    used.add(spelling_key(name))
    return name


def _overlap(first: str, second: str) -> bool:
    if re.match(UNSPACED_LETTER, first):
        return any(first[at : at + 2] in second for at in range(len(first) - 1)) or first[0] == second[-1]
    return first in second or second in first or bool(_stems(first) & _stems(second))


def _stems(phrase: str) -> set[str]:
    return {word.replace("-", "")[:_LETTERS_OF_A_STEM] for word in phrase.split()}


def _joined(pair: tuple[str, str]) -> str:
    return ("、" if re.match(UNSPACED_LETTER, pair[0]) else " & ").join(pair)
