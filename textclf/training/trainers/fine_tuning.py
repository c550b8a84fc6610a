"""Starts a network from a plan's pretrained weights, and gives each depth its learning rate."""

import keras
import numpy as np

from textclf.builders.pretrained_weights import load_checkpoint, load_vectors
from textclf.layers import TokenEmbedding, TransformerEncoder
from textclf.text.tokenizer import Tokenizer
from textclf.training.planning.initialization import Initialization


def load_pretrained(network: keras.Model, initialization: Initialization, tokenizer: Tokenizer) -> None:
    if encoder := initialization.kept_encoder:
        load_checkpoint(network, encoder)
    elif initialization.token_table:
        ids = np.arange(tokenizer.vocabulary_size)
        load_vectors(network, ids, initialization.token_table.token_vectors()[: len(ids)])
    elif vectors := initialization.vectors:
        found = {row: index for row, word in enumerate(vectors.words) if (index := tokenizer.token_id(word))}
        if found:
            load_vectors(network, np.array(list(found.values())), vectors.table[list(found)])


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


def from_frozen_states(network: keras.Model, output: keras.KerasTensor) -> keras.Model:
    """The layers up to `output`, with one more input, `frozen_states`, which takes the place of the frozen blocks."""
    encoder, ids, mask = network.get_layer("encoder"), network.input["token_ids"], network.input["padding_mask"]
    # A network that takes the first token's state has no more use for the mask.
    masks = [mask] if any(layer.name == "pooling" for layer in network.layers) else []
    above = keras.Model([encoder.output, *masks], output)
    above.supports_masking = True
    states = keras.Input((None, encoder.hidden_dim), name="frozen_states")
    inputs = {"token_ids": ids, "padding_mask": mask, "frozen_states": states}
    return keras.Model(inputs, above([encoder(ids, mask=mask, frozen_states=states), *masks]))
