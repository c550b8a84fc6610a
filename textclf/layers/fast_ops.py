"""Two `keras.ops` functions whose TensorFlow versions add passes that these layers do not need."""

import keras
from keras import ops

from textclf.layers.masking import Tensor


def take(values: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """`ops.take`, without support for negative indices."""
    if keras.config.backend() != "tensorflow":
        return ops.take(values, indices, axis=axis)
    import tensorflow as tf

    return tf.gather(values, indices, axis=axis)


def argmax(values: Tensor, axis: int) -> Tensor:
    """`ops.argmax`, without ranking -0.0 below 0.0."""
    if keras.config.backend() != "tensorflow":
        return ops.argmax(values, axis=axis)
    import tensorflow as tf

    return tf.argmax(values, axis=axis, output_type=tf.int32)
