"""A small notation for building an ONNX graph."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import TensorProto, helper, numpy_helper

from textclf.support.onnx_nodes import all_nodes
from textclf.version import OPSET

_IR_VERSION = 9

FLOAT, INT32, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL
INPUT_TYPES = {"token_ids": INT32, "padding_mask": BOOL, "segment_ids": INT32}
LOWEST = -1e30
_END = 2**31 - 1


class Graph:
    """`graph.Add(x, 1.0)` adds a node and returns its output's name. An input that is no name becomes a constant."""

    def __init__(self, prefix: str = "n") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: dict[str, TensorProto] = {}
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        if not operator[0].isupper():
            raise AttributeError(operator)

        def add_node(*inputs: object, outputs: int = 1, name: str | None = None, **attributes: Any) -> Any:
            sources = [item if isinstance(item, str) else self.constant(item) for item in inputs]
            names = [name] if name else [next(self._names) for _ in range(outputs)]
            self.nodes.append(helper.make_node(operator, sources, names, **attributes))
            return names[0] if outputs == 1 else names

        return add_node

    def external(self, name: str, shape: Sequence[int], dtype: DTypeLike = np.float32) -> str:
        """A weight that is not stored in the graph, but given to the session under this name."""
        tensor = TensorProto(name=name, dims=shape, data_type=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights")
        self.initializers[name] = tensor
        return name

    def output(self, value: str, name: str, *shape: int | str) -> onnx.ValueInfoProto:
        """Give a value its public name. `shape` follows the batch's axis."""
        self.Identity(value, name=name)
        return helper.make_tensor_value_info(name, FLOAT, ["batch", *shape])

    def model(self, inputs: Mapping[str, int], outputs: Sequence[onnx.ValueInfoProto]) -> onnx.ModelProto:
        """Each input is `(batch, length)`, of the type given."""
        used = {name for node in all_nodes(self.nodes) for name in node.input}
        graph = helper.make_graph(
            self.nodes,
            "textclf",
            [helper.make_tensor_value_info(name, kind, ["batch", "length"]) for name, kind in inputs.items()],
            outputs,
            [tensor for name, tensor in self.initializers.items() if name in used],
        )
        # A publisher's graph may have operators of ONNX Runtime's own.
        others = sorted({node.domain for node in all_nodes(self.nodes)} - {"", "ai.onnx"})
        opsets = [helper.make_opsetid("", OPSET), *(helper.make_opsetid(domain, 1) for domain in others)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="textclf")

    def constant(self, value: object) -> str:
        array, name = np.asarray(value), next(self._names)
        if not isinstance(value, np.ndarray | np.generic):
            array = array.astype({"f": np.float32, "i": np.int64, "b": np.bool_}[array.dtype.kind])
        self.initializers[name] = numpy_helper.from_array(array, name)
        return name


class SequenceGraph(Graph):
    """Adds the arithmetic of sequences that are padded on the right."""

    def column(self, mask: str) -> str:
        """The mask as 0 and 1, `(batch, length, 1)`."""
        return self.Unsqueeze(self.Cast(mask, to=FLOAT), [-1])

    def penalty(self, mask: str, axes: list[int]) -> str:
        return self.Unsqueeze(self.Where(mask, 0.0, LOWEST), axes)

    def along_length(self, tensor: str, start: int, end: int) -> str:
        return self.Slice(tensor, [start], [end or _END], [1])

    def shifted(self, tensor: str, offsets: range, axis: int, outside: int | None = None) -> dict[int, str]:
        """For each offset, what lies that far after each position. Past either end that is `outside`, or zero."""
        before, after = -offsets[0], offsets[-1]
        padded = self.Pad(tensor, [before, after], "" if outside is None else outside, [axis])
        return {at: self.Slice(padded, [before + at], [at - after or _END], [axis]) if at else tensor for at in offsets}

    def weighted_sum(self, shares: str, x: str) -> str:
        """`(batch, length)` shares of `(batch, length, features)` vectors."""
        return self.Squeeze(self.MatMul(self.Unsqueeze(shares, [1]), x), [1])

    def masked_mean(self, x: str, mask: str) -> str:
        real = self.Cast(mask, to=FLOAT)
        return self.weighted_sum(self.Div(real, self.ReduceSum(real, [1])), x)

    def masked_max(self, x: str, mask: str) -> str:
        return self.ReduceMax(self.Add(x, self.penalty(mask, [2])), [1], keepdims=0)
