"""Arithmetic on gradients that keeps an embedding's gradient as a set of rows."""

from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices


def sum_duplicates(gradient: Gradient) -> Gradient:
    """One entry for each row. A norm or a squared gradient taken before this is wrong for repeated tokens."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    rows, positions = tf.unique(gradient.indices)
    values = tf.math.unsorted_segment_sum(gradient.values, positions, tf.shape(rows)[0])
    return tf.IndexedSlices(values, rows, gradient.dense_shape)


def add(parts: Sequence[Gradient]) -> Gradient:
    if not isinstance(parts[0], tf.IndexedSlices):
        return tf.add_n(parts)
    values, rows = (tf.concat([getattr(part, name) for part in parts], axis=0) for name in ("values", "indices"))
    return tf.IndexedSlices(values, rows, parts[0].dense_shape)


def norm(gradient: Gradient) -> tf.Tensor:
    values = gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient
    return tf.sqrt(2 * tf.nn.l2_loss(tf.cast(values, tf.float32)))


def scaled(gradient: Gradient, factor: tf.Tensor) -> Gradient:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(scaled(gradient.values, factor), gradient.indices, gradient.dense_shape)
    return gradient * tf.cast(factor, gradient.dtype)


def pack(values: Sequence[Gradient]) -> tuple[tf.Tensor, list[tf.IndexedSlices]]:
    """For an exchange: all dense values in one vector, and each embedding's rows once."""
    dense = [tf.reshape(value, [-1]) for value in values if not isinstance(value, tf.IndexedSlices)]
    return tf.concat(dense, axis=0), [sum_duplicates(item) for item in values if isinstance(item, tf.IndexedSlices)]


def unpack(vector: tf.Tensor, sparse: Sequence[tf.IndexedSlices], like: Sequence[Gradient]) -> list[Gradient]:
    """The reverse of `pack(like)`."""
    sizes = [tf.size(value) for value in like if not isinstance(value, tf.IndexedSlices)]
    pieces, rows = iter(tf.split(vector, tf.stack(sizes), num=len(sizes))), iter(sparse)
    return [
        next(rows) if isinstance(value, tf.IndexedSlices) else tf.reshape(next(pieces), tf.shape(value))
        for value in like
    ]
