"""The inputs and the head that the networks share."""

from collections.abc import Mapping
from itertools import accumulate

import keras

from textclf.errors import SettingsError
from textclf.layers import AttentionPooling, BranchAverage, MaskedMaxPooling, MaskedMeanPooling, NgramBag, NgramLogits
from textclf.layers.ops.masking import Tensor

#: The number of labels; or for several targets, that of each by its name.
LabelCount = int | Mapping[str, int]
POOLINGS = {"max": MaskedMaxPooling, "mean": MaskedMeanPooling, "attention": AttentionPooling}

_NGRAM_DIM = 16
_NGRAM_DROPOUT = 0.3
# The bag's vectors start at zero, so the size of the weights above them sets how fast they learn.
_NGRAM_HEAD_SCALE = 0.375
_BRANCH_DROPOUT = 0.5
_MAX_BUCKETS_PER_TOKEN = 32


def text_inputs(paired: bool, length: int | None = None) -> dict[str, Tensor]:
    """`segment_ids`, for pairs only, is 1 in the second text."""
    types = {"token_ids": "int32", "padding_mask": "bool", **({"segment_ids": "int32"} if paired else {})}
    return {name: keras.Input((length,), dtype=dtype, name=name) for name, dtype in types.items()}


def head(features: list[Tensor], label_count: int, dropout: float) -> Tensor:
    """One logit for each label, from pooled features."""
    joined = keras.layers.Concatenate(name="features")(features) if len(features) > 1 else features[0]
    joined = keras.layers.Dropout(dropout, name="dropout")(joined)
    return keras.layers.Dense(label_count, dtype="float32", name="logits")(joined)


def with_ngram_branch(
    logits: Tensor, inputs: dict[str, Tensor], vocabulary_size: int, buckets: int, solved_buckets: int, dropout: bool
) -> Tensor:
    """Join to `logits` those of a linear model over n-grams. No buckets, no branch."""
    token_ids, mask = inputs["token_ids"], inputs["padding_mask"]
    if solved_buckets:
        # Its logits are zero until a solver has set its weights.
        solved = NgramLogits(vocabulary_size, logits.shape[-1], solved_buckets, dtype="float32", name="solved_ngrams")
        return keras.layers.Add(dtype="float32", name="sum")([logits, solved(token_ids, mask=mask)])
    if not buckets:
        return logits
    # A small vocabulary means little data, which has few pairs and deserves a small model.
    buckets = min(buckets, _MAX_BUCKETS_PER_TOKEN << (vocabulary_size.bit_length() - 1))
    bag = NgramBag(vocabulary_size, _NGRAM_DIM, buckets, _NGRAM_DROPOUT * dropout, name="ngrams")
    linear = keras.layers.Dense(
        logits.shape[-1],
        kernel_initializer=keras.initializers.RandomNormal(stddev=_NGRAM_HEAD_SCALE),
        dtype="float32",
        name="ngram_logits",
    )(bag(token_ids, mask=mask))
    return BranchAverage(_BRANCH_DROPOUT * dropout, dtype="float32", name="average")([logits, linear])


def logit_count(label_count: LabelCount) -> int:
    return sum(label_count.values()) if isinstance(label_count, Mapping) else label_count


def split_by_target(logits: Tensor, label_count: LabelCount) -> Tensor | dict[str, Tensor]:
    """Several targets share every layer, and each gets its own columns of the last, as an output of its name."""
    if not isinstance(label_count, Mapping):
        return logits
    outputs = {}
    for (name, count), stop in zip(label_count.items(), accumulate(label_count.values()), strict=True):
        # A layer's name cannot have a slash.
        outputs[name] = keras.layers.Identity(dtype="float32", name=f"{name}_head".replace("/", "_"))(
            logits[:, stop - count : stop]
        )
    return outputs


def require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SettingsError(f"{name} must be one of {', '.join(choices)} (got {value!r}).")
