"""Chooses WordPiece tokens from word counts."""

import sys
from collections import Counter
from collections.abc import Mapping

PAD, UNKNOWN, MASK = "[PAD]", "[UNK]", "[MASK]"
CONTINUATION = "##"
# The start of what takes the place of a private token. No text has such a token, since a bracket is a word of its own.
BLANK = "[blank"

_STEM_LENGTHS = range(4, 9)
_ENDING_LENGTHS = range(2, 5)
_WORDS_SHARING_A_STEM = 3
_WORDS_SHARING_AN_ENDING = 20


def choose_tokens(word_counts: Mapping[str, int], size: int, min_count: int) -> list[str]:
    """At most `size` tokens, starting with padding and unknown. The order of `word_counts` does not matter.

    A word seen `min_count` times is one token. Stems, endings and single characters spell out the rest, so that
    a rare or unseen form such as "refunding" still shares a token with its relatives.
    """
    words = Counter({word: count for word, count in word_counts.items() if count >= min_count})
    characters: Counter[str] = Counter()
    stems: Counter[str] = Counter()
    endings: Counter[str] = Counter()
    for word, count in word_counts.items():
        characters[word[0]] += count
        for character in word[1:]:
            characters[CONTINUATION + character] += count
        if count < min_count:
            stems.update(word[:length] for length in _STEM_LENGTHS if length < len(word))
            endings.update(CONTINUATION + word[-length:] for length in _ENDING_LENGTHS if length < len(word))
    pieces = Counter({stem: count for stem, count in stems.items() if count >= _WORDS_SHARING_A_STEM})
    pieces.update({ending: count for ending, count in endings.items() if count >= _WORDS_SHARING_AN_ENDING})
    scores = words | characters | pieces
    return [PAD, UNKNOWN, *sorted(scores, key=lambda token: (-scores[token], token))][:size]


def private_tokens(word_counts: Counter[str], private_counts: Counter[str], min_count: int) -> set[str]:
    """The words and pieces that only the private parts of the texts speak for. Single characters give nothing away."""
    if not private_counts:
        return set()
    tokens = {*choose_tokens(word_counts, sys.maxsize, min_count), *private_counts}
    tokens -= set(choose_tokens(word_counts - private_counts, sys.maxsize, min_count))
    return {token for token in tokens if len(token.removeprefix(CONTINUATION)) > 1}
