"""What the pooling layers share."""

import keras

from textclf.layers.ops.masking import Shape, Tensor


class Pooling(keras.layers.Layer):
    """Reduces `(batch, length, features)` to `(batch, features)`, and so uses up the mask."""

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.input_spec = keras.layers.InputSpec(ndim=3)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[2])
