"""The recurrent classifier."""

import keras

from textclf.builders.ends import classifier, require_choice, text_inputs
from textclf.layers import AttentionPooling, MaskedMaxPooling, MaskedMeanPooling, TokenEmbedding

_CELLS = {"gru": keras.layers.GRU, "lstm": keras.layers.LSTM}
_POOLINGS = {"max": MaskedMaxPooling, "mean": MaskedMeanPooling, "attention": AttentionPooling}


def build_rnn(
    vocabulary_size: int,
    label_count: int,
    *,
    embedding_dim: int = 128,
    hidden_dim: int = 64,
    cell: str = "gru",
    layers: int = 1,
    pooling: str = "max",
    dropout: float = 0.3,
    embedding_dropout: float = 0.3,
    token_dropout: float = 0.1,
    initial_scale: float = 0.05,
) -> keras.Model:
    """Stacked bidirectional GRUs or LSTMs, pooled, beside the mean embedding. The arguments are recipe settings.

    The cells keep Keras's default activations and have no recurrent dropout, which leaves them eligible for cuDNN.
    """
    require_choice("cell", cell, tuple(_CELLS))
    require_choice("pooling", pooling, tuple(_POOLINGS))
    token_ids, padding_mask = text_inputs()
    vectors = TokenEmbedding(vocabulary_size, embedding_dim, embedding_dropout, token_dropout, initial_scale=initial_scale, name="embedding")(
        token_ids
    )
    states = vectors
    for depth in range(layers):
        if depth:
            states = keras.layers.Dropout(dropout, name=f"dropout_{depth}")(states)
        forward = _CELLS[cell](hidden_dim, return_sequences=True, name=cell)
        states = keras.layers.Bidirectional(forward, name=f"recurrent_{depth}")(states, mask=padding_mask)
    features = _POOLINGS[pooling](name="pooling")(states, mask=padding_mask)
    mean = MaskedMeanPooling(name="mean_pooling")(vectors, mask=padding_mask)
    return classifier("rnn", token_ids, padding_mask, [features, mean], label_count, dropout)
