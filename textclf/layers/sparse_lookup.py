"""The max-pooled `"lookup"` convolution in TensorFlow's sparse operators, which `keras.ops` does not offer."""

from collections.abc import Callable

import tensorflow as tf

from textclf.layers.masking import Tensor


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
    def pooled(rows: Tensor, columns: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor]]]:
        sums = window_sums(rows, columns)
        winners = tf.argmax(sums, axis=1, output_type=tf.int32) + length * tf.range(batch)[:, None]

        def backward(upstream: Tensor) -> tuple[Tensor, Tensor]:
            # By filter, as a compressed matrix needs. ReLU and dropout leave many filters with no gradient at all.
            values, places = (tf.reshape(tf.transpose(item), (-1,)) for item in (upstream, winners))
            live = tf.cast(tf.where(values != 0)[:, 0], tf.int32)
            numbers = tf.gather(tf.reshape(windows, (-1, width)), tf.gather(places, live))
            cells = live // batch + filters * tf.range(width)[:, None], tf.transpose(numbers)
            matrix = tf.raw_ops.SparseTensorToCSRSparseMatrix(
                indices=tf.cast(tf.stack([tf.reshape(axis, (-1,)) for axis in cells], axis=1), tf.int64),
                values=tf.tile(tf.cast(tf.gather(values, live), tf.float32), (width,)),
                dense_shape=tf.stack([width * filters, tf.shape(rows, tf.int64)[0]]),
            )
            # With `transpose_a`, the order of additions would depend on the threads' timing.
            transposed = tf.raw_ops.SparseMatrixTranspose(input=matrix, type=tf.float32)
            to_rows = tf.raw_ops.SparseMatrixMatMul(a=transposed, b=tf.cast(columns, tf.float32))
            to_columns = tf.raw_ops.SparseMatrixMatMul(a=matrix, b=tf.cast(rows, tf.float32))
            return tf.cast(to_rows, rows.dtype), tf.cast(to_columns, columns.dtype)

        return tf.gather(tf.reshape(sums, (-1,)), winners * filters + tf.range(filters)), backward

    columns = tf.reshape(tf.transpose(kernel, (0, 2, 1)), (width * filters, -1))
    # An exported graph thus holds no custom gradient.
    return pooled(rows, columns) if training else tf.reduce_max(window_sums(rows, columns), axis=1)
