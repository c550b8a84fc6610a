"""Converts a network through Keras's own ONNX export, for layers that `onnx_layers.py` has no entry for."""

import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import keras
import numpy as np
import onnx
from onnx import helper, numpy_helper

from textclf.export.onnx_graph import INPUT_TYPES, Graph
from textclf.layers.ops.fast_ops import for_the_cpu
from textclf.networks.inputs import structure_inputs
from textclf.support.tensorflow_start import quiet

# The newest that tf2onnx writes. Its operators mean the same in textclf's opset.
_EXPORTED_OPSET = 18


def exported(network: keras.Model, weights: Mapping[str, np.ndarray], sample: Mapping[str, np.ndarray]) -> bytes:
    """A graph with the interface of `onnx_network.convert`'s, for inputs of the names and types in `sample`."""
    length = next((tensor.shape[1] for tensor in getattr(network, "inputs", None) or ()), None)
    specs = {
        name: keras.InputSpec(shape=(None, length), dtype=array.dtype.name, name=name) for name, array in sample.items()
    }
    with tempfile.TemporaryDirectory() as folder, _silently(), for_the_cpu():
        path, signature = Path(folder) / "model.onnx", [structure_inputs(network, specs)]
        network.export(str(path), "onnx", verbose=False, input_signature=signature, opset_version=_EXPORTED_OPSET)
        inner = onnx.load(path).graph
    graph = Graph("textclf_")
    _share_weights(graph, inner, weights)
    _replace_erfc(inner)
    graph.nodes += inner.node
    for node in graph.nodes:
        # PyTorch and JAX may have taken the name of the output.
        for names in (node.input, node.output):
            names[:] = ["exported_logits" if name == "logits" else name for name in names]
    last = "exported_logits" if inner.output[0].name == "logits" else inner.output[0].name
    logits = graph.output(graph.Cast(last, to=onnx.TensorProto.FLOAT), "logits", "labels")
    return graph.model({item.name: INPUT_TYPES[item.name] for item in inner.input}, [logits]).SerializeToString()


def _share_weights(graph: Graph, inner: onnx.GraphProto, weights: Mapping[str, np.ndarray]) -> None:
    """Refer to the stored weights where the export has a copy of one, so that a model folder holds each once."""
    for tensor in inner.initializer:
        array = numpy_helper.to_array(tensor)
        same = (key for key, weight in weights.items() if weight.dtype == array.dtype and np.array_equal(weight, array))
        if array.ndim > 1 and (key := next(same, None)):
            graph.Identity(graph.external(key, array.shape, array.dtype), name=tensor.name)
        else:
            graph.initializers[tensor.name] = tensor


def _replace_erfc(graph: onnx.GraphProto) -> None:
    """TensorFlow's GELU uses Erfc, which tf2onnx passes on although ONNX has no such operator."""
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _replace_erfc(attribute.g)
        if node.op_type != "Erfc":
            nodes.append(node)
            continue
        erf, one = f"{node.output[0]}_erf", f"{node.output[0]}_one"
        nodes += [
            helper.make_node("Erf", node.input, [erf]),
            helper.make_node("Constant", [], [one], value_float=1.0),
            helper.make_node("Sub", [one, erf], node.output),
        ]
    if len(nodes) > len(graph.node):
        graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))


@contextmanager
def _silently() -> Iterator[None]:
    """The converters log whole tracebacks, and whoever calls them says in one line what went wrong."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("tf2onnx", "tensorflow"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        with quiet(), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
