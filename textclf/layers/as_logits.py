"""Turns the outputs of a user's Keras model into one logit for each label."""

import keras
from keras import ops

from textclf.layers.ops.masking import Shape, Tensor, serializable

# float32 holds no probability much nearer to 0, or to 1, than these.
LEAST_PROBABILITY, LEAST_COMPLEMENT = 1e-30, 1e-7


@serializable
class AsLogits(keras.layers.Layer):
    """Undoes `activation`: `"softmax"`, `"sigmoid"` or `"linear"`. A single unit is the second of two labels."""

    def __init__(self, activation: str, **kwargs: object) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.activation = activation

    def call(self, outputs: Tensor) -> Tensor:
        logits = outputs if self.activation == "linear" else ops.log(ops.maximum(outputs, LEAST_PROBABILITY))
        if self.activation == "sigmoid":
            logits = logits - ops.log(ops.maximum(1 - outputs, LEAST_COMPLEMENT))
        return ops.pad(logits, [[0, 0], [1, 0]]) if outputs.shape[-1] == 1 else logits

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], max(2, input_shape[-1] or 0))
