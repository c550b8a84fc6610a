"""What every layer needs: its registration with Keras, and the arithmetic of masks."""

import inspect
from typing import Any

import keras
from keras import ops

from textclf.errors import InputError

Tensor = Any
Shape = tuple[int | None, ...]


def serializable(layer: Any) -> Any:
    """Register a layer. Unless it has a `get_config`, its config is the attributes named as its arguments.

    Keras's automatic config refuses a NumPy integer or a dtype policy, and misses an attribute that was changed.
    """
    names = [name for name in inspect.signature(layer.__init__).parameters if name not in ("self", "kwargs")]
    if names and "get_config" not in vars(layer):
        layer.get_config = lambda self: keras.Layer.get_config(self) | {name: getattr(self, name) for name in names}
    return keras.saving.register_keras_serializable(package="textclf")(layer)


def real_positions(vectors: Tensor, mask: Tensor | None) -> Tensor:
    """The mask as booleans, one for each vector. No mask means that every position is real."""
    if mask is None:
        return ops.ones(ops.shape(vectors)[:-1], dtype="bool")
    require_shape("mask", mask.shape, vectors.shape[:-1])
    return ops.cast(mask, "bool")


def zero_padding(vectors: Tensor, mask: Tensor) -> Tensor:
    # Selecting, unlike multiplying by the mask, also removes NaN and infinity.
    return ops.where(ops.expand_dims(mask, -1), vectors, ops.zeros((), vectors.dtype))


def lowest(dtype: object) -> Tensor:
    """A finite value that loses every comparison."""
    return ops.cast(-6e4 if keras.backend.standardize_dtype(dtype) == "float16" else -1e30, dtype)


def masked_max(vectors: Tensor, mask: Tensor) -> Tensor:
    """The largest value of each feature over the real positions; zeros for a sequence without any."""
    vectors = ops.where(ops.expand_dims(mask, -1), vectors, lowest(vectors.dtype))
    if keras.config.backend() == "jax":
        # JAX's gradient of `max` is 0/0 where XLA computes the vectors twice and rounds them differently.
        largest = ops.take_along_axis(vectors, ops.argmax(vectors, axis=1, keepdims=True), axis=1)[:, 0]
    else:
        largest = ops.max(vectors, axis=1)
    return zero_padding(largest, ops.any(mask, axis=1))


def require_shape(name: str, actual: Shape, expected: Shape) -> None:
    actual, expected = tuple(actual), tuple(expected)
    if len(actual) != len(expected) or any(
        None not in pair and pair[0] != pair[1] for pair in zip(actual, expected, strict=True)
    ):
        raise InputError(
            f"{name} has shape {actual}, but one value per position needs {expected}. "
            "Broadcasting it would give a wrong result: reshape it first."
        )
