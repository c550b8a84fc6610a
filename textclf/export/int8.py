"""Stores a member's large weights in 8 bits, and has its graph multiply in integers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
import onnx

from textclf.export.onnx_graph import FLOAT, Graph
from textclf.model.member import SCALE_SUFFIX, Member

Serialized = TypeVar("Serialized", bytes, bytes | None)

_MIN_SIZE = 1024
# A shorter row would save little with a scale of its own.
_LEAST_ROW = 16
# Without VNNI, x86 adds pairs of 8-bit products in 16 bits, which weights of the full range would overflow.
_MATRIX_RANGE, _RANGE = 63, 127


def quantized(member: Member) -> Member:
    if member.is_int8:
        return member
    graph, weights = quantize(member.graph, member.weights)
    return replace(member, weights=weights, graph=graph)


def quantize(graph: Serialized, floats: Mapping[str, np.ndarray]) -> tuple[Serialized, dict[str, np.ndarray]]:
    model = onnx.load_from_string(graph) if graph else None
    nodes = list(model.graph.node) if model else []
    matrices = {node.input[1] for node in nodes if node.op_type == "MatMul"}
    weights = dict(floats)
    for name, array in floats.items():
        # The head is small, and an error in it would go straight into the scores.
        if array.ndim > 1 and array.size >= _MIN_SIZE and "logits/" not in name:
            by_column = name in matrices or model is None or array.shape[-1] < _LEAST_ROW
            largest = np.abs(array).max(axis=0 if by_column else -1, keepdims=True)
            scale = np.maximum(largest, 1e-20) / (_MATRIX_RANGE if name in matrices else _RANGE)
            weights |= {name: np.round(array / scale).astype(np.int8), name + SCALE_SUFFIX: scale.astype(np.float32)}
    return _rewritten(model, weights) if model else graph, weights


def _rewritten(model: onnx.ModelProto, weights: dict[str, np.ndarray]) -> bytes:
    graph = Graph("q")
    graph.initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    for name, array in weights.items():
        graph.external(name, array.shape, array.dtype)
    for node in model.graph.node:
        packed = [name + SCALE_SUFFIX in weights for name in node.input]
        if node.op_type == "MatMul" and packed == [False, True]:
            _integer_product(graph, node.input[0], node.input[1], node.output[0])
        elif node.op_type == "Gather" and packed[0] and not node.attribute:
            (table, ids), scales = node.input, node.input[0] + SCALE_SUFFIX
            scales = graph.Gather(scales, ids) if len(weights[scales]) > 1 else graph.Squeeze(scales, [0])
            graph.Mul(graph.Cast(graph.Gather(table, ids), to=FLOAT), scales, name=node.output[0])
        else:
            # These are multiplied out once, when the session opens.
            for place in np.flatnonzero(packed).tolist():
                node.input[place] = graph.Mul(graph.Cast(node.input[place], to=FLOAT), node.input[place] + SCALE_SUFFIX)
            graph.nodes.append(node)
    rewritten = graph.model({}, model.graph.output)
    rewritten.graph.input.extend(model.graph.input)
    return rewritten.SerializeToString()


def _integer_product(graph: Graph, left: str, matrix: str, output: str) -> None:
    """Each token gets a scale of its own. One for the whole batch would make a text's scores depend on the others."""
    rows, zero = graph.Flatten(left, axis=-1), np.uint8(128)
    high, low = (reduce(rows, [1], keepdims=0) for reduce in (graph.ReduceMax, graph.ReduceMin))
    steps = graph.Max(graph.Mul(high, 1 / _RANGE), graph.Mul(low, -1 / _RANGE), 1e-20)
    whole = graph.QuantizeLinear(rows, steps, graph.Expand(zero, graph.Shape(steps)), axis=0)
    product = graph.DequantizeLinear(graph.MatMulInteger(whole, matrix, zero), steps, axis=0)
    shape = graph.Concat(graph.Shape(left, end=-1), graph.Shape(matrix, start=1), axis=0)
    graph.Reshape(graph.Mul(product, graph.Reshape(matrix + SCALE_SUFFIX, [-1])), shape, name=output)
