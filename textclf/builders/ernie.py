"""The ERNIE-like classifier."""

from typing import Any

import keras

from textclf.builders.ends import POOLINGS, head, require_choice, text_inputs
from textclf.layers import TransformerEncoder


def build_ernie(
    vocabulary_size: int,
    label_count: int,
    *,
    paired: bool = False,
    pooling: str = "mean",
    dropout: float = 0.1,
    **encoder: Any,
) -> keras.Model:
    """A `TransformerEncoder` with random weights, to which the other keywords go, pooled.

    `pooling` is `"mean"`, `"max"`, `"attention"`, `"first"` for the first token's state, or `"pooler"` for that
    state through BERT's dense layer.
    """
    require_choice("pooling", pooling, (*POOLINGS, "first", "pooler"))
    inputs = text_inputs(paired)
    states = TransformerEncoder(vocabulary_size, dropout=dropout, name="encoder", **encoder)(
        inputs["token_ids"], mask=inputs["padding_mask"], segment_ids=inputs.get("segment_ids")
    )
    if pooling in POOLINGS:
        features = POOLINGS[pooling](name="pooling")(states, mask=inputs["padding_mask"])
    else:
        features = states[:, 0]
    if pooling == "pooler":
        features = keras.layers.Dense(features.shape[-1], activation="tanh", name="pooler")(features)
    return keras.Model(inputs, head([features], label_count, dropout), name="ernie")
