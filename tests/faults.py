"""Real failures for a running TensorFlow graph, brought in from outside the product."""

import keras
import numpy as np
import tensorflow as tf

NO_ALGORITHM = "Failed to get convolution algorithm. This is probably because cuDNN failed to initialize"
OUT_OF_MEMORY = "OOM when allocating tensor with shape[64,400,384] and type float on /job:localhost/device:GPU:0"


def checked(tensor, check):
    """`tensor`, once `check(its shape)` has run inside the graph. What it raises comes out as a `tf.errors` error."""

    def run(shape):
        check(shape)
        return np.int32(0)

    with tf.control_dependencies([tf.numpy_function(run, [tf.shape(tensor)], tf.int32)]):
        return tf.identity(tensor)


def failure(message):
    # TensorFlow turns a Python error inside a graph into UnknownError, and MemoryError into ResourceExhaustedError.
    return MemoryError(message) if message == OUT_OF_MEMORY else RuntimeError(message)


def break_native_convolution(monkeypatch, message=NO_ALGORITHM, after_calls=0):
    """Make the backend's convolution fail whenever it runs, once it has run `after_calls` times."""
    convolve, calls = keras.ops.conv, []

    def check(_):
        calls.append(1)
        if len(calls) > after_calls:
            raise failure(message)

    monkeypatch.setattr(keras.ops, "conv", lambda x, *args, **kwargs: convolve(checked(x, check), *args, **kwargs))


def break_cudnn_rnn(monkeypatch, message):
    """Stand in for a GPU whose cuDNN RNN kernel fails. Without one, Keras would never reach for that kernel."""
    loop = keras.layers.GRU.inner_loop

    def check(_):
        raise failure(message)

    def inner_loop(self, sequences, *args, **kwargs):
        return loop(self, checked(sequences, check) if self.use_cudnn else sequences, *args, **kwargs)

    monkeypatch.setattr(keras.layers.GRU, "inner_loop", inner_loop)
    monkeypatch.setattr("textclf.layers.masked_bidirectional.on_tensorflow_cpu", lambda: False)


class WeightsAfterEachStep(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.weights = []
        self.on_train_batch_end(-1)

    def on_train_batch_end(self, batch, logs=None):
        self.weights.append(np.concatenate([weight.ravel() for weight in self.model.get_weights()]))
