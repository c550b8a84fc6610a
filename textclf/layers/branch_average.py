"""The mean of two branches that also have to stand alone."""

import keras
from keras import ops

from textclf.layers.ops.masking import Shape, Tensor, serializable


@serializable
class BranchAverage(keras.layers.Layer):
    """Averages two `(batch, features)` tensors. In training, a share `dropout` of the rows gets only one of them.

    Without that, the branch that learns faster would fit the data and leave the other nothing to learn.
    """

    def __init__(self, dropout: float = 0.0, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.dropout = dropout
        self.seed_generator = keras.random.SeedGenerator()

    def call(self, inputs: list[Tensor], training: bool | None = False) -> Tensor:
        first, second = inputs
        if not (training and self.dropout):
            return (first + second) / 2
        draw = keras.random.uniform((ops.shape(first)[0], 1), dtype="float32", seed=self.seed_generator)
        return ops.where(draw < self.dropout / 2, first, ops.where(draw < self.dropout, second, (first + second) / 2))

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return input_shape[0]
