"""A masked, weighted sum of per-position costs."""

import keras
from keras import ops

from textclf.errors import InputError, SettingsError
from textclf.layers.ops.masking import Shape, Tensor, require_shape, serializable

_REDUCTIONS = ("sequence", "sum", "mean")


@serializable
class SequenceSumCost(keras.layers.Layer):
    """Sums `costs * weights` over the positions where `mask` is true, in float32 or wider.

    `costs` is `(batch, length)`; `weights` and `mask` have that same shape. Each may carry a last axis of size 1.
    Anything else is refused, since it would broadcast. NaN or infinity under the mask reaches neither the value
    nor the gradient with respect to `costs` and `weights`.

    Args:
        reduction: `"sequence"` gives one sum per sequence, `(batch,)`. `"sum"` gives their total and `"mean"`
            that total over the total weight, both as a scalar. With nothing unmasked the result is 0.
    """

    def __init__(self, reduction: str = "sequence", **kwargs: object) -> None:
        kwargs.setdefault("autocast", False)
        super().__init__(**kwargs)
        if reduction not in _REDUCTIONS:
            raise SettingsError(f"reduction must be one of {', '.join(_REDUCTIONS)} (got {reduction!r}).")
        self.reduction = reduction

    def call(self, costs: Tensor, weights: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        dtype = "float64" if self.compute_dtype == "float64" else "float32"
        self._check_shapes(costs, weights, mask)
        costs = ops.cast(_without_unit_axis(costs), dtype)
        weights = ops.ones_like(costs) if weights is None else ops.cast(_shaped_like(costs, weights), dtype)
        if mask is not None:
            # Both factors are cleared: each one is the other's gradient.
            mask = ops.cast(_shaped_like(costs, mask), "bool")
            costs = ops.where(mask, costs, ops.zeros_like(costs))
            weights = ops.where(mask, weights, ops.zeros_like(weights))
        sums = ops.sum(costs * weights, axis=1)
        if self.reduction == "sequence":
            return sums
        total = ops.sum(sums)
        if self.reduction == "sum":
            return total
        weight = ops.sum(weights)
        return total / ops.where(ops.equal(weight, 0), ops.ones_like(weight), weight)

    def compute_output_spec(self, costs: Tensor, weights: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        self._check_shapes(costs, weights, mask)
        shape = (costs.shape[0],) if self.reduction == "sequence" else ()
        return keras.KerasTensor(shape, dtype="float64" if self.compute_dtype == "float64" else "float32")

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None = None) -> None:
        return None

    @staticmethod
    def _check_shapes(costs: Tensor, weights: Tensor | None, mask: Tensor | None) -> None:
        shape = _position_shape(costs)
        if len(shape) != 2:
            raise InputError(
                f"costs has shape {shape}, but SequenceSumCost needs one cost per position: (batch, length). "
                "Reduce or reshape it first."
            )
        for name, tensor in (("weights", weights), ("mask", mask)):
            if tensor is not None:
                require_shape(name, _position_shape(tensor), shape)


def _position_shape(tensor: Tensor) -> Shape:
    shape = tuple(tensor.shape)
    return shape[:2] if len(shape) == 3 and shape[2] == 1 else shape


def _without_unit_axis(tensor: Tensor) -> Tensor:
    return ops.squeeze(tensor, -1) if len(tensor.shape) == 3 else tensor


def _shaped_like(costs: Tensor, tensor: Tensor) -> Tensor:
    # Stacking never broadcasts, so sizes that are unknown while tracing are still checked when the graph runs.
    tensor = _without_unit_axis(tensor)
    return ops.stack([tensor, ops.zeros_like(costs, dtype=tensor.dtype)])[0]
