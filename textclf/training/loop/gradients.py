"""Arithmetic on gradients that keeps an embedding's gradient as a set of rows."""

from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices

_HALF_INDEX = 2**16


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


def all_reduce(values: Sequence[Gradient], context: tf.distribute.ReplicaContext) -> list[Gradient]:
    """Each value, summed over the replicas, in two exchanges. TensorFlow's own way takes five for each embedding."""
    tables = [sum_duplicates(value) for value in values if isinstance(value, tf.IndexedSlices)]
    replica, sizes = context.replica_id_in_sync_group, [tf.size(table.indices, tf.int32) for table in tables]
    counts = tf.one_hot(replica, context.num_replicas_in_sync)[:, None] * tf.cast(sizes, tf.float32)
    *dense, counts = _exchanged([*(item for item in values if not isinstance(item, tf.IndexedSlices)), counts], context)
    counts, pieces = tf.cast(counts, tf.int32), []
    for number, table in enumerate(tables):
        # Each replica puts its rows where the others have zeros. Half an index is exact in float32.
        around = [tf.reduce_sum(counts[:replica, number]), tf.reduce_sum(counts[replica + 1 :, number])]
        for part in (table.values, table.indices // _HALF_INDEX, table.indices % _HALF_INDEX):
            pieces.append(tf.pad(tf.cast(part, tf.float32), [around, *[[0, 0]] * (part.shape.rank - 1)]))
    pieces, sparse = _exchanged(pieces, context) if tables else [], []
    for table, rows, high, low in zip(tables, pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        indices = tf.cast(high, table.indices.dtype) * _HALF_INDEX + tf.cast(low, table.indices.dtype)
        sparse.append(tf.IndexedSlices(rows, indices, table.dense_shape))
    return [(sparse if isinstance(value, tf.IndexedSlices) else dense).pop(0) for value in values]


def _exchanged(tensors: Sequence[tf.Tensor], context: tf.distribute.ReplicaContext) -> list[tf.Tensor]:
    vector = context.all_reduce("SUM", tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0))
    pieces = tf.split(vector, tf.stack([tf.size(tensor) for tensor in tensors]), num=len(tensors))
    return [tf.reshape(piece, tf.shape(tensor)) for piece, tensor in zip(pieces, tensors, strict=True)]
