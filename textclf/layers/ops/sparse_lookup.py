"""The max-pooled `"lookup"` convolution in TensorFlow's sparse operators, which `keras.ops` does not offer."""

import weakref
from collections.abc import Callable

import tensorflow as tf

from textclf.layers.ops.masking import Tensor

Gradient = Callable[[Tensor], tuple[Tensor, Tensor]]


def max_of_windows(rows: Tensor, kernel: Tensor, windows: Tensor, training: bool) -> Tensor:
    """For `(batch, length, width)` numbers of `rows`: each filter's largest product with a window, `(batch, filters)`.

    Only a filter's winning window has a gradient, so in training the backward pass multiplies by a sparse matrix.
    """
    width, _, filters = kernel.shape
    batch, length = tf.shape(windows)[0], tf.shape(windows)[1]

    def window_sums(rows: Tensor, columns: Tensor) -> Tensor:
        # projected[row * width + j] is rows[row] @ kernel[j].
        projected = tf.reshape(tf.matmul(rows, columns, transpose_b=True), (-1, filters))
        taps = tf.reshape(windows * width + tf.range(width), (-1,))
        sums = tf.sparse.segment_sum(projected, taps, tf.range(tf.size(taps)) // width)
        return tf.reshape(sums, (batch, length, filters))

    @tf.custom_gradient
    def pooled(rows: Tensor, columns: Tensor) -> tuple[Tensor, Gradient]:
        sums = window_sums(rows, columns)
        winners = tf.argmax(sums, axis=1, output_type=tf.int32) + length * tf.range(batch)[:, None]

        def backward(upstream: Tensor) -> tuple[Tensor, Tensor]:
            # By filter, as a compressed matrix needs. ReLU and dropout leave many filters with no gradient at all.
            live = tf.cast(tf.where(tf.reshape(tf.transpose(upstream != 0), (-1,)))[:, 0], tf.int32)
            live_filters, offsets = live // batch, tf.range(width)[:, None]
            live = (live - live_filters * batch) * filters + live_filters
            values, places = (tf.gather(tf.reshape(item, (-1,)), live) for item in (upstream, winners))
            numbers = tf.gather(tf.reshape(windows, (-1,)), places * width + offsets)
            matrix = tf.raw_ops.SparseTensorToCSRSparseMatrix(
                indices=_pairs(live_filters + filters * offsets, numbers),
                values=tf.tile(tf.cast(values, tf.float32), (width,)),
                dense_shape=tf.stack([width * filters, tf.shape(rows, tf.int64)[0]]),
            )
            # With `transpose_a`, the order of additions would depend on the threads' timing.
            transposed = tf.raw_ops.SparseMatrixTranspose(input=matrix, type=tf.float32)
            to_rows = tf.raw_ops.SparseMatrixMatMul(a=transposed, b=tf.cast(columns, tf.float32))
            to_columns = tf.raw_ops.SparseMatrixMatMul(a=matrix, b=tf.cast(rows, tf.float32))
            return tf.cast(to_rows, rows.dtype), tf.cast(to_columns, columns.dtype)

        return tf.gather(tf.reshape(sums, (-1,)), winners * filters + tf.range(filters)), _owned_by_graph(backward)

    columns = tf.reshape(tf.transpose(kernel, (0, 2, 1)), (width * filters, -1))
    # An exported graph thus holds no custom gradient.
    return pooled(rows, columns) if training else tf.reduce_max(window_sums(rows, columns), axis=1)


def _owned_by_graph(gradient: Gradient) -> Gradient:
    """TensorFlow registers a custom gradient for good, which would keep each fit's graph and weights in memory."""
    if tf.executing_eagerly():
        return gradient
    tf.compat.v1.add_to_collection("custom_gradients", gradient)
    proxy = weakref.proxy(gradient)
    return lambda upstream: proxy(upstream)


def _pairs(first: Tensor, second: Tensor) -> Tensor:
    """An `(n, 2)` array of indices. `tf.stack` would copy them one by one, so they are the halves of an int64."""
    packed = tf.cast(first, tf.int64) + tf.cast(second, tf.int64) * 2**32
    return tf.cast(tf.bitcast(tf.reshape(packed, (-1,)), tf.int32), tf.int64)
