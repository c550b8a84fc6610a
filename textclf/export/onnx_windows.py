"""Cuts long texts into windows, and pools the windows' logits, in ONNX operators."""

from typing import NamedTuple

import numpy as np

from textclf.export.onnx_graph import FLOAT, INT64, LOWEST, Graph
from textclf.text.tokenizer import Tokenizer
from textclf.text.windows import WindowPooling


class Windows(NamedTuple):
    """The names of a graph's values."""

    # The network's inputs, with a row for each window.
    ids: str
    mask: str
    # `(texts, 1)`: how many windows each text has.
    counts: str


def longest_input(tokenizer: Tokenizer) -> int:
    """The tokens that a model reads of a text, with the special ones."""
    truncation = tokenizer.truncation
    more_windows = truncation.max_windows - 1 if truncation.long_text == "windows" else 0
    return truncation.max_length + more_windows * truncation.stride(tokenizer.room)


def cut_into_windows(g: Graph, ids: str, mask: str, tokenizer: Tokenizer) -> Windows:
    """`ids` and `mask` are int64, and hold whole texts between their special tokens, padded on the right."""
    truncation, before, room = tokenizer.truncation, len(tokenizer.ids_before), tokenizer.room
    stride, lengths = truncation.stride(room), g.ReduceSum(mask, [1])
    excess = g.Max(g.Sub(lengths, truncation.max_length), 0)
    counts = g.Min(g.Add(g.Div(g.Add(excess, stride - 1), stride), 1), truncation.max_windows)
    exists = g.Less(np.arange(truncation.max_windows), counts)
    owners, numbers = g.Split(g.Transpose(g.NonZero(exists)), axis=1, num_outputs=2, outputs=2)
    excess, lengths = (g.Gather(g.Squeeze(value, [1]), owners) for value in (excess, lengths))
    width = g.Gather(g.Shape(ids), 1)
    places = g.Range(0, g.Min(width, truncation.max_length), 1)
    # The special tokens come from the two ends of the text.
    shifts = g.Where(g.Less(places, before + room), g.Min(g.Mul(numbers, stride), excess), excess)
    sources = g.Add(places, g.Mul(shifts, g.Cast(g.GreaterOrEqual(places, before), to=INT64)))
    window_ids = g.Gather(g.Reshape(ids, [-1]), g.Add(g.Mul(owners, width), sources))
    return Windows(window_ids, g.Cast(g.Less(places, lengths), to=INT64), counts)


def pooled_logits(g: Graph, logits: str, counts: str, most: int, pooling: WindowPooling) -> str:
    """`pooling.pooled`. Each text gets `most` windows, of which those that it lacks have no share."""
    numbers, last = np.arange(most), g.Sub(counts, 1)
    by_text = g.Gather(logits, g.Add(g.CumSum(counts, 0, exclusive=1), g.Min(numbers, last)))
    emphasis = g.Add(
        g.Mul(g.Cast(g.Equal(numbers, last), to=FLOAT), pooling.last), (numbers == 0) * np.float32(pooling.first)
    )
    log_shares = g.Unsqueeze(g.LogSoftmax(g.Where(g.Less(numbers, counts), emphasis, LOWEST)), [2])
    if not pooling.sharpness:
        return g.ReduceSum(g.Mul(g.Exp(log_shares), by_text), [1], keepdims=0)
    sharpened = g.Add(g.Mul(by_text, pooling.sharpness), log_shares)
    return g.Div(g.ReduceLogSumExp(sharpened, [1], keepdims=0), pooling.sharpness)
