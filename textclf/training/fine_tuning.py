"""Puts pretrained weights into a network, and gives each depth its learning rate."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import keras
import numpy as np

from textclf.errors import SettingsError
from textclf.layers import TokenEmbedding, TransformerEncoder
from textclf.pretrained.vectors import principal_components
from textclf.text.tokenizer import Tokenizer
from textclf.training.start import Start

if TYPE_CHECKING:
    from textclf.pretrained.checkpoint import Pretrained

# The standard deviation that pretrained vectors are scaled to.
_VECTOR_SCALE = 0.1


def load_start(network: keras.Model, start: Start, tokenizer: Tokenizer) -> None:
    if start.encoder:
        load_checkpoint(network, start.encoder)
    elif start.checkpoint:
        ids = np.arange(tokenizer.vocabulary_size)
        _load_vectors(network, ids, start.checkpoint.token_vectors()[: len(ids)])
    elif start.vectors:
        found = {row: index for row, word in enumerate(start.vectors.words) if (index := tokenizer.token_id(word))}
        if found:
            _load_vectors(network, np.array(list(found.values())), start.vectors.table[list(found)])


def _load_vectors(network: keras.Model, ids: np.ndarray, vectors: np.ndarray) -> None:
    """Other tokens, and the columns beyond the vectors' size, keep their random start."""
    embeddings = network.get_layer("embedding").embeddings
    table, vectors = embeddings.numpy(), principal_components(vectors, embeddings.shape[1])
    table[ids, : vectors.shape[1]] = _VECTOR_SCALE * vectors
    embeddings.assign(table)


def named_weights(layers: Iterable[keras.layers.Layer], prefix: str = "") -> dict[str, keras.Variable]:
    """The layers' weights, under the names that `tensor_names` uses."""
    found: dict[str, keras.Variable] = {}
    for layer in layers:
        own = (*layer._trainable_variables, *layer._non_trainable_variables)
        found |= {f"{prefix}{layer.name}/{weight.name}": weight for weight in own}
        found |= named_weights(layer._layers, f"{prefix}{layer.name}/")
    return found


def load_checkpoint(network: keras.Model, checkpoint: "Pretrained") -> None:
    """Every weight below the head is set, or this fails."""
    unset = named_weights(layer for layer in network.layers if layer.name != "logits")
    for path, array in checkpoint.weights():
        if not np.isfinite(array).all():
            raise SettingsError(f"{checkpoint.name} holds NaN or infinity in {path}. Download it again.")
        unset.pop(path).assign(array)
    if unset:
        raise SettingsError(f"{checkpoint.name} has no tensor for {min(unset)}. Choose another checkpoint.")


def rate_factors(network: keras.Model, decay: float) -> dict[int, float]:
    """By the `id` of a weight, what its learning rate is multiplied by: `decay` once for each block above it."""
    factors: dict[int, float] = {}
    for encoder in (layer for layer in network.layers if isinstance(layer, TransformerEncoder)):
        factors |= {id(weight): decay ** len(encoder.blocks) for weight in encoder.weights}
        for above, block in enumerate(reversed(encoder.blocks)):
            factors |= {id(weight): decay**above for weight in block.weights}
    for embedding in (layer for layer in network.layers if isinstance(layer, TokenEmbedding)):
        factors[id(embedding.embeddings)] = decay
    return factors
