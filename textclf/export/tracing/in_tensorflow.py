"""The `Operators` in TensorFlow."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

_OPERATORS = {
    "absolute": tf.abs,
    "bitwise_xor": tf.bitwise.bitwise_xor,
    "floor_divide": tf.math.floordiv,
    "isnan": tf.math.is_nan,
    "matmul": lambda left, right: tf.tensordot(left, right, 1),
    "remainder": tf.math.floormod,
    "where": tf.where,
}


class TensorFlowOperators:
    """For one `tf.function`. A value is a tensor."""

    def __init__(self) -> None:
        self._constants: dict[tuple[object, ...], tf.Tensor] = {}

    def constant(self, array: np.ndarray | np.generic) -> tf.Tensor:
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = tf.constant(array)
        return self._constants[key]

    def astype(self, value: tf.Tensor, dtype: np.dtype) -> tf.Tensor:
        return tf.cast(value, dtype)

    def elementwise(self, name: str, *values: tf.Tensor) -> tf.Tensor:
        return (_OPERATORS.get(name) or getattr(tf.math, name))(*values)

    def reduce(self, name: str, value: tf.Tensor, axis: int) -> tf.Tensor:
        return getattr(tf, name if name in ("argmax", "cumsum") else f"reduce_{name}")(
            value, self.constant(np.int32(axis))
        )

    def take(self, value: tf.Tensor, indices: tf.Tensor, axis: int) -> tf.Tensor:
        return tf.raw_ops.GatherV2(params=value, indices=indices, axis=self.constant(np.array(axis)))

    def expand_dims(self, value: tf.Tensor, axis: int) -> tf.Tensor:
        return tf.expand_dims(value, axis)

    def concatenate(self, values: Sequence[tf.Tensor], axis: int) -> tf.Tensor:
        return tf.concat(list(values), axis)

    def length(self, value: tf.Tensor) -> tf.Tensor:
        return self.take(tf.shape(value, tf.int64), self.constant(np.array(0)), 0)

    def arange(self, stop: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.Range(start=self.constant(np.array(0)), limit=stop, delta=self.constant(np.array(1)))

    def rows(self, value: tf.Tensor, start: int | None, stop: int | None) -> tf.Tensor:
        ends = [self.constant(np.array([end])) for end in (start or 0, stop or 2**62, 1)]
        return tf.strided_slice(value, *ends)

    def ravel(self, value: tf.Tensor) -> tf.Tensor:
        return tf.reshape(value, [-1])

    def flatnonzero(self, mask: tf.Tensor) -> tf.Tensor:
        return self.ravel(tf.where(mask))

    def unique(self, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # tf.sort negates its values, which the least int64 would not survive.
        distinct = tf.unique(values).y
        distinct = tf.reverse(tf.math.top_k(distinct, tf.size(distinct)).values, [0])
        return distinct, tf.searchsorted(distinct, values, out_type=tf.int64)

    def searchsorted(self, table: np.ndarray, values: tf.Tensor) -> tf.Tensor:
        return tf.searchsorted(self.constant(table), values, out_type=tf.int64)

    def segment_sum(
        self, values: tf.Tensor, segments: tf.Tensor, count: tf.Tensor, shape: Sequence[int | None]
    ) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(values, segments, count)
