"""A bag of a text's tokens and token pairs."""

import keras
from keras import ops

from textclf.layers.ops.fast_ops import take
from textclf.layers.ops.hashing import extended_hashes, wide_ids
from textclf.layers.ops.masking import Shape, Tensor, real_positions, serializable


@serializable
class NgramBag(keras.layers.Layer):
    """Sums a vector for each token and each pair of neighbours, and divides by the root of their number.

    Followed by a dense layer it is a linear model, which learns from few rows what a deep network cannot.
    The vectors start at zero, so a pair that training never saw adds nothing.

    Args:
        vocabulary_size: The number of token ids.
        output_dim: The size of a vector.
        buckets: The number of rows among which pairs are hashed.
        dropout: The share of tokens and pairs left out in training.
    """

    def __init__(
        self, vocabulary_size: int, output_dim: int, buckets: int, dropout: float = 0.0, **kwargs: object
    ) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.output_dim = output_dim
        self.buckets = buckets
        self.dropout = dropout
        self.seed_generator = keras.random.SeedGenerator()

    def build(self, input_shape: Shape) -> None:
        shape = (self.vocabulary_size + self.buckets, self.output_dim)
        self.embeddings = self.add_weight(name="embeddings", shape=shape, initializer="zeros", autocast=False)

    def call(self, token_ids: Tensor, mask: Tensor | None = None, training: bool | None = False) -> Tensor:
        mask = real_positions(ops.expand_dims(token_ids, -1), mask)
        tokens = wide_ids(token_ids)
        pairs = self.vocabulary_size + extended_hashes(tokens[:, :-1], tokens[:, 1:], self.buckets)
        real = ops.concatenate([mask, ops.logical_and(mask[:, :-1], mask[:, 1:])], axis=1)
        shares = ops.cast(real, "float32")
        shares = shares * ops.rsqrt(ops.maximum(ops.sum(shares, axis=1, keepdims=True), 1.0))
        if training and self.dropout:
            shares = keras.random.dropout(shares, self.dropout, seed=self.seed_generator)
        vectors = take(self.embeddings.value, ops.where(real, ops.concatenate([tokens, pairs], axis=1), 0))
        return ops.cast(ops.sum(vectors * ops.expand_dims(shares, -1), axis=1), self.compute_dtype)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None = None) -> None:
        return None

    def compute_output_spec(
        self, token_ids: Tensor, mask: Tensor | None = None, training: bool | None = False
    ) -> Tensor:
        return keras.KerasTensor((token_ids.shape[0], self.output_dim), dtype=self.compute_dtype)
