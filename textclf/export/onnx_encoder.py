"""A pretrained encoder in ONNX operators, from its sizes and the names of its weights, so without Keras."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from textclf.export.onnx_graph import FLOAT, LOWEST, SequenceGraph
from textclf.settings import Architecture
from textclf.text.distances import MAX_DISTANCE, distance_buckets, rotation_frequencies

# From the path of a weight, such as "block_0/expansion/kernel", to its name in the graph.
Weights = Callable[[str], str]

ACTIVATIONS: dict[str, tuple[str, dict[str, str]]] = {
    "linear": ("Identity", {}),
    "tanh": ("Tanh", {}),
    "relu": ("Relu", {}),
    "gelu": ("Gelu", {"approximate": "none"}),
    "gelu_tanh": ("Gelu", {"approximate": "tanh"}),
}


def encoder_states(
    g: SequenceGraph, weight: Weights, sizes: Mapping[str, Any], ids: str, mask: str, segment_ids: str | None
) -> list[str]:
    """The states before the first block and after each one. `sizes` are the keywords of `TransformerEncoder`."""
    if sizes.get("rotary_attention"):
        return _rotary_states(g, weight, sizes, ids, mask)
    length, offset = g.Gather(g.Shape(ids), 1), sizes["position_offset"]
    x = g.Add(g.Gather(weight("tokens"), ids), g.Gather(weight("positions"), g.Range(offset, g.Add(length, offset), 1)))
    if sizes["segment_count"]:
        segments = 0 if segment_ids is None else g.Min(segment_ids, np.int32(sizes["segment_count"] - 1))
        x = g.Add(x, g.Gather(weight("segments"), segments))
    if sizes["task_count"]:
        x = g.Add(x, g.Gather(weight("tasks"), 0))
    x, penalty = _norm(g, weight, "norm", x, sizes), g.penalty(mask, [1, 2])
    if sizes.get("embedding_dim", sizes["hidden_dim"]) != sizes["hidden_dim"]:
        x = dense(g, weight, "projection", x)
    if sizes.get("relative_buckets"):
        places = g.Range(0, length, 1)
        distances = g.Clip(g.Sub(g.Unsqueeze(places, [0]), g.Unsqueeze(places, [1])), -MAX_DISTANCE, MAX_DISTANCE)
        buckets = g.Gather(distance_buckets(sizes["relative_buckets"]), g.Add(distances, MAX_DISTANCE))
        penalty = g.Add(penalty, g.Transpose(g.Gather(weight("distances"), buckets), perm=[2, 0, 1]))
    states = [x]
    for depth in range(sizes["layers"]):
        states.append(_block(g, weight, f"block_{depth}", states[-1], penalty, sizes))
    return states


def sentence_vectors(g: SequenceGraph, weight: Weights, architecture: Architecture, states: str, mask: str) -> str:
    """What `build_ernie` makes of the last states."""
    pooling = architecture["pooling"]
    modes = ["first" if pooling == "pooler" else pooling] if isinstance(pooling, str) else pooling
    x = pooled(g, modes, architecture.get("unpooled_tokens", 0), states, mask)
    x = dense(g, weight, "pooler", x, "tanh") if pooling == "pooler" else x
    for number, step in enumerate(architecture.get("projections", ())):
        if step == "normalize":
            x = normalized(g, x)
        else:
            x = dense(g, weight, f"projection_{number}", x, step["activation"], step["use_bias"])
    return x


def pooled(g: SequenceGraph, modes: Sequence[str], skip: int, x: str, mask: str) -> str:
    """`SentencePooling`."""
    places = g.CumSum(g.Expand(1.0, g.Shape(mask)), 1)
    mask = g.And(mask, g.Greater(places, float(skip))) if skip else mask
    real = g.Cast(mask, to=FLOAT)

    def total(weights: str) -> str:
        return g.Max(g.ReduceSum(weights, [1]), 1.0)

    shares = {
        "first": lambda: g.Cast(g.Equal(places, skip + 1.0), to=FLOAT),
        "last": lambda: g.Cast(g.Equal(places, g.Add(total(real), float(skip))), to=FLOAT),
        "mean": lambda: g.Div(real, total(real)),
        "root_mean": lambda: g.Div(real, g.Sqrt(total(real))),
        "weighted_mean": lambda: g.Div(weights := g.Mul(real, places), total(weights)),
    }
    parts = [g.masked_max(x, mask) if mode == "max" else g.weighted_sum(shares[mode](), x) for mode in modes]
    return g.Concat(*parts, axis=-1) if len(parts) > 1 else parts[0]


def normalized(g: SequenceGraph, x: str) -> str:
    return g.Div(x, g.Max(g.ReduceL2(x, [-1]), 1e-12))


def dense(g: SequenceGraph, weight: Weights, name: str, x: str, activation: str = "linear", bias: bool = True) -> str:
    x = g.MatMul(x, weight(f"{name}/kernel"))
    x = g.Add(x, weight(f"{name}/bias")) if bias else x
    operator, options = ACTIVATIONS[activation]
    return x if activation == "linear" else getattr(g, operator)(x, **options)


def _norm(g: SequenceGraph, weight: Weights, name: str, x: str, sizes: Mapping[str, Any]) -> str:
    parts = ("gamma",) if sizes.get("rotary_attention") else ("gamma", "beta")
    return g.LayerNormalization(x, *(weight(f"{name}/{part}") for part in parts), epsilon=sizes["norm_epsilon"])


def _attended(
    g: SequenceGraph, joined: str, penalty: str, sizes: Mapping[str, Any], with_positions: Callable[[str], str] = str
) -> str:
    """`joined` has each token's query, key and value."""
    width = sizes["hidden_dim"]
    size = width // sizes["heads"]
    heads = g.Transpose(g.Reshape(joined, [0, 0, -1, size]), perm=[0, 2, 1, 3])
    query, key, value = g.Split(heads, axis=1, num_outputs=3, outputs=3)
    scores = g.MatMul(with_positions(query), g.Transpose(with_positions(key), perm=[0, 1, 3, 2]))
    weights = g.Softmax(g.Add(g.Mul(scores, 1 / math.sqrt(size)), penalty))
    return g.Reshape(g.Transpose(g.MatMul(weights, value), perm=[0, 2, 1, 3]), [0, 0, width])


def _block(g: SequenceGraph, weight: Weights, name: str, x: str, penalty: str, sizes: Mapping[str, Any]) -> str:
    attended = _attended(g, dense(g, weight, f"{name}/query_key_value", x), penalty, sizes)
    attended = dense(g, weight, f"{name}/attention_output", attended)
    x = _norm(g, weight, f"{name}/attention_norm", g.Add(x, attended), sizes)
    wide = dense(g, weight, f"{name}/expansion", x, sizes["activation"])
    return _norm(g, weight, f"{name}/output_norm", g.Add(x, dense(g, weight, f"{name}/contraction", wide)), sizes)


def _rotary_states(g: SequenceGraph, weight: Weights, sizes: Mapping[str, Any], ids: str, mask: str) -> list[str]:
    """ModernBERT's, of `RotaryBlock`s."""
    places = g.Unsqueeze(g.Cast(g.Range(0, g.Gather(g.Shape(ids), 1), 1), to=FLOAT), [1])
    distances, padding = g.Abs(g.Sub(places, g.Transpose(places))), g.penalty(mask, [1, 2])
    operator, options = ACTIVATIONS[sizes["activation"]]

    @cache
    def rotation(theta: float) -> Callable[[str], str]:
        angles = g.Mul(places, rotation_frequencies(theta, sizes["hidden_dim"] // sizes["heads"]))
        return partial(_rotated, g, g.Cos(angles), g.Sin(angles))

    @cache
    def penalty(reach: int) -> str:
        return g.Where(g.LessOrEqual(distances, float(reach)), padding, LOWEST) if reach else padding

    states = [x := _norm(g, weight, "norm", g.Gather(weight("tokens"), ids), sizes)]
    for depth, attention in enumerate(sizes["rotary_attention"][: sizes["layers"]]):
        name = f"block_{depth}"
        normed = _norm(g, weight, f"{name}/attention_norm", x, sizes) if depth else x
        joined = dense(g, weight, f"{name}/query_key_value", normed, bias=False)
        attended = _attended(g, joined, penalty(attention["reach"]), sizes, rotation(attention["theta"]))
        x = g.Add(x, dense(g, weight, f"{name}/attention_output", attended, bias=False))
        wide = dense(g, weight, f"{name}/expansion", _norm(g, weight, f"{name}/expansion_norm", x, sizes), bias=False)
        expanded, gates = g.Split(wide, axis=-1, num_outputs=2, outputs=2)
        gated = g.Mul(getattr(g, operator)(expanded, **options), gates)
        states.append(x := g.Add(x, dense(g, weight, f"{name}/contraction", gated, bias=False)))
    return [_norm(g, weight, "last_norm", x, sizes) for x in states]


def _rotated(g: SequenceGraph, cosines: str, sines: str, heads: str) -> str:
    first, second = g.Split(heads, axis=-1, num_outputs=2, outputs=2)
    turned = g.Sub(g.Mul(first, cosines), g.Mul(second, sines)), g.Add(g.Mul(second, cosines), g.Mul(first, sines))
    return g.Concat(*turned, axis=-1)
