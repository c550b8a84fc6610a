"""The ERNIE-like classifier."""

from collections.abc import Sequence
from typing import Any, Literal

import keras

from textclf.builders.ends import POOLINGS, LabelCount, head, logit_count, require_choice, split_by_target, text_inputs
from textclf.layers import MaskedMeanPooling, SentencePooling, TransformerEncoder
from textclf.layers.ops.masking import Tensor
from textclf.settings import Projection


def build_ernie(
    vocabulary_size: int,
    label_count: LabelCount,
    *,
    paired: bool = False,
    pooling: str | Sequence[str] = "mean",
    dropout: float = 0.1,
    unpooled_tokens: int = 0,
    projections: Sequence[Projection | Literal["normalize"]] = (),
    **encoder: Any,
) -> keras.Model:
    """A `TransformerEncoder` with random weights, to which the other keywords go, pooled.

    `pooling` is `"mean"`, `"max"`, `"attention"`, `"first"` for the first token's state, `"pooler"` for that
    state through BERT's dense layer, or a list of the modes of `SentencePooling`, which skips `unpooled_tokens`.
    Each of `projections` is then applied: the keywords of a `Dense`, or `"normalize"`. The head also gets the mean
    states of any `inner_layers`.
    """
    inputs = text_inputs(paired)
    mask = inputs["padding_mask"]
    layer = TransformerEncoder(vocabulary_size, dropout=dropout, name="encoder", **encoder)
    outputs = layer(inputs["token_ids"], mask=mask, segment_ids=inputs.get("segment_ids"))
    states, *inner = outputs if layer.inner_layers else [outputs]
    features = _pooled(states, mask, pooling, unpooled_tokens)
    for number, projection in enumerate(projections):
        if projection == "normalize":
            features = keras.layers.UnitNormalization(name=f"normalize_{number}")(features)
        else:
            features = keras.layers.Dense(**projection, name=f"projection_{number}")(features)
    means = [MaskedMeanPooling(name="inner_pooling")(joined, mask=mask) for joined in inner]
    logits = head([features, *means], logit_count(label_count), dropout)
    return keras.Model(inputs, split_by_target(logits, label_count), name="ernie")


def _pooled(states: Tensor, mask: Tensor, pooling: str | Sequence[str], unpooled_tokens: int) -> Tensor:
    if not isinstance(pooling, str):
        return SentencePooling(pooling, unpooled_tokens, name="pooling")(states, mask=mask)
    require_choice("pooling", pooling, (*POOLINGS, "first", "pooler"))
    if pooling in POOLINGS:
        return POOLINGS[pooling](name="pooling")(states, mask=mask)
    first = states[:, 0]
    return first if pooling == "first" else keras.layers.Dense(first.shape[-1], "tanh", name="pooler")(first)
