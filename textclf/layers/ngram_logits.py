"""A linear model over a text's tokens and runs of tokens, whose weights come from a solver."""

import keras
from keras import ops

from textclf.layers.ops.fast_ops import take
from textclf.layers.ops.hashing import extended_hashes, wide_ids
from textclf.layers.ops.masking import Shape, Tensor, real_positions, serializable
from textclf.text.token_ngrams import HASH_MODULUS, LONGEST_RUN


@serializable
class NgramLogits(keras.layers.Layer):
    """Sums a row of `table` for each token and each run of two or three, and divides by the root of their `norms`.

    That is a linear model over weighted n-grams, normalized as in TF-IDF. It starts at zero, and is not trainable.

    Args:
        vocabulary_size: The number of token ids.
        label_count: The number of logits.
        buckets: The number of rows among which runs are hashed.
    """

    def __init__(self, vocabulary_size: int, label_count: int, buckets: int, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.label_count = label_count
        self.buckets = buckets

    def build(self, input_shape: Shape) -> None:
        rows = self.vocabulary_size + self.buckets
        self.table, self.norms, self.bias = (
            self.add_weight(name=name, shape=shape, initializer="zeros", trainable=False, autocast=False)
            for name, shape in (("table", (rows, self.label_count)), ("norms", (rows,)), ("bias", (self.label_count,)))
        )

    def call(self, token_ids: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = real_positions(ops.expand_dims(token_ids, -1), mask)
        tokens = hashes = wide_ids(token_ids)
        rows, masks = [tokens], [mask]
        for start in range(1, LONGEST_RUN):
            hashes = extended_hashes(hashes[:, :-1], tokens[:, start:], HASH_MODULUS)
            rows.append(self.vocabulary_size + ops.mod(hashes, self.buckets))
            masks.append(ops.logical_and(masks[-1][:, :-1], mask[:, start:]))
        real = ops.concatenate(masks, axis=1)
        found, shares = ops.where(real, ops.concatenate(rows, axis=1), 0), ops.cast(real, "float32")
        total = ops.sum(take(self.table.value, found) * ops.expand_dims(shares, -1), axis=1)
        norm = ops.sum(take(self.norms.value, found) * shares, axis=1, keepdims=True)
        return ops.cast(total * ops.rsqrt(ops.maximum(norm, 1e-12)) + self.bias, self.compute_dtype)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None = None) -> None:
        return None

    def compute_output_spec(self, token_ids: Tensor, mask: Tensor | None = None) -> Tensor:
        return keras.KerasTensor((token_ids.shape[0], self.label_count), dtype=self.compute_dtype)
