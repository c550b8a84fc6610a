"""A tokenizer that textclf fitted, so that a graph which reads the texts' characters needs no token ids as well."""

import json

import numpy as np

from textclf.export.tracing.array import Array, arange, segment_sum
from textclf.export.whole_model.characters import Texts
from textclf.export.whole_model.hashing import Substrings, hash_of, signed
from textclf.export.whole_model.normalizing import normalized
from textclf.export.whole_model.segments import Ragged, counts_before, expanded, looked_up
from textclf.text import rules
from textclf.text.fitting import is_fitted
from textclf.text.ngrams import MIXER
from textclf.text.normalizer import from_json
from textclf.text.tokenizer import Tokenizer
from textclf.text.vocabulary import CONTINUATION


def can_be_traced(tokenizer: Tokenizer) -> bool:
    """That of an encoder which textclf pre-trained also has special tokens, which a text can spell out."""
    return is_fitted(tokenizer.definition) and not json.loads(tokenizer.definition).get("added_tokens")


def word_pieces(tokenizer: Tokenizer, texts: Texts) -> Ragged:
    """Each text's ids. A unit is split into the longest known pieces from its start on, or else is unknown."""
    stored = json.loads(tokenizer.definition)
    texts = normalized(texts.shortened(tokenizer.truncation), from_json(stored["normalizer"]))
    is_in_unit, starts_unit = texts.units(
        joins_letters=stored["pre_tokenizer"]["pattern"]["Regex"] != rules.UNIT_PATTERNS["characters"]
    )
    points, rows, starts_unit = (values[is_in_unit] for values in (texts.points, texts.rows, starts_unit))
    places, units, unit_count = arange(points.length), np.cumsum(starts_unit) - 1, starts_unit.sum()
    remaining = np.cumsum(segment_sum(np.full_like(units, 1), units, unit_count))[units] - places
    ids, lengths = _longest_pieces(stored["model"]["vocab"], points, starts_unit, remaining)

    # Each round follows twice as many pieces as the last.
    starts_piece, following = starts_unit, np.where(lengths == remaining, places, places + lengths)
    for _ in range((rules.LONGEST_WORD - 1).bit_length()):
        starts_piece = starts_piece | (segment_sum(starts_piece, following, points.length) > 0)
        following = following[following]
    is_unknown = (segment_sum(starts_piece & (lengths == 0), units, unit_count) > 0)[units]
    is_token = np.where(is_unknown, starts_unit, starts_piece)
    return Ragged(np.where(is_unknown, tokenizer.unknown_id, ids)[is_token], segment_sum(is_token, rows, texts.count))


def _longest_pieces(vocabulary: dict[str, int], points: Array, starts_unit: Array, room: Array) -> tuple[Array, Array]:
    """The id and the length of the longest piece that starts at each point. The length is 0 where none does."""
    table = {
        signed(hash_of(token.removeprefix(CONTINUATION)) + MIXER * token.startswith(CONTINUATION)): index
        for token, index in vocabulary.items()
    }
    starts, shorter_by = expanded(room)
    lengths = room[starts] - shorter_by
    hashes = Substrings(points).hashes(starts, starts + lengths) + ~starts_unit[starts] * signed(MIXER)
    ids = looked_up(table, hashes, -1)
    is_longest = (ids >= 0) & (counts_before(ids >= 0, shorter_by == 0) == 0)
    return segment_sum(is_longest * ids, starts, points.length), segment_sum(
        is_longest * lengths, starts, points.length
    )
