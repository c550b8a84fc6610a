"""Readies a trained model for saving."""

from dataclasses import replace

from textclf.runtime.predictor import Engine
from textclf.runtime.stored_model import StoredModel


def with_graphs(model: StoredModel, engines: list[Engine] | None) -> StoredModel:
    """The model, with an ONNX graph for each network that is at hand and converts."""
    members = list(model.members)
    for index, engine in enumerate(engines or ()):
        if members[index].is_network and members[index].graph is None:
            from textclf.export.onnx_network import with_graph

            members[index] = with_graph(members[index], engine)
    return replace(model, members=members)
