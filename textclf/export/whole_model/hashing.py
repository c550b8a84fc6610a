"""Hashes of substrings, by which a graph looks words up. Its int64 wrap around as the model's uint64 do."""

import numpy as np

from textclf.export.tracing.array import Array, arange, segment_sum, take
from textclf.export.whole_model.segments import expanded, starts_of
from textclf.text.ngrams import BASE, MIXER
from textclf.text.private import HASH_MODULUS, HASH_PADDING_BYTES

_INVERSE = pow(BASE, -1, 2**64)
_POWERS_IN_A_TABLE = 1024
# More than a word can have.
_MOST_BYTES = 4096


def signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def hash_of(word: str) -> int:
    """What `Substrings.hashes` gives for it."""
    total = 0
    for character in reversed(word):
        total = total * BASE + ord(character)
    return signed(total)


def in_row(hashes: Array, rows: Array) -> Array:
    """Hashes that are equal only within one row."""
    return hashes + rows * signed(MIXER)


class Substrings:
    """The polynomial hash of `text/ngrams.py`, for any number of substrings of these code points."""

    def __init__(self, points: Array) -> None:
        places = arange(points.length + 1)
        self._inverses = _powers(_INVERSE, places)
        self._sums = np.concatenate([[0], np.cumsum(points * _powers(BASE, places)[:-1])])

    def hashes(self, starts: Array, stops: Array) -> Array:
        return (self._sums[stops] - self._sums[starts]) * self._inverses[starts]

    def hashes_without(self, starts: Array, stops: Array, left_out: Array) -> Array:
        """Of the same substrings, each without the point at one place."""
        rest = (self._sums[stops] - self._sums[left_out + 1]) * signed(_INVERSE)
        return (self._sums[left_out] - self._sums[starts] + rest) * self._inverses[starts]


def lookup_hashes(points: Array, words: Array, word_count: Array) -> Array:
    """`private.lookup_hash` of each word. `words` has the number of each point's word, in rising order."""
    sizes = 1 + (points >= 0x80).astype(np.int64) + (points >= 0x800) + (points >= 0x10000)
    owners, places = expanded(sizes)
    bits = points[owners] // take(64 ** np.arange(4), sizes[owners] - 1 - places)
    encoded = np.where(places == 0, take(np.array([0, 0, 0xC0, 0xE0, 0xF0]), sizes[owners]) + bits, 0x80 + bits % 64)
    lengths, words = segment_sum(sizes, words, word_count), words[owners]
    following = (starts_of(lengths) + lengths)[words] - 1 - arange(encoded.length)
    powers = np.array([pow(256, place + HASH_PADDING_BYTES, HASH_MODULUS) for place in range(_MOST_BYTES)])
    return segment_sum(encoded * take(powers, np.minimum(following, _MOST_BYTES - 1)), words, word_count) % HASH_MODULUS


def _powers(base: int, exponents: Array) -> Array:
    """ONNX has no running product, so each is the product of one entry from each of three tables."""
    size, product = _POWERS_IN_A_TABLE, 1
    for step in (1, size, size**2):
        factors = np.append(np.uint64(1), np.full(size - 1, pow(base, step, 2**64), np.uint64))
        product = product * take(factors.cumprod().view(np.int64), exponents // step % size)
    return product
