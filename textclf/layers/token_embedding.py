"""An embedding that fetches each distinct token of a batch once."""

import keras
from keras import ops

from textclf.errors import InputError, SettingsError
from textclf.layers.ops.fast_ops import take
from textclf.layers.ops.masking import Shape, Tensor, serializable

_ROLES = 4


@serializable
class TokenEmbedding(keras.layers.Layer):
    """Maps `(batch, length)` token ids to vectors.

    Dropout acts on the distinct tokens of the batch, so a token has one vector wherever it occurs. That is what
    lets `TextConvolution` project it only once. The gradient names each row of the table once, which also
    makes stock Keras optimizers correct for repeated tokens.

    Args:
        vocabulary_size: The number of token ids.
        embedding_dim: The size of a vector.
        dropout: The share of vector elements set to zero in training.
        token_dropout: The share of positions whose token becomes `unknown_id` in training.
        unknown_id: The id of the unknown token.
        return_distinct: Return `(vectors, rows, indices)`, where `vectors` is `rows[indices]`.
        paired: Take `segment_ids`, and add a vector for a token's role: which of the two texts it is in, and whether
            the other has it too. That is how a convolution finds an aspect's place in its sentence.
    """

    def __init__(
        self,
        vocabulary_size: int,
        embedding_dim: int,
        dropout: float = 0.0,
        token_dropout: float = 0.0,
        unknown_id: int = 1,
        return_distinct: bool = False,
        paired: bool = False,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        for name, rate in (("dropout", dropout), ("token_dropout", token_dropout)):
            if not 0 <= rate < 1:
                raise SettingsError(f"{name} must be at least 0 and below 1 (got {rate}).")
        self.vocabulary_size = vocabulary_size
        self.embedding_dim = embedding_dim
        self.dropout = dropout
        self.token_dropout = token_dropout
        self.unknown_id = unknown_id
        self.return_distinct = return_distinct
        self.paired = paired
        self.seed_generator = keras.random.SeedGenerator()
        # The number of distinct tokens depends on the data, which XLA cannot compile for.
        self.supports_jit = keras.config.backend() == "jax"

    def build(self, input_shape: Shape) -> None:
        self.embeddings = self.add_weight(
            name="embeddings",
            shape=(self.vocabulary_size, self.embedding_dim),
            initializer=keras.initializers.RandomNormal(stddev=0.05),
            autocast=False,
        )
        if self.paired:
            self.roles = self.add_weight(name="roles", shape=(_ROLES, self.embedding_dim), initializer="random_normal")

    def call(self, token_ids: Tensor, segment_ids: Tensor | None = None, training: bool | None = False) -> Tensor:
        token_ids = ops.cast(token_ids, "int32")
        shape = ops.shape(token_ids)
        roles = self._roles(token_ids, segment_ids) if self.paired else None
        if training and self.token_dropout:
            dropped = keras.random.uniform(shape, dtype="float32", seed=self.seed_generator) < self.token_dropout
            token_ids = ops.where(dropped, self.unknown_id, token_ids)
        flat = ops.reshape(token_ids if roles is None else token_ids * _ROLES + roles, (-1,))
        size = flat.shape[0] if keras.config.backend() == "jax" else None
        distinct, indices = ops.unique(flat, sorted=size is not None, return_inverse=True, size=size)
        indices = ops.reshape(ops.cast(indices, "int32"), shape)
        distinct_ids = distinct // _ROLES if self.paired else distinct
        # Given the backend's own variable, TensorFlow reads only these rows instead of copying the table.
        rows = ops.cast(take(self.embeddings.value, distinct_ids), self.compute_dtype)
        if self.paired:
            rows = rows + take(ops.convert_to_tensor(self.roles.value), distinct % _ROLES)
        if training and self.dropout:
            rows = keras.random.dropout(rows, self.dropout, seed=self.seed_generator)
        vectors = take(rows, indices)
        return (vectors, rows, indices) if self.return_distinct else vectors

    def _roles(self, token_ids: Tensor, segment_ids: Tensor | None) -> Tensor:
        if segment_ids is None:
            raise InputError("This TokenEmbedding is for pairs. Call it with segment_ids.")
        second = ops.cast(segment_ids, "bool")
        same = ops.equal(token_ids[:, :, None], token_ids[:, None, :])
        shared = ops.any(ops.logical_and(same, ops.not_equal(second[:, :, None], second[:, None, :])), axis=-1)
        return ops.cast(second, "int32") + 2 * ops.cast(shared, "int32")

    def compute_output_spec(
        self, token_ids: Tensor, segment_ids: Tensor | None = None, training: bool | None = False
    ) -> Tensor:
        vectors = keras.KerasTensor((*token_ids.shape, self.embedding_dim), dtype=self.compute_dtype)
        if not self.return_distinct:
            return vectors
        rows = keras.KerasTensor((None, self.embedding_dim), dtype=self.compute_dtype)
        return vectors, rows, keras.KerasTensor(token_ids.shape, dtype="int32")
