"""What each Keras layer computes at prediction, in ONNX operators.

Written out by hand, a graph takes milliseconds to make, shares the stored weights, and can use ONNX's own recurrent
operators and a convolution that is computed ahead for the whole vocabulary. Inputs are padded on the right.
"""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np

from textclf import layers
from textclf.builders.pretrained_weights import named_weights
from textclf.export import onnx_encoder
from textclf.export.onnx_graph import FLOAT, INT32, INT64, LOWEST, SequenceGraph
from textclf.layers.as_logits import LEAST_COMPLEMENT, LEAST_PROBABILITY, AsLogits
from textclf.text.token_ngrams import HASH_FACTOR, HASH_MODULUS, LONGEST_RUN

# A convolution is computed ahead only if its table has no more numbers than this.
_MAX_LOOKUP_SIZE = 2**25


class NotConvertible(Exception):
    """The message names what has no ONNX form here."""


class LayerGraph(SequenceGraph):
    def __init__(self, weight_names: dict[int, str]) -> None:
        super().__init__()
        self._weight_names = weight_names

    def weight(self, variable: keras.Variable) -> str:
        return self.external(self._weight_names[id(variable)], tuple(variable.shape))


@dataclass(frozen=True)
class _Rows:
    """What a `TokenEmbedding` hands a convolution. Without a table, a token's vector depends on its place."""

    vectors: str
    table: keras.Variable | None


def _dense(g: LayerGraph, layer: keras.layers.Dense, x: str) -> str:
    x = g.MatMul(x, g.weight(layer.kernel))
    return _activated(g, layer.activation, g.Add(x, g.weight(layer.bias)) if layer.use_bias else x)


def _activated(g: LayerGraph, activation: Callable[..., object], x: str) -> str:
    known = keras.activations
    operators = {known.linear: g.Identity, known.relu: g.Relu, known.tanh: g.Tanh, known.gelu: g.Gelu}
    operators |= {known.softmax: g.Softmax, known.sigmoid: g.Sigmoid}
    if activation not in operators:
        raise NotConvertible(f"the activation {getattr(activation, '__name__', activation)}")
    return operators[activation](x)


def _relu(g: LayerGraph, layer: keras.layers.ReLU, x: str) -> str:
    if layer.max_value is not None or layer.negative_slope or layer.threshold:
        raise NotConvertible("the options of its ReLU")
    return g.Relu(x)


def _as_logits(g: LayerGraph, layer: AsLogits, outputs: str) -> str:
    logits = outputs if layer.activation == "linear" else g.Log(g.Max(outputs, LEAST_PROBABILITY))
    if layer.activation == "sigmoid":
        logits = g.Sub(logits, g.Log(g.Max(g.Sub(1.0, outputs), LEAST_COMPLEMENT)))
    return g.Pad(logits, [0, 1, 0, 0]) if layer.input.shape[-1] == 1 else logits


def _token_embedding(g: LayerGraph, layer: layers.TokenEmbedding, ids: str, segment_ids: str | None = None) -> object:
    vectors = g.Gather(g.weight(layer.embeddings), ids)
    if layer.paired:
        same = g.Equal(g.Unsqueeze(ids, [2]), g.Unsqueeze(ids, [1]))
        apart = g.Not(g.Equal(g.Unsqueeze(segment_ids, [2]), g.Unsqueeze(segment_ids, [1])))
        shared = g.ReduceMax(g.Cast(g.And(same, apart), to=INT32), [2], keepdims=0)
        vectors = g.Add(vectors, g.Gather(g.weight(layer.roles), g.Add(segment_ids, g.Add(shared, shared))))
    rows = _Rows(vectors, None if layer.paired else layer.embeddings)
    return (vectors, rows, ids) if layer.return_distinct else vectors


def _convolution(
    g: LayerGraph, layer: layers.TextConvolution, x: str | _Rows, mask: str, indices: str | None = None
) -> str:
    table, widths = x.table if isinstance(x, _Rows) else None, layer.kernel_sizes
    if table is not None and indices and table.shape[0] * sum(widths) * layer.filters <= _MAX_LOOKUP_SIZE:
        outputs = _looked_up_convolution(g, layer, table, indices, mask)
    else:
        outputs = _multiplied_convolution(g, layer, x.vectors if isinstance(x, _Rows) else x, mask)
    outputs = g.Add(outputs, g.weight(layer.bias)) if layer.use_bias else outputs
    return outputs if layer.max_pool else g.Mul(outputs, g.column(mask))


def _offsets(width: int) -> range:
    """Where each tap of a kernel reads, from the position that it computes."""
    return range(-((width - 1) // 2), width // 2 + 1)


def _multiplied_convolution(g: LayerGraph, layer: layers.TextConvolution, vectors: str, mask: str) -> str:
    shifted, parts = g.shifted(g.Mul(vectors, g.column(mask)), _offsets(max(layer.kernel_sizes)), axis=1), []
    for kernel, width in zip(layer.kernels, layer.kernel_sizes, strict=True):
        taps = [g.MatMul(shifted[at], g.Gather(g.weight(kernel), tap)) for tap, at in enumerate(_offsets(width))]
        total = g.Sum(*taps, *([g.penalty(mask, [2])] if layer.max_pool else []))
        parts.append(g.ReduceMax(total, [1], keepdims=0) if layer.max_pool else total)
    return g.Concat(*parts, axis=-1)


def _looked_up_convolution(
    g: LayerGraph, layer: layers.TextConvolution, table: keras.Variable, ids: str, mask: str
) -> str:
    """Each token's product with each tap is computed when the session opens, which leaves lookups and sums."""
    widths, filters, size = layer.kernel_sizes, layer.filters, table.shape[1]
    offsets = np.concatenate([_offsets(width) for width in widths])
    taps = len(offsets)
    kernels = g.Reshape(g.Transpose(g.Concat(*map(g.weight, layer.kernels), axis=0), perm=[1, 0, 2]), [size, -1])
    # Token 0 stands for every position outside the text. It must lose the max pooling, so it gets a feature of its
    # own, which the middle taps weigh with a huge negative number.
    vectors = g.Concat(np.eye(1, size + 1, size, np.float32), g.Pad(g.weight(table), [0, 1], "", [1]), axis=0)
    penalty = np.repeat(np.float32(LOWEST * layer.max_pool) * (offsets == 0), filters)[None]
    products = g.Reshape(g.MatMul(vectors, g.Concat(kernels, penalty, axis=0)), [-1, filters])

    firsts = g.Where(mask, g.Add(g.Mul(ids, np.int32(taps)), np.int32(taps)), np.int32(0))
    shifted = g.shifted(g.Unsqueeze(firsts, [1]), _offsets(max(widths)), axis=2)
    parts, starts = [], np.cumsum([0, *widths])
    for start, width in zip(starts, widths, strict=False):
        rows = g.Concat(*(shifted[at] for at in _offsets(width)), axis=1)
        found = g.Gather(products, g.Add(rows, np.arange(start, start + width, dtype=np.int32)[:, None]))
        # A product with ones is quicker than ReduceSum for a single text.
        summed = found if width == 1 else g.MatMul(np.ones((1, width), np.float32), g.Reshape(found, [0, 0, -1]))
        total = g.Reshape(summed, [0, -1, filters])
        parts.append(g.ReduceMax(total, [1], keepdims=0) if layer.max_pool else total)
    return g.Concat(*parts, axis=-1)


def _batch_norm(g: LayerGraph, layer: layers.SafeBatchNorm, x: str, mask: str | None = None) -> str:
    scale = g.Div(g.weight(layer.gamma), g.Sqrt(g.Add(g.weight(layer.moving_variance), float(layer.epsilon))))
    x = g.Add(g.Mul(g.Sub(x, g.weight(layer.moving_mean)), scale), g.weight(layer.beta))
    return x if mask is None else g.Mul(x, g.column(mask))


def _attention_pooling(g: LayerGraph, layer: layers.AttentionPooling, x: str, mask: str) -> str:
    scores = g.Squeeze(g.MatMul(x, g.weight(layer.query)), [2])
    return g.weighted_sum(g.Softmax(g.Where(mask, scores, LOWEST)), x)


def _ngram_bag(g: LayerGraph, layer: layers.NgramBag, ids: str, mask: str) -> str:
    ids = g.Cast(ids, to=INT64)
    hashed = g.Add(g.Mul(g.along_length(ids, 0, -1), HASH_FACTOR), g.along_length(ids, 1, 0))
    pairs = g.Add(g.Mod(hashed, layer.buckets), layer.vocabulary_size)
    real = g.Cast(g.Concat(mask, g.along_length(mask, 1, 0), axis=1), to=FLOAT)
    vectors = g.Gather(g.weight(layer.embeddings), g.Concat(ids, pairs, axis=1))
    return g.weighted_sum(g.Div(real, g.Sqrt(g.ReduceSum(real, [1]))), vectors)


def _ngram_logits(g: LayerGraph, layer: layers.NgramLogits, ids: str, mask: str) -> str:
    # A run's hash is a polynomial in its ids, so one product gives those of the runs of every length.
    lengths = range(LONGEST_RUN)
    powers = [[pow(HASH_FACTOR, last - at, HASH_MODULUS) if at <= last else 0 for at in lengths] for last in lengths]
    ids = g.Unsqueeze(g.Cast(g.Where(mask, ids, np.int32(-1)), to=INT64), [1])
    windows = g.Concat(*g.shifted(ids, lengths, axis=2, outside=-1).values(), axis=1)
    hashes = g.Mod(g.MatMul(powers, windows), HASH_MODULUS)
    buckets = [[layer.buckets if last else layer.vocabulary_size] for last in lengths]
    found = g.Flatten(g.Add(g.Mod(hashes, buckets), [[layer.vocabulary_size if last else 0] for last in lengths]))
    real = g.Cast(g.Flatten(g.Greater(windows, -1)), to=FLOAT)
    norm = g.ReduceSum(g.Mul(g.Gather(g.weight(layer.norms), found), real), [1])
    total = g.weighted_sum(real, g.Gather(g.weight(layer.table), found))
    return g.Add(g.Div(total, g.Sqrt(g.Max(norm, 1e-12))), g.weight(layer.bias))


def _bidirectional(g: LayerGraph, layer: keras.layers.Bidirectional, x: str, mask: str) -> str:
    rnn, cells = layer.forward_layer, (layer.forward_layer.cell, layer.backward_layer.cell)
    if type(rnn) not in (keras.layers.GRU, keras.layers.LSTM) or not rnn.return_sequences or not rnn.use_bias:
        raise NotConvertible(f"this use of {type(rnn).__name__}")
    is_gru, units = type(rnn) is keras.layers.GRU, rnn.units
    # ONNX puts an LSTM's output gate second, and Keras last.
    columns = (np.array([0, 1, 2] if is_gru else [0, 3, 1, 2])[:, None] * units + np.arange(units)).ravel()

    def both(name: str) -> str:
        ordered = (g.Gather(g.weight(getattr(cell, name)), columns, axis=-1) for cell in cells)
        return g.Concat(*(g.Unsqueeze(weight, [0]) for weight in ordered), axis=0)

    kernels = [g.Transpose(both(name), perm=[0, 2, 1]) for name in ("kernel", "recurrent_kernel")]
    bias = g.Reshape(both("bias"), [2, -1]) if is_gru else g.Pad(both("bias"), [0, 4 * units], "", [1])
    lengths = g.ReduceSum(g.Cast(mask, to=INT32), [1], keepdims=0)
    run, options = (g.GRU, {"linear_before_reset": 1}) if is_gru else (g.LSTM, {})
    time_first = g.Transpose(x, perm=[1, 0, 2])
    states = run(time_first, *kernels, bias, lengths, hidden_size=units, direction="bidirectional", **options)
    return g.Reshape(g.Transpose(states, perm=[2, 0, 1, 3]), [0, 0, 2 * units])


def _encoder(
    g: LayerGraph, layer: layers.TransformerEncoder, ids: str, mask: str, segment_ids: str | None = None
) -> object:
    weights = named_weights([layer])
    by_depth = onnx_encoder.encoder_states(
        g, lambda path: g.weight(weights[f"{layer.name}/{path}"]), layer.get_config(), ids, mask, segment_ids
    )
    states = g.Mul(by_depth[-1], g.column(mask))
    if not layer.inner_layers:
        return states
    return states, g.Mul(g.Concat(*(by_depth[depth] for depth in layer.inner_layers), axis=-1), g.column(mask))


def first_position(g: LayerGraph, _: object, x: str, key: object) -> str:
    if key != (slice(None), 0):
        raise NotConvertible("slicing")
    return g.Gather(x, 0, axis=1)


# By exact type, since a subclass may compute something else. Options that these ignore are caught by the check
# against the network.
CONVERTERS: dict[type, Callable[..., object]] = {
    AsLogits: _as_logits,
    keras.layers.Activation: lambda g, layer, x: _activated(g, layer.activation, x),
    keras.layers.Add: lambda g, layer, parts: g.Sum(*parts),
    keras.layers.Bidirectional: _bidirectional,
    keras.layers.Concatenate: lambda g, layer, parts: g.Concat(*parts, axis=layer.axis),
    keras.layers.Dense: _dense,
    keras.layers.Dropout: lambda g, layer, x: x,
    keras.layers.Embedding: lambda g, layer, ids: g.Gather(g.weight(layer.embeddings), ids),
    keras.layers.ReLU: _relu,
    keras.layers.UnitNormalization: lambda g, layer, x: onnx_encoder.normalized(g, x),
    layers.AttentionPooling: _attention_pooling,
    layers.BranchAverage: lambda g, layer, parts: g.Mul(g.Add(*parts), 0.5),
    layers.MaskedBidirectional: _bidirectional,
    layers.MaskedMaxPooling: lambda g, layer, x, mask: g.masked_max(x, mask),
    layers.MaskedMeanPooling: lambda g, layer, x, mask: g.masked_mean(x, mask),
    layers.NgramBag: _ngram_bag,
    layers.NgramLogits: _ngram_logits,
    layers.SafeBatchNorm: _batch_norm,
    layers.SentencePooling: lambda g, layer, x, mask: onnx_encoder.pooled(g, layer.modes, layer.skip, x, mask),
    layers.TextConvolution: _convolution,
    layers.TokenEmbedding: _token_embedding,
    layers.TransformerEncoder: _encoder,
}
