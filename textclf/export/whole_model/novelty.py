"""`NoveltyDetector.unknown_shares`."""

import numpy as np

from textclf.export.tracing.array import Array, arange, segment_sum, unique
from textclf.export.whole_model.characters import Texts
from textclf.export.whole_model.hashing import Substrings, hash_of, in_row, lookup_hashes
from textclf.export.whole_model.normalizing import normalized
from textclf.export.whole_model.segments import expanded, find, looked_up, places_in_runs, shifted
from textclf.text import rules
from textclf.text.misspelling import LEAST_LETTERS_TO_SHORTEN
from textclf.text.normalizer import steps_of
from textclf.text.novelty import CHARACTERS_READ, DIGITS_HASHED, EMOJI, UNSPACED_LETTER, NoveltyDetector, UnknownShares


def unknown_shares(detector: NoveltyDetector, texts: Texts) -> UnknownShares:
    texts = normalized(texts.first(CHARACTERS_READ), steps_of(tuple(detector.text_rules)))
    (starts, stops), substrings = _words(texts), Substrings(texts.points)
    hashes, rows = substrings.hashes(starts, stops), texts.rows[starts]
    hashed = {int(key): weight for key, weight in (detector.hashed or {}).items()}
    weights = looked_up(hashed, _private_keys(texts, starts, stops), 1.0)
    weights = looked_up({hash_of(word): weight for word, weight in detector.weights.items()}, hashes, weights)
    is_unknown = weights == 1
    is_misspelt = is_unknown & _are_nearly_familiar(detector, substrings, starts, stops)

    # A word that a text repeats counts once.
    distinct, places = unique(in_row(hashes, rows))
    repeats = segment_sum(np.full_like(places, 1), places, distinct.length)[places]
    new, misspelt, total = (
        segment_sum(values / repeats, rows, texts.count) for values in (is_unknown & ~is_misspelt, is_misspelt, weights)
    )
    divisor = np.where(total > 0, total, 1.0)
    has_words = segment_sum(np.full_like(rows, 1), rows, texts.count) > 0
    return UnknownShares(np.where(has_words, new / divisor, 1.0), np.maximum(misspelt - 1, 0) / divisor)


def _words(texts: Texts) -> tuple[Array, Array]:
    """Where each starts and stops."""
    is_spaced, is_unspaced = texts.match(rules.SPACED_LETTER), texts.match(UNSPACED_LETTER)
    firsts, lasts = (np.flatnonzero(is_spaced & ~shifted(is_spaced, side, False)) for side in (-1, 1))
    emoji, pairs = np.flatnonzero(texts.match(EMOJI)), np.flatnonzero(is_unspaced & shifted(is_unspaced, 1, False))
    return np.concatenate([firsts, emoji, pairs]), np.concatenate([lasts + 1, emoji + 1, pairs + 2])


def _private_keys(texts: Texts, starts: Array, stops: Array) -> Array:
    """The `lookup_hash` of each word, with a long number cut to its first digits and a #."""
    words, places = expanded(stops - starts)
    letters = Texts(texts.points[starts[words] + places])
    is_digit = letters.match(r"\d")
    starts_run = (places == 0) | ~(is_digit & shifted(is_digit, -1, False))
    runs, in_run = np.cumsum(starts_run) - 1, places_in_runs(starts_run)
    is_long = segment_sum(is_digit, runs, runs.length)[runs] >= 2 * DIGITS_HASHED
    points, is_kept = np.where(is_long & (in_run == DIGITS_HASHED), ord("#"), letters.points), in_run <= DIGITS_HASHED
    return lookup_hashes(points[is_kept | ~is_long], words[is_kept | ~is_long], starts.length)


def _are_nearly_familiar(detector: NoveltyDetector, substrings: Substrings, starts: Array, stops: Array) -> Array:
    """`is_misspelling` of each word."""
    if not detector.familiar_forms:
        return np.full_like(starts, False, bool)
    forms = np.array(sorted(map(hash_of, detector.familiar_forms)))
    words, places = expanded(np.where(stops - starts >= LEAST_LETTERS_TO_SHORTEN, stops - starts, 0))
    shortened = substrings.hashes_without(starts[words], stops[words], starts[words] + places)
    is_familiar, _ = find(forms, np.concatenate([substrings.hashes(starts, stops), shortened]))
    return segment_sum(is_familiar, np.concatenate([arange(starts.length), words]), starts.length) > 0
