"""The `Operators` in `keras.ops`, for a functional model on any backend. So they have 32 bits, and read no text."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np


class KerasOperators:
    """A value is a `KerasTensor`, or a constant as a NumPy array."""

    def constant(self, array: np.ndarray) -> np.ndarray:
        return array.astype(_narrow(array.dtype))

    def astype(self, value: Any, dtype: np.dtype) -> Any:
        return value.astype(_narrow(dtype)) if isinstance(value, np.ndarray) else keras.ops.cast(value, _narrow(dtype))

    def elementwise(self, name: str, *values: Any) -> Any:
        return getattr(keras.ops, name)(*values)

    def reduce(self, name: str, value: Any, axis: int) -> Any:
        return getattr(keras.ops, name)(value, axis=axis)

    def take(self, value: Any, indices: Any, axis: int) -> Any:
        return keras.ops.take(value, indices, axis=axis)

    def expand_dims(self, value: Any, axis: int) -> Any:
        return keras.ops.expand_dims(value, axis)

    def concatenate(self, values: Sequence[Any], axis: int) -> Any:
        return keras.ops.concatenate(list(values), axis)


def _narrow(dtype: np.dtype) -> str:
    return {"f": "float32", "i": "int32", "b": "bool"}[dtype.kind]
