"""The poolings of sentence-transformers."""

from collections.abc import Sequence

from keras import ops

from textclf.errors import SettingsError
from textclf.layers.ops.masking import Shape, Tensor, masked_max, real_positions, serializable, zero_padding
from textclf.layers.pooling.base import Pooling

MODES = ("first", "max", "mean", "root_mean", "weighted_mean", "last")


@serializable
class SentencePooling(Pooling):
    """Pools a right-padded sequence in each of several ways, and joins the results.

    Args:
        modes: `"first"`, `"last"`, `"max"`, `"mean"`, `"root_mean"` for the sum over the root of the length, and
            `"weighted_mean"`, in which a token counts as much as its position.
        skip: The tokens at the start that are left out, such as a prompt's.
    """

    def __init__(self, modes: Sequence[str] = ("mean",), skip: int = 0, **kwargs: object) -> None:
        super().__init__(**kwargs)
        if not modes or not set(modes) <= set(MODES):
            raise SettingsError(f"modes must be some of {', '.join(MODES)} (got {modes!r}).")
        self.modes, self.skip = list(modes), skip

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = real_positions(inputs, mask)
        places = ops.cumsum(ops.ones_like(mask, "float32"), axis=1)
        mask = ops.logical_and(mask, places > self.skip)
        real, vectors = ops.cast(mask, "float32"), ops.cast(zero_padding(inputs, mask), "float32")

        def total(weights: Tensor) -> Tensor:
            return ops.maximum(ops.sum(weights, axis=1, keepdims=True), 1.0)

        shares = {
            "first": ops.cast(ops.equal(places, self.skip + 1), "float32"),
            "last": ops.cast(ops.equal(places, self.skip + total(real)), "float32"),
            "mean": real / total(real),
            "root_mean": real / ops.sqrt(total(real)),
            "weighted_mean": real * places / total(real * places),
        }
        pooled = [
            masked_max(vectors, mask) if mode == "max" else ops.sum(vectors * shares[mode][:, :, None], axis=1)
            for mode in self.modes
        ]
        return ops.cast(ops.concatenate(pooled, axis=-1), inputs.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[2] and input_shape[2] * len(self.modes))
