"""What a network reads of a text's tokens, as `Tokenizer.encode` has it, and the pooling of its windows."""

from typing import NamedTuple

import numpy as np

from textclf.export.tracing.array import Array, arange
from textclf.export.whole_model.segments import Ragged, expanded, starts_of
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation
from textclf.text.windows import WindowPooling


class Windows(NamedTuple):
    # For each text.
    counts: Array
    # For each window: the number of its text, and the place there and the number of its tokens.
    rows: Array
    starts: Array
    lengths: Array

    @classmethod
    def of(cls, lengths: Array, room: Array, truncation: Truncation) -> "Windows":
        """For texts of so many tokens, each with a room of its own. The head of a text is its first window."""
        # The pair of an empty text may leave it no room.
        stride: Array = truncation.stride(np.maximum(room, 1))
        excess = np.maximum(lengths - room, 0)
        most = truncation.max_windows if truncation.long_text == "windows" else 1
        counts = np.minimum((excess + stride - 1) // stride + 1, most)
        rows, numbers = expanded(counts)
        return cls(counts, rows, np.minimum(numbers * stride[rows], excess[rows]), np.minimum(lengths, room)[rows])


def is_in_head_or_tail(places: Array, lengths: Array, room: Array) -> Array:
    return (places < room - room // 2) | (places >= lengths - room // 2)


def network_inputs(tokenizer: Tokenizer, text: Ragged, pair: Ragged | None = None) -> tuple[dict[str, Array], Windows]:
    """The inputs have a row for each window. The ids that are given have no special tokens."""
    pair = pair or Ragged(text.values, text.lengths * 0)
    pair_lengths = np.minimum(pair.lengths, np.maximum(tokenizer.room // 2, tokenizer.room - text.lengths))
    room = tokenizer.room - pair_lengths
    if tokenizer.truncation.long_text == "head_tail":
        rows, places = expanded(text.lengths)
        kept = text.values[is_in_head_or_tail(places, text.lengths[rows], room[rows])]
        text = Ragged(kept, np.minimum(text.lengths, room))
    windows = Windows.of(text.lengths, room, tokenizer.truncation)

    special = [tokenizer.pad_id, tokenizer.unknown_id, *tokenizer.ids_before, *tokenizer.ids_between]
    special += tokenizer.ids_after
    before, between, after = map(len, (tokenizer.ids_before, tokenizer.ids_between, tokenizer.ids_after))
    own_pairs = pair_lengths[windows.rows]
    # The parts of a sequence: where each starts in the array of all ids, and its length.
    parts: list[tuple[Array, Array]] = [
        (2, before),
        (len(special) + text.starts[windows.rows] + windows.starts, windows.lengths),
        (2 + before, between),
        (len(special) + text.values.length + pair.starts[windows.rows], own_pairs),
        (2 + before + between, after),
        # An empty text becomes one unknown token.
        (1, (windows.lengths + own_pairs + (before + between + after) == 0).astype(np.int64)),
    ]
    zeros = np.full_like(windows.rows, 0)
    longest = np.maximum(sum((length for _, length in parts), zeros).max(), tokenizer.padded_length)
    places = arange(longest) + zeros[:, None]
    sources = np.full_like(places, 0)
    for start, length in parts:
        start, length = (zeros + start)[:, None], (zeros + length)[:, None]
        sources = np.where((places >= 0) & (places < length), start + places, sources)
        places = places - length
    inputs = {"token_ids": np.concatenate([special, text.values, pair.values])[sources].astype(np.int32)}
    inputs["padding_mask"] = places < 0
    if tokenizer.paired:
        is_second = arange(longest) >= (windows.lengths + (before + between))[:, None]
        inputs["segment_ids"] = (is_second & inputs["padding_mask"] & tokenizer.has_segments).astype(np.int32)
    return inputs, windows


def pooled(values: Array, counts: Array, most: int, pooling: WindowPooling) -> Array:
    """`pooling.pooled`. Each text gets `most` windows, of which those that it lacks have no share."""
    numbers, last = np.arange(most), (counts - 1)[:, None]
    by_text = values[starts_of(counts)[:, None] + np.minimum(numbers, last)]
    weights = np.exp((numbers == 0) * pooling.first + (numbers == last) * pooling.last) * (numbers <= last)
    shares = (weights / weights.sum(axis=1, keepdims=True))[:, :, None]
    if not pooling.sharpness:
        return (shares * by_text).sum(axis=1)
    top = (sharpened := pooling.sharpness * by_text).max(axis=1)
    return (top + np.log((shares * np.exp(sharpened - top[:, None])).sum(axis=1))) / pooling.sharpness
