"""Mean pooling that ignores padding."""

from keras import ops

from textclf.layers.ops.masking import Tensor, real_positions, serializable, zero_padding
from textclf.layers.pooling.base import Pooling


@serializable
class MaskedMeanPooling(Pooling):
    """The mean of each feature over a sequence's real positions; zeros if it has none."""

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = real_positions(inputs, mask)
        count = ops.sum(ops.cast(mask, "float32"), axis=1, keepdims=True)
        total = ops.sum(ops.cast(zero_padding(inputs, mask), "float32"), axis=1)
        return ops.cast(total / ops.maximum(count, 1.0), inputs.dtype)
