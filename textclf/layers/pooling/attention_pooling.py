"""Pooling by learned attention, ignoring padding."""

from keras import ops

from textclf.layers.ops.masking import Shape, Tensor, lowest, real_positions, serializable, zero_padding
from textclf.layers.pooling.base import Pooling


@serializable
class AttentionPooling(Pooling):
    """A mean over real positions, weighted by `softmax(inputs @ query)`. It starts as the plain mean."""

    def build(self, input_shape: Shape) -> None:
        self.query = self.add_weight(name="query", shape=(input_shape[-1], 1), initializer="zeros")

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = real_positions(inputs, mask)
        inputs = zero_padding(inputs, mask)
        scores = ops.where(mask, ops.squeeze(ops.matmul(inputs, self.query), -1), lowest(inputs.dtype))
        return ops.sum(inputs * ops.expand_dims(ops.softmax(scores), -1), axis=1)
