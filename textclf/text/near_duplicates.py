"""Finds the texts that are the same but for a greeting, a number, a signature, punctuation or a reply around them.

Texts are compared by their shingles, the runs of three words. Each is compared with only a few others, which have its
rarest shingles, so the time grows with the number of words.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from textclf.text import rules
from textclf.text.ngrams import BASE, MIXER

# The kinds of character.
_GAP, _PUNCTUATION, _APOSTROPHE, _LETTER, _WHOLE_WORD = range(5)
_CHARACTERS_READ, _CHARACTERS_AT_ONCE, _PAIRS_AT_ONCE = 10_000, 2**17, 2**16
_RARE_SHINGLES = 3
# A shingle that more texts have is boilerplate, and counts the less, the more common it is.
_BOILERPLATE_SHARE, _BOILERPLATE_TEXTS = 0.002, 12
# A greeting or a signature is set off by punctuation, so a shingle across that says less.
_WEIGHT_ACROSS_CLAUSES = 0.25
# Two texts must share this much of the shorter. If that is under `_SURE_SHINGLES`, also this much of the longer.
_SHARE_OF_SHORTER, _SHARE_OF_LONGER, _SURE_SHINGLES = 0.7, 0.3, 5


class _Words(NamedTuple):
    """Each word's hash, and the numbers of its text and of its clause."""

    hashes: np.ndarray
    texts: np.ndarray
    clauses: np.ndarray


def families(texts: Sequence[str]) -> np.ndarray:
    """A number for each text, which is the same for near-duplicates, and for theirs in turn."""
    if not len(texts):
        return np.zeros(0, np.int64)
    words = _Words(*map(np.concatenate, zip(*(_words(*chunk) for chunk in _chunks(texts)), strict=True)))
    _, firsts, wordings = np.unique(_wording_hashes(texts, words), return_index=True, return_inverse=True)
    # Copies would make a text look like boilerplate.
    is_first = firsts[wordings[words.texts]] == words.texts
    words = _Words(words.hashes[is_first], wordings[words.texts[is_first]], words.clauses[is_first])
    shingles = _shingle_matrix(words, len(firsts))
    pairs = _similar_pairs(shingles, _candidate_pairs(shingles))
    links = csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(len(firsts), len(firsts)))
    return connected_components(links, directed=False)[1][wordings]


def _chunks(texts: Sequence[str]) -> Iterator[tuple[list[str], int]]:
    """Runs of texts without letter case, each of which ends in a space, with the number of the first."""
    chunk, size = list[str](), 0
    for end, text in enumerate(texts, 1):
        chunk.append(unicodedata.normalize("NFKC", text[:_CHARACTERS_READ]).casefold() + " ")
        size += len(chunk[-1])
        if size > _CHARACTERS_AT_ONCE or end == len(texts):
            yield chunk, end - len(chunk)
            chunk, size = [], 0


def _words(texts: list[str], first_number: int) -> _Words:
    """Only letters make a word."""
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    kinds_by_point = np.bincount(points)
    present = np.flatnonzero(kinds_by_point)
    kinds_by_point[present] = list(map(_kind, present.tolist()))
    kinds = kinds_by_point.astype(np.int8).take(points)
    places = np.flatnonzero(kinds != _APOSTROPHE)
    points, kinds = points[places], kinds[places]
    is_start = (kinds == _WHOLE_WORD) | ((kinds == _LETTER) & np.append(True, kinds[:-1] != _LETTER))
    starts, is_letter = np.flatnonzero(is_start), kinds >= _LETTER
    letters, bounds = points[is_letter], np.flatnonzero(is_start[is_letter])
    factors = np.full(rules.LONGEST_WORD, BASE, np.uint64).cumprod().take(_places(bounds, len(letters)), mode="wrap")
    return _Words(
        _mixed(np.add.reduceat(letters * factors, bounds)),
        first_number + np.searchsorted(np.cumsum(list(map(len, texts))), places[starts], side="right"),
        np.cumsum(kinds == _PUNCTUATION, dtype=np.int32)[starts],
    )


@cache
def _kind(point: int) -> int:
    """In a script without spaces, each character is a word."""
    character = chr(point)
    category = unicodedata.category(character)[0]
    if character in "'’":
        return _APOSTROPHE
    if category in "LM":
        return _LETTER if re.match(rules.SPACED_LETTER, character) else _WHOLE_WORD
    return _PUNCTUATION if category == "P" or character == "\n" else _GAP


def _places(starts: np.ndarray, count: int) -> np.ndarray:
    """For `count` items in runs that begin at `starts`, each one's place in its run."""
    return np.arange(count) - np.repeat(starts, np.diff(starts, append=count))


def _mixed(hashes: np.ndarray) -> np.ndarray:
    return (hashes ^ hashes >> 31) * np.uint64(MIXER)


def _wording_hashes(texts: Sequence[str], words: _Words) -> np.ndarray:
    """Equal for texts with the same words in the same order. One without words equals only its copies."""
    starts = np.flatnonzero(np.diff(words.texts, prepend=-1))
    placed = _mixed(words.hashes + _places(starts, len(words.texts)).astype(np.uint64))
    hashes, copies = np.zeros(len(texts), np.uint64), dict[str, int]()
    hashes[words.texts[starts]] = np.add.reduceat(placed, starts)
    for row in np.flatnonzero(hashes == 0).tolist():
        hashes[row] = copies.setdefault(" ".join(texts[row].split()), row)
    return hashes


def _shingle_matrix(words: _Words, count: int) -> csr_array:
    """A row for each of `count` texts, with the weight of each shingle that it has."""
    hashes, texts, clauses = words
    firsts = np.flatnonzero(texts[2:] == texts[:-2])
    shingles = _mixed(_mixed(_mixed(hashes[firsts]) + hashes[firsts + 1]) + hashes[firsts + 2])
    distinct, columns = np.unique(shingles, return_inverse=True)
    weights = np.where(clauses[firsts] == clauses[firsts + 2], 1, _WEIGHT_ACROSS_CLAUSES).astype(np.float32)
    matrix = csr_array((weights, (texts[firsts], columns)), (count, len(distinct)))
    common = max(_BOILERPLATE_TEXTS, _BOILERPLATE_SHARE * count)
    matrix.data[:] = np.minimum(matrix.data, 1) * np.minimum(1, common / np.bincount(matrix.indices))[matrix.indices]
    return matrix


def _candidate_pairs(shingles: csr_array) -> np.ndarray:
    """Each text with its neighbours among the texts that have its rarest shingles. The result has two rows."""
    count, holders = shingles.shape[0], np.bincount(shingles.indices)
    is_shared = holders[shingles.indices] > 1
    texts, columns = np.repeat(np.arange(count), np.diff(shingles.indptr))[is_shared], shingles.indices[is_shared]
    starts, is_rare = np.flatnonzero(np.diff(texts, prepend=-1)), np.zeros(len(texts), bool)
    by_rarity = np.argsort(texts * (count + 1) + holders[columns], kind="stable")
    is_rare[by_rarity] = _places(starts, len(texts)) < _RARE_SHINGLES
    # Columns are in the order of their hashes, so a text's first is its MinHash, which its near-duplicates tend to
    # have too. Ranked by that, they are neighbours.
    ranks = np.zeros(count, np.int64)
    ranks[texts[starts][np.argsort(columns[starts], kind="stable")]] = np.arange(len(starts))
    by_shingle = np.argsort(columns.astype(np.int64) * count + ranks[texts])
    earlier, later = by_shingle[:-1], by_shingle[1:]
    is_pair = (columns[earlier] == columns[later]) & (is_rare[earlier] | is_rare[later])
    return np.array(np.divmod(np.unique(texts[earlier[is_pair]] * count + texts[later[is_pair]]), count))


def _similar_pairs(shingles: csr_array, pairs: np.ndarray) -> np.ndarray:
    totals, is_similar = shingles.sum(axis=1), np.zeros(pairs.shape[1], bool)
    for start in range(0, pairs.shape[1], _PAIRS_AT_ONCE):
        some = pairs[:, start : start + _PAIRS_AT_ONCE]
        shared = shingles[some[0]].minimum(shingles[some[1]]).sum(axis=1)
        shorter, longer = np.sort(totals[some], axis=0)
        is_much = (shared >= _SURE_SHINGLES) | (shared >= _SHARE_OF_LONGER * longer)
        is_similar[start : start + _PAIRS_AT_ONCE] = is_much & (shared >= _SHARE_OF_SHORTER * shorter)
    return pairs[:, is_similar]
