"""The recurrent classifier."""

import keras

from textclf.builders.ends import (
    POOLINGS,
    LabelCount,
    head,
    logit_count,
    require_choice,
    split_by_target,
    text_inputs,
    with_ngram_branch,
)
from textclf.errors import SettingsError
from textclf.layers import MaskedBidirectional, MaskedMeanPooling, TokenEmbedding


def build_rnn(
    vocabulary_size: int,
    label_count: LabelCount,
    *,
    paired: bool = False,
    embedding_dim: int = 128,
    hidden_dim: int = 64,
    cell: str = "gru",
    layers: int = 1,
    pooling: str = "max",
    dropout: float = 0.3,
    embedding_dropout: float = 0.2,
    token_dropout: float = 0.05,
    ngram_buckets: int = 131_072,
    solved_buckets: int = 0,
) -> keras.Model:
    """Stacked bidirectional GRUs or LSTMs, pooled, beside the mean embedding.

    The arguments are recipe settings, but for `solved_buckets`, which puts `NgramLogits` in place of the `NgramBag`.
    """
    if hidden_dim < 1:
        raise SettingsError(f"hidden_dim must be at least 1 for an RNN (got {hidden_dim}). The default is 64.")
    require_choice("pooling", pooling, tuple(POOLINGS))
    inputs = text_inputs(paired)
    token_ids, padding_mask = inputs["token_ids"], inputs["padding_mask"]
    vectors = TokenEmbedding(
        vocabulary_size, embedding_dim, embedding_dropout, token_dropout, paired=paired, name="embedding"
    )(token_ids, segment_ids=inputs.get("segment_ids"))
    states = vectors
    for depth in range(layers):
        if depth:
            states = keras.layers.Dropout(dropout, name=f"dropout_{depth}")(states)
        states = MaskedBidirectional(cell, hidden_dim, name=f"recurrent_{depth}")(states, mask=padding_mask)
    features = POOLINGS[pooling](name="pooling")(states, mask=padding_mask)
    mean = MaskedMeanPooling(name="mean_pooling")(vectors, mask=padding_mask)
    logits = head([features, mean], logit_count(label_count), dropout)
    logits = with_ngram_branch(logits, inputs, vocabulary_size, ngram_buckets, solved_buckets, dropout > 0)
    return keras.Model(inputs, split_by_target(logits, label_count), name="rnn")
