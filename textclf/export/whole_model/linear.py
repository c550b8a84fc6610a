"""The n-gram model: `NgramHasher` and `LinearEngine`."""

from collections.abc import Iterator

import numpy as np

from textclf.export.tracing.array import Array, arange, segment_sum, take, unique
from textclf.export.whole_model.characters import END, SPACE, Texts
from textclf.export.whole_model.hashing import Substrings, in_row, signed
from textclf.export.whole_model.normalizing import normalized
from textclf.export.whole_model.segments import expanded, find, shifted, starts_of
from textclf.export.whole_model.sequences import Windows, is_in_head_or_tail
from textclf.model.engines.linear import SPARSE_KERNEL
from textclf.model.member import SCALE_SUFFIX
from textclf.text import ngrams
from textclf.text.normalizer import steps_of
from textclf.text.truncation import Truncation

_KEYS, _KEYS_OF_A_KIND = 2**32, 2**ngrams.KIND_SHIFT


def linear_logits(hasher: ngrams.NgramHasher, tables: list[dict[str, np.ndarray]], *parts: Texts) -> Array:
    """`tables` are each target's weights. `parts` are the texts, and any pairs."""
    texts, *pairs = (_read(hasher, part) for part in parts)
    words = _between_spaces(texts, *texts.units())
    cells = [*_word_cells(words, hasher.longest_words, ngrams.WORDS), *_character_cells(texts, hasher)]
    for pair in pairs:
        pair_words = _between_spaces(pair, *pair.units())
        cells += _word_cells(pair_words, hasher.longest_words, ngrams.PAIR)
        cells += _word_cells(_context(words, pair_words), hasher.longest_words, ngrams.CONTEXT)
    distinct, places = unique(np.concatenate(cells))
    counts = segment_sum(np.full_like(places, 1), places, distinct.length)
    logits = [_logits(weights, distinct, counts, texts) for weights in tables]
    return logits[0] if len(logits) == 1 else np.concatenate(logits, axis=1)


def _logits(weights: dict[str, np.ndarray], distinct: Array, counts: Array, texts: Texts) -> Array:
    is_known, columns = find(weights["keys"], distinct % _KEYS)
    idf = take(weights["idf"], np.where(is_known, columns, len(weights["keys"])))
    values, kinds = (1 + np.log(counts.astype(np.float32))) * idf, distinct // _KEYS_OF_A_KIND
    values = values / np.sqrt(segment_sum(values * values, kinds, texts.count * (_KEYS // _KEYS_OF_A_KIND)))[kinds]
    return _product(weights, (distinct // _KEYS)[is_known], columns[is_known], values[is_known], texts.count)


def _product(weights: dict[str, np.ndarray], rows: Array, columns: Array, values: Array, row_count: Array) -> Array:
    """A sparse matrix of features times the kernel, plus the bias."""
    if "kernel" in weights:
        terms = take(weights["kernel"], columns).astype(np.float32) * values[:, None]
        return segment_sum(terms, rows, row_count) * weights.get("kernel" + SCALE_SUFFIX, 1.0) + weights["bias"]
    (entries, labels, starts), width = (weights[name] for name in SPARSE_KERNEL), len(weights["bias"])
    first, after_last = (take(starts.astype(np.int64), place) for place in (columns, columns + 1))
    owners, places = expanded(after_last - first)
    places = places + first[owners]
    terms = take(entries, places).astype(np.float32) * values[owners]
    sums = segment_sum(terms, rows[owners] * width + take(labels.astype(np.int64), places), row_count * width)
    return sums[arange(row_count)[:, None] * width + np.arange(width)] + weights["bias"]


def _read(hasher: ngrams.NgramHasher, texts: Texts) -> Texts:
    texts = normalized(texts.shortened(hasher.truncation), steps_of(hasher.text_rules))
    return _truncated(texts.with_single_spaces(), hasher.truncation)


def _truncated(texts: Texts, truncation: Truncation) -> Texts:
    """A text of too many units becomes its windows, with a space between them."""
    (is_in_unit, starts_unit), room = texts.units(), truncation.max_length
    leads_unit = (texts.points == SPACE) & shifted(starts_unit, 1, False)
    starts_token = leads_unit | (starts_unit & ~shifted(leads_unit, -1, False))
    before, lengths = texts.ranks(starts_token)
    is_kept = is_in_unit | leads_unit
    if truncation.long_text == "head_tail":
        is_kept = is_kept & is_in_head_or_tail(before + starts_token - 1, lengths, room)
    is_kept = is_kept | (lengths <= room) | texts.is_end
    texts, starts_token = Texts(texts.points[is_kept]), starts_token[is_kept]

    lengths = texts.totals(starts_token)
    windows = Windows.of(lengths, np.full_like(lengths, room), truncation)
    bounds, first = np.flatnonzero(starts_token | texts.is_end), starts_of(lengths + 1)[windows.rows] + windows.starts
    starts = np.where(windows.starts == 0, np.flatnonzero(texts.is_first)[windows.rows], bounds[first])
    sizes = bounds[first + windows.lengths] - starts
    owners, places = expanded(sizes + 1)
    closings = np.where(shifted(windows.rows, 1, -1) == windows.rows, SPACE, END)
    points = np.where(places == sizes[owners], closings[owners], texts.points[starts[owners] + places])
    return Texts(points).with_single_spaces()


def _between_spaces(texts: Texts, is_kept: Array, gets_space: Array) -> Texts:
    """The kept points, with a space before some of them, and one at the end of each text."""
    gets_space = gets_space | texts.is_end
    owners, places = expanded((is_kept | texts.is_end).astype(np.int64) + gets_space)
    return Texts(np.where(gets_space[owners] & (places == 0), SPACE, texts.points[owners]))


def _word_spans(words: Texts, length: int) -> tuple[Array, Array]:
    """Where each run of so many words starts and stops, with the spaces at its ends."""
    spaces = np.flatnonzero(words.points == SPACE)
    is_whole = shifted(words.rows[spaces], length, -1) == words.rows[spaces]
    return spaces[is_whole], shifted(spaces, length, 0)[is_whole] + 1


def _word_cells(words: Texts, longest: int, kind: int) -> list[Array]:
    starts, stops = zip(*(_word_spans(words, length) for length in range(1, longest + 1)), strict=True)
    return [_cells(words, np.concatenate(starts), np.concatenate(stops), kind)]


def _character_cells(texts: Texts, hasher: ngrams.NgramHasher) -> Iterator[Array]:
    if not hasher.character_lengths:
        return
    texts, starts, stops = _between_spaces(texts, ~texts.is_end, texts.is_first), [], []
    spaces_up_to = np.cumsum(texts.points == SPACE)
    room = texts.totals(~texts.is_end)[texts.rows] - texts.places
    for length in hasher.character_lengths:
        fits = room >= length
        if length > 2:
            fits = fits & (shifted(spaces_up_to, length - 2, 0) == spaces_up_to)
        starts.append(np.flatnonzero(fits))
        stops.append(starts[-1] + length)
    yield _cells(texts, np.concatenate(starts), np.concatenate(stops), ngrams.CHARACTERS)


def _cells(texts: Texts, starts: Array, stops: Array, kind: int) -> Array:
    """Each substring's row, kind and key, as one number."""
    hashes = Substrings(texts.points).hashes(starts, stops)
    mixed = (hashes ^ (hashes // 2**31 % 2**33)) * signed(ngrams.MIXER)
    keys = mixed // (2**64 // _KEYS_OF_A_KIND) % _KEYS_OF_A_KIND
    return texts.rows[starts] * _KEYS + kind * _KEYS_OF_A_KIND + keys


def _context(words: Texts, pair_words: Texts) -> Texts:
    """The words near those that the pair has too."""
    (starts, own), (_, theirs) = map(_word_hashes, (words, pair_words))
    distinct, places = unique(np.concatenate([own, theirs]))
    is_shared = (segment_sum(arange(places.length) >= own.length, places, distinct.length) > 0)[places]
    is_shared, rows = is_shared[arange(own.length)], words.rows[starts]
    is_near = is_shared
    for offset in (step * side for step in range(1, ngrams.CONTEXT_WORDS + 1) for side in (-1, 1)):
        is_near = is_near | (shifted(is_shared, offset, False) & (shifted(rows, offset, -1) == rows))
    # A word goes with the space before it, and a text's last space stays.
    is_space = words.points == SPACE
    is_dropped = segment_sum(~is_near, starts, words.points.length) > 0
    return words.only(~is_dropped[np.flatnonzero(is_space)[np.cumsum(is_space) - 1]])


def _word_hashes(words: Texts) -> tuple[Array, Array]:
    starts, stops = _word_spans(words, 1)
    return starts, in_row(Substrings(words.points).hashes(starts, stops), words.rows[starts])
