"""Converts a Keras network to the graph that `Predictor` runs, and checks the two against each other."""

import inspect
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from textclf import keras_internals
from textclf.export.onnx_graph import INPUT_TYPES
from textclf.export.onnx_layers import CONVERTERS, LayerGraph, NotConvertible, first_position
from textclf.findings import Finding, warn
from textclf.layers import fast_ops
from textclf.networks.keras_engine import KerasEngine
from textclf.networks.recovery import Recovery
from textclf.runtime.engines.onnx import OnnxEngine
from textclf.runtime.stored_model import Member
from textclf.settings import OWN_BUILDER, MachineSettings

_TOLERANCE = 1e-4


def with_graph(member: Member, engine: Any) -> tuple[Member, list[Finding]]:
    """The member with its graph; or without one, and a warning of why, if its network does not convert."""
    try:
        graph = convert(engine.network, member.weights)
        store: Any = member.tokenizer.encode(member.tokenizer.probe_texts())
        rows = np.arange(len(store))
        found = OnnxEngine(graph, member.weights).logits(store, rows)
        wanted = _exact_logits(engine, store, rows)
        if (gap := np.abs(wanted - found).max()) <= _TOLERANCE * max(1.0, np.abs(wanted).max()):
            return replace(member, graph=graph), []
        cause = f"its ONNX form gives logits that differ by {gap:.2g}, perhaps because of an option of a layer"
    except ImportError as error:
        message = f"ONNX Runtime does not load ({error}), so this model will need TensorFlow. Run textclf doctor."
        return member, [warn("no_onnx_runtime", message)]
    except NotConvertible as error:
        cause = f"it has no ONNX form, because of {error}"
    except Exception as error:
        # Whatever a builder of the user's does to the converters, the trained model must still be saved.
        cause = f"it has no ONNX form, because converting it failed ({type(error).__name__}: {str(error)[:200]})"
    needs = "TensorFlow, and your builder" if member.settings.builder == OWN_BUILDER else "TensorFlow"
    return member, [
        warn("no_onnx_graph", f"The network will be slow to predict: {cause}. Predicting will need {needs}.")
    ]


def _exact_logits(engine: Any, store: Any, rows: np.ndarray) -> np.ndarray:
    """From Ampere on, a GPU multiplies in TensorFloat-32, which is good to only three digits."""
    if not fast_ops.has_gpu():
        return engine.logits(store, rows)
    with fast_ops.for_the_cpu():
        return KerasEngine(engine.network, Recovery.for_network(engine.network, MachineSettings())).logits(store, rows)


def convert(network: keras.Model, weights: dict[str, np.ndarray]) -> bytes:
    """The graph names each weight by its key in `weights`, and holds none of them."""
    if (nodes := keras_internals.layer_calls(network)) is None:
        raise NotConvertible("its being no functional model")
    by_path = {key.partition(":")[2]: key for key in weights}
    in_order = [by_path.get(weight.path) for weight in network.weights]
    keys = in_order if set(in_order) == weights.keys() else sorted(weights)
    graph = LayerGraph({id(weight): str(key) for weight, key in zip(network.weights, keys, strict=True)})
    names = [tensor.name for tensor in network.inputs] if len(network.inputs) > 1 else ["token_ids"]
    if not set(names) <= INPUT_TYPES.keys():
        raise NotConvertible("the names of its inputs")
    values: dict[int, object] = {id(tensor): name for tensor, name in zip(network.inputs, names, strict=True)}
    for node in nodes:
        outputs = _converted(graph, node, values)
        values |= zip(map(id, node.outputs), outputs if len(node.outputs) > 1 else [outputs], strict=True)
    logits = graph.output(str(values[id(network.outputs[0])]), "logits", network.outputs[0].shape[-1])
    return graph.model({name: INPUT_TYPES[name] for name in names}, [logits]).SerializeToString()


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
