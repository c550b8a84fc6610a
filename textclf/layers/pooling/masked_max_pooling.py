"""Max pooling that ignores padding."""

from textclf.layers.ops.masking import Tensor, masked_max, real_positions, serializable
from textclf.layers.pooling.base import Pooling


@serializable
class MaskedMaxPooling(Pooling):
    """The largest value of each feature over a sequence's real positions; zeros if it has none."""

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        return masked_max(inputs, real_positions(inputs, mask))
