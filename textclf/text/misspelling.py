"""Makes typing mistakes, and tells which words may be a known word with one."""

import random
import re
from collections.abc import Iterable
from itertools import combinations

from textclf.text import rules

# A shorter word with a letter left out would be like too many others.
LEAST_LETTERS_TO_SHORTEN = 7
_LETTERS_TO_SHORTEN_TWICE = range(6, 13)
_LETTER = re.compile(f"{rules.SPACED_LETTER}|(?<={rules.SPACED_LETTER}) ")
_MOST_MISTAKES_PER_LETTER = 0.2


def misspelt(text: str, generator: random.Random) -> str:
    """Leaves out, doubles, replaces or swaps some letters and spaces. A script without spaces stays as it is."""
    characters, rate = list(text), generator.uniform(0, _MOST_MISTAKES_PER_LETTER)
    places = [letter.start() for letter in _LETTER.finditer(text)]
    for place in generator.sample(places, round(rate * len(places))):
        match generator.randrange(5):
            case 0:
                characters[place] *= 2
            case 1:
                characters[place] = text[generator.choice(places)]
            case 2:
                characters[place : place + 2] = characters[place : place + 2][::-1]
            case _:
                characters[place] = ""
    return "".join(characters)


def with_shortened(words: Iterable[str]) -> frozenset[str]:
    """The words, and each of them without one of its letters, or a long one without two."""
    forms = set(words)
    for word in list(forms):
        forms.update(_shortened(word))
        if len(word) in _LETTERS_TO_SHORTEN_TWICE:
            forms.update(map("".join, combinations(word, len(word) - 2)))
    return frozenset(form for form in forms if len(form) > 1)


def is_misspelling(word: str, forms: frozenset[str]) -> bool:
    """Whether a letter or two are missing, or in a long word one is extra, wrong or out of place.

    `forms` are the known words `with_shortened`.
    """
    return word in forms or (len(word) >= LEAST_LETTERS_TO_SHORTEN and not forms.isdisjoint(_shortened(word)))


def _shortened(word: str) -> list[str]:
    return [word[:place] + word[place + 1 :] for place in range(len(word))]
