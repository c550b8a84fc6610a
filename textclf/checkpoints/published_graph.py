"""Reads a publisher's ONNX graph of an encoder, and parts it into its weights and the operators that use them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import compose, external_data_helper, helper, numpy_helper, version_converter

from textclf.errors import SettingsError
from textclf.settings import Architecture
from textclf.support.onnx_nodes import all_nodes
from textclf.version import OPSET

# Among the weights: the bytes of the graph without them. Its names all begin with `PREFIX`.
OPERATORS, PREFIX = "encoder/operators", "published/"
INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_STATES = ("last_hidden_state", "token_embeddings")
# ONNX's own operators, and those that ONNX Runtime has built in.
_DOMAINS = {"", "ai.onnx", "com.microsoft"}
_USUAL_POSITIONS = 512


@dataclass(frozen=True)
class PublishedGraph:
    architecture: Architecture
    # By the names under which the operators use them.
    weights: dict[str, np.ndarray]

    @classmethod
    def read(cls, name: str, path: Path, config: dict[str, Any]) -> "PublishedGraph":
        try:
            model = onnx.load(path, load_external_data=False)
            _keep_only_states(name, model)
            model = compose.add_prefix(model, PREFIX)
            weights = _take_weights(model.graph, path.parent)
            # While the weights are inputs, the converter knows their shapes and need not copy them.
            model = version_converter.convert_version(model, OPSET)
            width, tokens = _hidden_dim(model, config), config["vocab_size"]
        except SettingsError:
            raise
        except Exception as error:
            # protobuf and ONNX's C++ code raise errors with no base class in common.
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            raise _unusable(name, f"it cannot be read ({cause})") from None
        multiplied = {source for node in model.graph.node if node.op_type != "Gather" for source in node.input}
        architecture: Architecture = {
            "vocabulary_size": tokens,
            "hidden_dim": width,
            "layers": 1,
            "max_positions": config.get("max_position_embeddings", _USUAL_POSITIONS),
            "position_offset": 0,
            "graph_weights": sum(array.size for key, array in weights.items() if key in multiplied),
        }
        return cls(architecture, weights | {OPERATORS: np.frombuffer(model.SerializeToString(), np.uint8)})


def _keep_only_states(name: str, model: onnx.ModelProto) -> None:
    graph, stored = model.graph, {tensor.name for tensor in model.graph.initializer}
    inputs = [item for item in graph.input if item.name not in stored]
    if not (outputs := [item for item in graph.output if item.name in _STATES]):
        found = ", ".join(item.name for item in graph.output)
        raise _unusable(name, f"it gives {found}, and not the tokens' states as {_STATES[0]}")
    if unknown := [item.name for item in inputs if item.name not in INPUTS]:
        raise _unusable(name, f"it takes {unknown[0]}, which is no input of an encoder")
    if "attention_mask" not in [item.name for item in inputs]:
        raise _unusable(name, "it takes no attention_mask, so padding would change its results")
    if unknown := sorted({node.domain for node in all_nodes(graph.node)} - _DOMAINS):
        raise _unusable(name, f"it has operators of {unknown[0]}, which ONNX Runtime lacks")
    for field, kept in ((graph.input, inputs), (graph.output, outputs[:1]), (graph.value_info, [])):
        del field[:]
        field.extend(kept)


def _take_weights(graph: onnx.GraphProto, folder: Path) -> dict[str, np.ndarray]:
    """Make each matrix an input of the graph. The smaller tensors stay in it."""
    weights, names, kept = dict[str, np.ndarray](), {}, []
    for tensor in graph.initializer:
        if external_data_helper.uses_external_data(tensor):
            _read_external_data(tensor, folder)
        if tensor.data_type != onnx.TensorProto.FLOAT or len(tensor.dims) != 2:
            kept.append(tensor)
            continue
        key = names[tensor.name] = f"encoder/matrix_{len(weights):04d}"
        weights[key] = numpy_helper.to_array(tensor)
        graph.input.append(helper.make_tensor_value_info(key, tensor.data_type, tensor.dims))
    del graph.initializer[:]
    graph.initializer.extend(kept)
    for node in all_nodes(graph.node):
        node.input[:] = [names.get(source, source) for source in node.input]
    return weights


def _read_external_data(tensor: onnx.TensorProto, folder: Path) -> None:
    """Only from a file beside the graph. ONNX's own reader refuses the links that the hub's cache is made of."""
    place = external_data_helper.ExternalDataInfo(tensor)
    with (folder / Path(place.location).name).open("rb") as file:
        file.seek(place.offset or 0)
        tensor.raw_data = file.read(place.length or -1)
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def _hidden_dim(model: onnx.ModelProto, config: dict[str, Any]) -> int:
    stated = [size.dim_value for size in model.graph.output[0].type.tensor_type.shape.dim]
    return stated[-1] if stated and stated[-1] else config["hidden_size"]


def _unusable(name: str, cause: str) -> SettingsError:
    return SettingsError(
        f"The ONNX graph of {name} cannot be an encoder: {cause}. "
        "Export it for the task feature-extraction, or choose another checkpoint."
    )
