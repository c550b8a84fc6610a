"""A bidirectional GRU or LSTM with a lean loop for the CPU."""

from typing import Any

import keras
from keras import ops

from textclf.errors import SettingsError
from textclf.layers.ops.fast_ops import on_tensorflow_cpu
from textclf.layers.ops.masking import Shape, Tensor, real_positions, serializable, zero_padding

CELLS = {"gru": keras.layers.GRU, "lstm": keras.layers.LSTM}


@serializable
class MaskedBidirectional(keras.layers.Bidirectional):
    """Gives both directions' states at every position, and zeros under `mask`.

    It has the weights and results of Keras's `Bidirectional`. On TensorFlow's CPU it multiplies all inputs by the
    kernel at once, before the loop. With a GPU it runs Keras's code, and cuDNN needs padding on the right and a real
    position in every row.

    Args:
        cell: `"gru"` or `"lstm"`.
        units: The size of one direction's state.
    """

    def __init__(self, cell: str, units: int, **kwargs: object) -> None:
        if cell not in CELLS:
            raise SettingsError(f"cell must be one of {', '.join(CELLS)} (got {cell!r}).")
        inherited = {name: kwargs[name] for name in ("dtype", "trainable") if name in kwargs}
        super().__init__(CELLS[cell](units, return_sequences=True, name=cell, **inherited), **kwargs)
        self.cell, self.units = cell, units
        for layer in (self, self.forward_layer, self.backward_layer):
            # Keras's RNNs honour a mask, yet warn that they do not unless this is set.
            layer.supports_masking = True

    def build(self, sequences_shape: Shape) -> None:
        # Keras matches these arguments with those of `call`, which takes no initial state.
        super().build(sequences_shape)

    def compute_output_shape(self, sequences_shape: Shape) -> Shape:
        return (*sequences_shape[:2], 2 * self.units)

    def call(self, sequences: Tensor, mask: Tensor | None = None, training: bool | None = None) -> Tensor:
        mask = real_positions(sequences, mask)
        sequences = zero_padding(sequences, mask)
        if not on_tensorflow_cpu():
            return super().call(sequences, mask=mask, training=training)
        inputs, real = ops.transpose(sequences, (1, 0, 2)), ops.transpose(mask)
        both = [self._states(layer, inputs, real) for layer in (self.forward_layer, self.backward_layer)]
        return zero_padding(ops.transpose(ops.concatenate(both, axis=-1), (1, 0, 2)), mask)

    def _states(self, layer: keras.layers.RNN, inputs: Tensor, real: Tensor) -> Tensor:
        """Time is the first axis of the arguments and of the result."""
        import tensorflow as tf

        cell, (length, batch, features) = layer.cell, ops.shape(inputs)
        kernel, recurrent, bias = (
            ops.cast(item, inputs.dtype) for item in (cell.kernel, cell.recurrent_kernel, cell.bias)
        )
        input_bias, state_bias = tf.unstack(bias) if self.cell == "gru" else (bias, None)
        projected = tf.nn.bias_add(tf.matmul(tf.reshape(inputs, (-1, features)), kernel), input_bias)
        projected = tf.reshape(projected, (length, batch, kernel.shape[1]))

        def gru(state: list[Tensor], given: Tensor) -> list[Tensor]:
            own = tf.split(tf.nn.bias_add(tf.matmul(state[0], recurrent), state_bias), 3, axis=1)
            update, reset, candidate = tf.split(given, 3, axis=1)
            candidate = tf.tanh(candidate + tf.sigmoid(reset + own[1]) * own[2])
            return [candidate + tf.sigmoid(update + own[0]) * (state[0] - candidate)]

        def lstm(state: list[Tensor], given: Tensor) -> list[Tensor]:
            write, keep, candidate, read = tf.split(given + tf.matmul(state[0], recurrent), 4, axis=1)
            memory = tf.sigmoid(keep) * state[1] + tf.sigmoid(write) * tf.tanh(candidate)
            return [tf.sigmoid(read) * tf.tanh(memory), memory]

        def step(state: list[Tensor], item: tuple[Tensor, Tensor]) -> list[Tensor]:
            moved = (gru if self.cell == "gru" else lstm)(state, item[0])
            # This form of `where` takes one condition for each row, and its gradient needs no broadcasting.
            return [tf.compat.v1.where(item[1], new, old) for new, old in zip(moved, state, strict=True)]

        start = [tf.zeros((batch, self.units), inputs.dtype)] * (1 if self.cell == "gru" else 2)
        return tf.scan(step, (projected, real), start, reverse=layer.go_backwards)[0]

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: object = None) -> "MaskedBidirectional":
        return cls(**config)
