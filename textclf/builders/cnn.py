"""The convolutional classifier."""

from collections.abc import Sequence

import keras

from textclf.builders.ends import (
    LabelCount,
    head,
    logit_count,
    require_choice,
    split_by_target,
    text_inputs,
    with_ngram_branch,
)
from textclf.layers import MaskedMaxPooling, MaskedMeanPooling, SafeBatchNorm, TextConvolution, TokenEmbedding


def build_cnn(
    vocabulary_size: int,
    label_count: LabelCount,
    *,
    paired: bool = False,
    embedding_dim: int = 128,
    filters: int = 128,
    kernel_sizes: Sequence[int] = (1, 2, 3),
    conv_algorithm: str = "auto",
    batch_norm: str = "none",
    hidden_dim: int = 0,
    dropout: float = 0.3,
    embedding_dropout: float = 0.1,
    token_dropout: float = 0.03,
    ngram_buckets: int = 131_072,
    solved_buckets: int = 0,
) -> keras.Model:
    """Max-pooled convolutions of several widths beside the mean embedding.

    The arguments are recipe settings, but for `solved_buckets`, which puts `NgramLogits` in place of the `NgramBag`.
    """
    require_choice("batch_norm", batch_norm, ("tokens", "pooled", "none"))
    inputs = text_inputs(paired)
    token_ids, padding_mask = inputs["token_ids"], inputs["padding_mask"]
    vectors, rows, indices = TokenEmbedding(
        vocabulary_size,
        embedding_dim,
        embedding_dropout,
        token_dropout,
        return_distinct=True,
        paired=paired,
        name="embedding",
    )(token_ids, segment_ids=inputs.get("segment_ids"))
    features = TextConvolution(
        filters,
        kernel_sizes,
        conv_algorithm,
        use_bias=batch_norm == "none",
        max_pool=batch_norm != "tokens",
        name="convolution",
    )(rows, mask=padding_mask, indices=indices)
    if batch_norm == "tokens":
        features = SafeBatchNorm(name="batch_norm")(features, mask=padding_mask)
        features = MaskedMaxPooling(name="max_pooling")(features, mask=padding_mask)
    elif batch_norm == "pooled":
        features = SafeBatchNorm(name="batch_norm")(features)
    features = keras.layers.ReLU(name="relu")(features)
    if hidden_dim:
        features = keras.layers.Dense(hidden_dim, activation="relu", name="hidden")(features)
    mean = MaskedMeanPooling(name="mean_pooling")(vectors, mask=padding_mask)
    logits = head([features, mean], logit_count(label_count), dropout)
    logits = with_ngram_branch(logits, inputs, vocabulary_size, ngram_buckets, solved_buckets, dropout > 0)
    return keras.Model(inputs, split_by_target(logits, label_count), name="cnn")
