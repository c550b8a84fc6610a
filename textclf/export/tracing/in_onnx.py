"""The `Operators` in ONNX's standard domain."""

import hashlib
from collections.abc import Sequence

import numpy as np
from onnx import helper

from textclf.export.onnx_graph import Graph

_OPERATORS = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "remainder": "Mod"},
    **{"negative": "Neg", "absolute": "Abs", "exp": "Exp", "log": "Log", "sqrt": "Sqrt", "matmul": "MatMul"},
    **{"less": "Less", "less_equal": "LessOrEqual", "greater": "Greater", "greater_equal": "GreaterOrEqual"},
    **{"equal": "Equal", "isnan": "IsNaN", "tanh": "Tanh", "where": "Where", "bitwise_xor": "BitwiseXor"},
    **{"logical_and": "And", "logical_or": "Or", "logical_not": "Not"},
}
# From this size on, a table of integers is stored in the narrowest type that holds it.
_LEAST_TO_NARROW = 256
_LARGEST = 2**63 - 1


class OnnxOperators:
    """A value is the name of a tensor in `graph`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._constants: dict[tuple[object, ...], str] = {}

    def constant(self, array: np.ndarray) -> str:
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        if key not in self._constants:
            if array.dtype == np.int64 and array.size >= _LEAST_TO_NARROW and array.min() >= 0:
                narrow = self._graph.constant(array.astype(np.min_scalar_type(array.max())))
                self._constants[key] = self.astype(narrow, array.dtype)
            else:
                self._constants[key] = self._graph.constant(array)
        return self._constants[key]

    def astype(self, value: str, dtype: np.dtype) -> str:
        return self._graph.Cast(value, to=helper.np_dtype_to_tensor_dtype(dtype))

    def elementwise(self, name: str, *values: str) -> str:
        graph = self._graph
        if name == "floor_divide":
            # Div rounds towards zero.
            return graph.Div(graph.Sub(values[0], graph.Mod(*values)), values[1])
        if name in ("maximum", "minimum"):
            # Not every build of ONNX Runtime has Max and Min for every type.
            return graph.Where((graph.Greater if name == "maximum" else graph.Less)(*values), *values)
        return getattr(graph, _OPERATORS[name])(*values)

    def reduce(self, name: str, value: str, axis: int) -> str:
        if name == "argmax":
            return self._graph.ArgMax(value, axis=axis, keepdims=0)
        if name == "cumsum":
            return self._graph.CumSum(value, self._integers(axis))
        return getattr(self._graph, f"Reduce{name.capitalize()}")(value, self._integers([axis]), keepdims=0)

    def take(self, value: str, indices: str, axis: int) -> str:
        return self._graph.Gather(value, indices, axis=axis)

    def expand_dims(self, value: str, axis: int) -> str:
        return self._graph.Unsqueeze(value, self._integers([axis]))

    def concatenate(self, values: Sequence[str], axis: int) -> str:
        return self._graph.Concat(*values, axis=axis)

    def length(self, value: str) -> str:
        return self.take(self._graph.Shape(value), self._integers(0), 0)

    def arange(self, stop: str) -> str:
        return self._graph.Range(self._integers(0), stop, self._integers(1))

    def rows(self, value: str, start: int | None, stop: int | None) -> str:
        return self._graph.Slice(value, self._integers([start or 0]), self._integers([stop or _LARGEST]))

    def ravel(self, value: str) -> str:
        return self._graph.Reshape(value, self._integers([-1]))

    def flatnonzero(self, mask: str) -> str:
        return self._graph.Squeeze(self._graph.NonZero(mask), self._integers([0]))

    def unique(self, values: str) -> tuple[str, str]:
        distinct, _, places = self._graph.Unique(values, outputs=3)
        return distinct, places

    def searchsorted(self, table: np.ndarray, values: str) -> str:
        """A binary search with every step written out, in a table that is padded to a power of two."""
        graph, bits = self._graph, len(table).bit_length()
        padding = self._integers([1, 2**bits - 1 - len(table)])
        padded = graph.Pad(self.constant(table), padding, self._integers(_LARGEST))
        below = self._integers(0)
        for bit in reversed(range(bits)):
            further = graph.Add(below, self._integers(2**bit))
            below = graph.Where(graph.Less(graph.Gather(padded, further), values), further, below)
        return below

    def segment_sum(self, values: str, segments: str, count: str, shape: Sequence[int | None]) -> str:
        """ScatterND would need no index for each element, but ONNX Runtime's loses sums between its threads."""
        graph, sizes = self._graph, self._graph.Shape(values)
        zero = graph.CastLike(self._integers(0), values)
        zeros = graph.Expand(zero, graph.Concat(self.expand_dims(count, 0), graph.Shape(values, start=1), axis=0))
        indices = graph.Expand(self.expand_dims(segments, 1), sizes) if len(shape) > 1 else segments
        return graph.ScatterElements(zeros, indices, values, reduction="add")

    def _integers(self, values: int | list[int]) -> str:
        return self.constant(np.array(values, np.int64))
