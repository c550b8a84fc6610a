"""The ONNX graphs of a frozen encoder. They name their weights, and hold none."""

from collections.abc import Mapping

import numpy as np
from onnx import helper

from textclf.export.onnx_encoder import dense, encoder_states, sentence_vectors
from textclf.export.onnx_graph import FLOAT, INPUT_TYPES, SequenceGraph
from textclf.settings import Architecture

TOKEN_TABLE = "encoder/tokens"


class _FeatureGraph(SequenceGraph):
    """Computes what `build_ernie` gives its head. A key of `weights` ends in the weight's path."""

    def __init__(self, architecture: Architecture, weights: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self._stored = {key.rpartition(":")[2]: (key, array.shape) for key, array in weights.items()}
        paired, mask = architecture.get("paired"), "padding_mask"
        self.inputs = {name: kind for name, kind in INPUT_TYPES.items() if paired or name != "segment_ids"}
        self.states = encoder_states(
            self,
            lambda path: self.weight(f"encoder/{path}"),
            architecture,
            "token_ids",
            mask,
            "segment_ids" if paired else None,
        )
        parts = [sentence_vectors(self, self.weight, architecture, self.states[-1], mask)]
        parts += [self.masked_mean(self.states[depth], mask) for depth in architecture.get("inner_layers", ())]
        self.features = self.Concat(*parts, axis=-1)

    def weight(self, path: str) -> str:
        return self.external(*self._stored[path]) if path in self._stored else path


def feature_graph(architecture: Architecture, weights: Mapping[str, np.ndarray]) -> bytes:
    """Takes the token table as one more input. Gives the features, and the states after each number of blocks."""
    graph, width = _FeatureGraph(architecture, weights), architecture["hidden_dim"]
    outputs = [graph.output(graph.features, "features", "features")]
    outputs += [graph.output(states, f"states_{depth}", "length", width) for depth, states in enumerate(graph.states)]
    model = graph.model(graph.inputs, outputs)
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
