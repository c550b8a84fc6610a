"""One transformer layer over packed rows."""

import math

import keras
from keras import ops

from textclf.errors import SettingsError
from textclf.layers.ops.fast_ops import take
from textclf.layers.ops.masking import Shape, Tensor, serializable

ACTIVATIONS = {
    # Written with erf, since TensorFlow's own exact GELU uses an operation that ONNX converters lack.
    "gelu": lambda x: x * (0.5 + 0.5 * ops.erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x: ops.gelu(x, approximate=True),
    "relu": ops.relu,
}


@serializable
class EncoderBlock(keras.layers.Layer):
    """Self-attention and a feed-forward part, each followed by a residual sum and a norm, as in BERT.

    Its input is the batch's real tokens end to end, `(tokens, features)`. Only attention sees them padded.
    """

    def __init__(
        self, heads: int, intermediate_dim: int, activation: str, norm_epsilon: float, dropout: float, **kwargs: object
    ) -> None:
        super().__init__(**kwargs)
        if activation not in ACTIVATIONS:
            raise SettingsError(f"activation must be one of {', '.join(ACTIVATIONS)} (got {activation!r}).")
        self.heads = heads
        self.intermediate_dim = intermediate_dim
        self.activation = activation
        self.norm_epsilon = norm_epsilon
        self.dropout = dropout
        self.seed_generator = keras.random.SeedGenerator()

    def build(self, rows_shape: Shape) -> None:
        width = rows_shape[-1] or 0

        def dense(name: str, inputs: int, outputs: int) -> keras.layers.Dense:
            initializer = keras.initializers.TruncatedNormal(stddev=0.02)
            layer = keras.layers.Dense(outputs, kernel_initializer=initializer, dtype=self.dtype_policy, name=name)
            layer.build((None, inputs))
            return layer

        def norm(name: str) -> keras.layers.LayerNormalization:
            layer = keras.layers.LayerNormalization(epsilon=self.norm_epsilon, dtype=self.dtype_policy, name=name)
            layer.build((None, width))
            return layer

        self.query_key_value = dense("query_key_value", width, 3 * width)
        self.attention_output = dense("attention_output", width, width)
        self.attention_norm = norm("attention_norm")
        self.expansion = dense("expansion", width, self.intermediate_dim)
        self.contraction = dense("contraction", self.intermediate_dim, width)
        self.output_norm = norm("output_norm")

    def call(
        self, rows: Tensor, unpack: Tensor, pack: Tensor, penalty: Tensor, training: bool | None = False
    ) -> Tensor:
        """`rows[unpack]` is the padded batch, `pack` leads back, and `penalty` keeps attention off the padding."""

        def dropped(tensor: Tensor) -> Tensor:
            if training and self.dropout:
                return keras.random.dropout(tensor, self.dropout, seed=self.seed_generator)
            return tensor

        width = rows.shape[-1]
        head_shape = (*ops.shape(unpack), self.heads, width // self.heads)
        query, key, value = ops.split(self.query_key_value(rows), 3, axis=-1)
        query, key, value = (
            ops.transpose(ops.reshape(take(part, unpack), head_shape), (0, 2, 1, 3))
            for part in (query / math.sqrt(width // self.heads), key, value)
        )
        weights = ops.softmax(ops.matmul(query, ops.transpose(key, (0, 1, 3, 2))) + penalty)
        attended = ops.transpose(ops.matmul(dropped(weights), value), (0, 2, 1, 3))
        attended = take(ops.reshape(attended, (-1, width)), pack)
        rows = self.attention_norm(rows + dropped(self.attention_output(attended)))
        expanded = ACTIVATIONS[self.activation](self.expansion(rows))
        return self.output_norm(rows + dropped(self.contraction(expanded)))
