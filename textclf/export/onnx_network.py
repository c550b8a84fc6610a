"""Converts a Keras network to the graph that `Predictor` runs, and checks the two against each other."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

import keras
import numpy as np

from textclf.export.keras_onnx import exported
from textclf.export.onnx_graph import INPUT_TYPES
from textclf.export.onnx_layers import CONVERTERS, LayerGraph, NotConvertible, first_position
from textclf.findings import Finding, warn
from textclf.layers.ops import fast_ops
from textclf.model.engines.onnx import OnnxEngine
from textclf.model.member import Member
from textclf.networks.build import keys_in_network_order
from textclf.networks.imported import EagerEngine
from textclf.settings import FROM_KERAS, OWN_BUILDER, MachineSettings
from textclf.support import keras_internals

_TOLERANCE = 1e-4


def with_graph(member: Member, engine: Any) -> tuple[Member, list[Finding]]:
    """The member with its graph; or without one, and a warning of why, if its network does not convert."""
    store: Any = member.tokenizer.encode(member.tokenizer.probe_texts())
    sample = store.padded(np.arange(len(store)))
    for write in (convert, partial(exported, sample=sample)):
        try:
            graph = write(engine.network, member.weights)
            if (cause := _difference(graph, member, engine, store)) is None:
                return replace(member, graph=graph), []
        except ImportError as error:
            if "onnxruntime" in str(error):
                message = f"ONNX Runtime does not load ({error}), so this model will need TensorFlow."
                return member, [warn("no_onnx_runtime", f"{message} Run textclf doctor.")]
            cause = f"Keras's ONNX export lacks a library ({error})"
        except Exception as error:
            # Whatever a network of the user's does to the converters, the trained model must still be saved.
            cause = f"converting it failed ({' '.join(str(error.__cause__ or error).split())[:300]})"
    is_rebuilt = member.settings.builder not in (OWN_BUILDER, FROM_KERAS) or "keras_config" in member.architecture
    needs = "TensorFlow" if is_rebuilt else "TensorFlow, and your own code as builder="
    message = f"The network has no ONNX form: {cause}. Predicting will be slow, and need {needs}."
    return member, [warn("no_onnx_graph", f"{message} It will not run in textclf-slim.")]


def _difference(graph: bytes, member: Member, engine: Any, store: Any) -> str | None:
    """How the graph differs from the network, in a batch or for one text: an export may have fixed a shape."""
    runner = OnnxEngine(graph, member.weights, member.settings.threads)
    for rows in (np.arange(len(store)), np.array([len(store) - 1])):
        found, wanted = runner.logits(store, rows), _exact_logits(engine, store, rows)
        if member.architecture.get("final_activation") == "sigmoid":
            # Near a probability of 1, the last digit moves the logit far.
            found, wanted = np.tanh(found / 2), np.tanh(wanted / 2)
        if not (gap := np.abs(wanted - found).max()) <= _TOLERANCE * max(1.0, np.abs(wanted).max()):
            return f"converted, it gives logits that differ by {gap:.2g}"
    return None


def _exact_logits(engine: Any, store: Any, rows: np.ndarray) -> np.ndarray:
    """From Ampere on, a GPU multiplies in TensorFloat-32, which is good to only three digits."""
    if isinstance(engine, EagerEngine) or not fast_ops.has_gpu():
        return engine.logits(store, rows)
    from textclf.networks.keras_engine import KerasEngine
    from textclf.networks.recovery import Recovery

    with fast_ops.for_the_cpu():
        return KerasEngine(engine.network, Recovery.for_network(engine.network, MachineSettings())).logits(store, rows)


def convert(network: keras.Model, weights: dict[str, np.ndarray]) -> bytes:
    """The graph names each weight by its key in `weights`, and holds none of them."""
    if (nodes := keras_internals.layer_calls(network)) is None:
        raise NotConvertible("its being no functional model")
    keys = keys_in_network_order(network, weights)
    graph = LayerGraph({id(weight): key for weight, key in zip(network.weights, keys, strict=True)})
    names = [tensor.name for tensor in network.inputs] if len(network.inputs) > 1 else ["token_ids"]
    if not set(names) <= INPUT_TYPES.keys():
        raise NotConvertible("the names of its inputs")
    values: dict[int, object] = {id(tensor): name for tensor, name in zip(network.inputs, names, strict=True)}
    for node in nodes:
        outputs = _converted(graph, node, values)
        values |= zip(map(id, node.outputs), outputs if len(node.outputs) > 1 else [outputs], strict=True)
    results = [graph.output(str(values[id(network.outputs[0])]), "logits", network.outputs[0].shape[-1])]
    if {"encoder", "logits"} <= {layer.name for layer in network.layers}:
        results.append(graph.output(str(values[id(network.get_layer("logits").input)]), "vectors", "features"))
    return graph.model({name: INPUT_TYPES[name] for name in names}, results).SerializeToString()


def _converted(graph: LayerGraph, node: Any, values: dict[int, object]) -> Any:
    def value(item: object) -> object:
        if isinstance(item, list):
            return [value(part) for part in item]
        return values[id(item)] if isinstance(item, keras.KerasTensor) else item

    kind = type(node.operation)
    converter = first_position if kind.__name__ == "GetItem" else CONVERTERS.get(kind)
    if converter is None:
        raise NotConvertible(kind.__name__)
    given = {name: item for name, item in node.arguments.kwargs.items() if item is not None}
    if given.pop("training", False):
        raise NotConvertible(f"{kind.__name__} in training mode")
    if isinstance(given.get("mask"), list) and not any(item is not None for item in given["mask"]):
        del given["mask"]
    try:
        arguments = inspect.signature(converter).bind(
            graph, node.operation, *map(value, node.arguments.args), **{key: value(item) for key, item in given.items()}
        )
    except (TypeError, KeyError):
        raise NotConvertible(f"this use of {kind.__name__}") from None
    return converter(*arguments.args, **arguments.kwargs)
