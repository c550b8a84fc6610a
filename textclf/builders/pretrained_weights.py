"""Puts a checkpoint's tensors, or pretrained token vectors, into a network."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import keras
import numpy as np

from textclf.checkpoints.vectors import principal_components
from textclf.errors import SettingsError
from textclf.support import keras_internals

if TYPE_CHECKING:
    from textclf.checkpoints.checkpoint import Pretrained

# The standard deviation that pretrained vectors are scaled to.
_VECTOR_SCALE = 0.1


def load_vectors(network: keras.Model, ids: np.ndarray, vectors: np.ndarray) -> None:
    """Set the embeddings of the tokens `ids`. Other tokens, and columns beyond the vectors' size, stay random."""
    embeddings = network.get_layer("embedding").embeddings
    table, vectors = embeddings.numpy(), principal_components(vectors, embeddings.shape[1])
    table[ids, : vectors.shape[1]] = _VECTOR_SCALE * vectors
    embeddings.assign(table)


def named_weights(layers: Iterable[keras.layers.Layer], prefix: str = "") -> dict[str, keras.Variable]:
    """The layers' weights, under the names that `tensor_names` uses."""
    found: dict[str, keras.Variable] = {}
    for layer in layers:
        found |= {f"{prefix}{layer.name}/{weight.name}": weight for weight in keras_internals.own_weights(layer)}
        found |= named_weights(keras_internals.sublayers(layer), f"{prefix}{layer.name}/")
    return found


def load_checkpoint(network: keras.Model, checkpoint: "Pretrained") -> None:
    """Set every weight below the head, or fail: none is left at a random value."""
    unset = named_weights(layer for layer in network.layers if layer.name != "logits")
    for path, array in checkpoint.weights():
        unset.pop(path).assign(array)
    if unset:
        raise SettingsError(f"{checkpoint.name} has no tensor for {min(unset)}. Choose another checkpoint.")
