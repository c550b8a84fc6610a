"""Where the layers leave `keras.ops` for TensorFlow's own operators, which make fewer passes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import keras
from keras import ops

from textclf.layers.ops.masking import Tensor

_FOR_THE_CPU = ContextVar("for_the_cpu", default=False)


def has_gpu() -> bool:
    return not _FOR_THE_CPU.get() and bool(keras.distribution.list_devices()[0].startswith("gpu"))


@contextmanager
def for_the_cpu() -> Iterator[None]:
    """Build, trace and run networks as a machine without a GPU would."""
    token = _FOR_THE_CPU.set(True)
    try:
        with keras.device("cpu:0"):
            yield
    finally:
        _FOR_THE_CPU.reset(token)


def on_tensorflow_cpu() -> bool:
    return keras.config.backend() == "tensorflow" and not has_gpu()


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
