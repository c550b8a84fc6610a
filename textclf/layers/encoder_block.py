"""One transformer layer over packed rows, in BERT's form and in ModernBERT's."""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from textclf.errors import SettingsError
from textclf.layers.ops.fast_ops import take
from textclf.layers.ops.masking import Shape, Tensor, lowest, serializable
from textclf.text.distances import rotation_frequencies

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

    has_biases = True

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
        self.query_key_value = self._dense("query_key_value", width, 3 * width)
        self.attention_output = self._dense("attention_output", width, width)
        self.attention_norm = self._norm("attention_norm", width)
        self.expansion = self._dense("expansion", width, self.intermediate_dim)
        self.contraction = self._dense("contraction", self.intermediate_dim, width)
        self.output_norm = self._norm("output_norm", width)

    def call(
        self, rows: Tensor, unpack: Tensor, pack: Tensor, penalty: Tensor, training: bool | None = False
    ) -> Tensor:
        """`rows[unpack]` is the padded batch, `pack` leads back, and `penalty` keeps attention off the padding."""
        rows = self.attention_norm(rows + self._attended(rows, unpack, pack, penalty, training))
        expanded = ACTIVATIONS[self.activation](self.expansion(rows))
        return self.output_norm(rows + self._dropped(self.contraction(expanded), training))

    def _attended(
        self,
        rows: Tensor,
        unpack: Tensor,
        pack: Tensor,
        penalty: Tensor,
        training: bool | None,
        with_positions: Callable[[Tensor], Tensor] = lambda heads: heads,
    ) -> Tensor:
        width = rows.shape[-1]
        head_shape = (*ops.shape(unpack), self.heads, width // self.heads)
        query, key, value = ops.split(self.query_key_value(rows), 3, axis=-1)
        query, key, value = (
            ops.transpose(ops.reshape(take(part, unpack), head_shape), (0, 2, 1, 3))
            for part in (query / math.sqrt(width // self.heads), key, value)
        )
        scores = ops.matmul(with_positions(query), ops.transpose(with_positions(key), (0, 1, 3, 2)))
        weights = self._dropped(ops.softmax(scores + penalty), training)
        attended = ops.transpose(ops.matmul(weights, value), (0, 2, 1, 3))
        return self._dropped(self.attention_output(take(ops.reshape(attended, (-1, width)), pack)), training)

    def _dropped(self, tensor: Tensor, training: bool | None) -> Tensor:
        if training and self.dropout:
            return keras.random.dropout(tensor, self.dropout, seed=self.seed_generator)
        return tensor

    def _dense(self, name: str, inputs: int, outputs: int) -> keras.layers.Dense:
        initializer = keras.initializers.TruncatedNormal(stddev=0.02)
        layer = keras.layers.Dense(
            outputs, use_bias=self.has_biases, kernel_initializer=initializer, dtype=self.dtype_policy, name=name
        )
        layer.build((None, inputs))
        return layer

    def _norm(self, name: str, width: int) -> keras.layers.LayerNormalization:
        layer = keras.layers.LayerNormalization(
            epsilon=self.norm_epsilon, center=self.has_biases, dtype=self.dtype_policy, name=name
        )
        layer.build((None, width))
        return layer


@serializable
class RotaryBlock(EncoderBlock):
    """ModernBERT's block: each part follows its norm, positions are rotations, and the feed-forward part is gated.

    `theta` and `reach` are those of `RotaryAttention`. The first block's input has been through a norm already.
    """

    has_biases = False

    def __init__(self, *arguments: Any, theta: float, reach: int, is_first: bool, **kwargs: Any) -> None:
        super().__init__(*arguments, **kwargs)
        self.theta = theta
        self.reach = reach
        self.is_first = is_first

    def build(self, rows_shape: Shape) -> None:
        width = rows_shape[-1] or 0
        self.attention_norm = None if self.is_first else self._norm("attention_norm", width)
        self.query_key_value = self._dense("query_key_value", width, 3 * width)
        self.attention_output = self._dense("attention_output", width, width)
        self.expansion_norm = self._norm("expansion_norm", width)
        self.expansion = self._dense("expansion", width, 2 * self.intermediate_dim)
        self.contraction = self._dense("contraction", self.intermediate_dim, width)

    def call(
        self, rows: Tensor, unpack: Tensor, pack: Tensor, penalty: Tensor, training: bool | None = False
    ) -> Tensor:
        places = ops.cast(ops.arange(ops.shape(unpack)[1], dtype="int32"), "float32")
        angles = places[:, None] * rotation_frequencies(self.theta, rows.shape[-1] // self.heads)
        cosines, sines = (ops.cast(wave(angles), rows.dtype) for wave in (ops.cos, ops.sin))

        def rotated(heads: Tensor) -> Tensor:
            first, second = ops.split(heads, 2, axis=-1)
            return ops.concatenate([first * cosines - second * sines, second * cosines + first * sines], axis=-1)

        if self.reach:
            penalty = ops.where(ops.abs(places[:, None] - places) <= self.reach, penalty, lowest(rows.dtype))
        normed = rows if self.attention_norm is None else self.attention_norm(rows)
        rows = rows + self._attended(normed, unpack, pack, penalty, training, rotated)
        expanded, gates = ops.split(self.expansion(self.expansion_norm(rows)), 2, axis=-1)
        return rows + self._dropped(self.contraction(ACTIVATIONS[self.activation](expanded) * gates), training)
