"""The ONNX graphs of a frozen encoder. They name their weights, and hold none."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper

from textclf.checkpoints.published_graph import INPUTS, OPERATORS, PREFIX
from textclf.export.onnx_encoder import dense, encoder_states, sentence_vectors
from textclf.export.onnx_graph import FLOAT, INPUT_TYPES, SequenceGraph
from textclf.settings import Architecture
from textclf.support.onnx_nodes import all_nodes

TOKEN_TABLE = "encoder/tokens"


class _FeatureGraph(SequenceGraph):
    """Computes what `build_ernie` gives its head. A key of `weights` ends in the weight's path."""

    def __init__(self, architecture: Architecture, weights: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self._weights, self._keys = weights, {key.rpartition(":")[2]: key for key in weights}
        paired, mask = architecture.get("paired"), "padding_mask"
        self.inputs = {name: kind for name, kind in INPUT_TYPES.items() if paired or name != "segment_ids"}
        inputs = "token_ids", mask, "segment_ids" if paired else None
        if OPERATORS in self._keys:
            self.states = [self._published_states(*inputs)]
        else:
            self.states = encoder_states(self, lambda path: self.weight(f"encoder/{path}"), architecture, *inputs)
        parts = [sentence_vectors(self, self.weight, architecture, self.states[-1], mask)]
        parts += [self.masked_mean(self.states[depth], mask) for depth in architecture.get("inner_layers", ())]
        self.features = self.Concat(*parts, axis=-1)

    def weight(self, path: str) -> str:
        return self.external(key, self._weights[key].shape) if (key := self._keys.get(path)) else path

    def _published_states(self, ids: str, mask: str, segment_ids: str | None) -> str:
        """Adds the operators of a publisher's graph."""
        published, shape = onnx.load_from_string(self._weights[self._keys[OPERATORS]].tobytes()).graph, self.Shape(ids)
        places = self.Expand(self.Range(0, self.Gather(shape, 1), 1), shape)
        values = ids, mask, segment_ids or self.Expand(0, shape), places
        given = {PREFIX + name: value for name, value in zip(INPUTS, values, strict=True)}
        for item in (item for item in published.input if item.name in given):
            self.Cast(given[item.name], to=item.type.tensor_type.elem_type, name=item.name)
        for node in all_nodes(published.node):
            node.input[:] = [self.weight(source) for source in node.input]
        self.nodes += published.node
        self.initializers |= {tensor.name: tensor for tensor in published.initializer}
        return self.Cast(published.output[0].name, to=FLOAT)


def feature_graph(architecture: Architecture, weights: Mapping[str, np.ndarray]) -> bytes:
    """Gives the features, and the states after each number of blocks. Our own blocks take the token table as input."""
    graph, width = _FeatureGraph(architecture, weights), architecture["hidden_dim"]
    outputs = [graph.output(graph.features, "features", "features")]
    outputs += [graph.output(states, f"states_{depth}", "length", width) for depth, states in enumerate(graph.states)]
    model = graph.model(graph.inputs, outputs)
    if OPERATORS not in weights:
        shape = architecture["vocabulary_size"], architecture.get("embedding_dim", width)
        model.graph.input.append(helper.make_tensor_value_info(TOKEN_TABLE, FLOAT, shape))
    return model.SerializeToString()


def classifier_graph(architecture: Architecture, weights: Mapping[str, np.ndarray], label_count: int) -> bytes:
    graph = _FeatureGraph(architecture, weights)
    logits = graph.output(dense(graph, graph.weight, "logits", graph.features), "logits", label_count)
    return graph.model(graph.inputs, [logits, graph.output(graph.features, "vectors", "features")]).SerializeToString()


def scaling(features: np.ndarray, hidden_dim: int, inner_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The centre, and a scale that gives each layer's part of the features a total variance of 1."""
    starts = part_starts(features.shape[1], hidden_dim, inner_count)
    spreads = np.sqrt(np.add.reduceat(features.var(axis=0), starts))
    return features.mean(axis=0), np.repeat(np.where(spreads, spreads, 1), np.diff([*starts, features.shape[1]]))


def part_starts(width: int, hidden_dim: int, inner_count: int) -> list[int]:
    """Where, among `width` features, the sentence vector begins, and the mean of each inner layer."""
    return [0, *range(width - inner_count * hidden_dim, width, hidden_dim)]
