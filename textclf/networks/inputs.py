"""Shapes a batch's inputs for a network, and pools its outputs over the windows of a long text."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from textclf.text.windows import WindowPooling

# `from_keras` uses this module on every backend, so TensorFlow is imported only where it is needed.
if TYPE_CHECKING:
    import tensorflow as tf


def input_signature(inputs: Mapping[str, np.ndarray]) -> "dict[str, tf.TensorSpec]":
    """The signature of a graph that takes inputs like these in any batch size and length."""
    import tensorflow as tf

    return {name: tf.TensorSpec((None, None, *array.shape[2:]), array.dtype) for name, array in inputs.items()}


def pool_windows(
    logits: "tf.Tensor", owners: "tf.Tensor", row_count: "tf.Tensor | int", pooling: WindowPooling
) -> "tf.Tensor":
    """`pooling.pooled` in TensorFlow. `owners` has each window's row, in rising order."""
    import tensorflow as tf

    def by_row(values: "tf.Tensor") -> "tf.Tensor":
        return tf.math.unsorted_segment_sum(values, owners, row_count)

    around = tf.pad(owners, [[1, 1]], constant_values=-1)
    is_first, is_last = (tf.cast(owners != neighbours, tf.float32) for neighbours in (around[:-2], around[2:]))
    weights = tf.exp(pooling.first * is_first + pooling.last * is_last)
    shares = (weights / tf.gather(by_row(weights), owners))[:, None]
    if not pooling.sharpness:
        return by_row(shares * logits)
    logits = pooling.sharpness * logits
    top = tf.stop_gradient(tf.math.unsorted_segment_max(logits, owners, row_count))
    return (top + tf.math.log(by_row(shares * tf.exp(logits - tf.gather(top, owners))))) / pooling.sharpness


def structure_inputs(network: keras.Model, inputs: Mapping[str, Any]) -> Any:
    """The inputs in the structure that this network declared."""
    if not getattr(network, "inputs", None):
        return dict(inputs)
    declared = network.inputs[0] if isinstance(network, keras.Sequential) else network.input
    if isinstance(declared, Mapping):
        return {name: inputs[name] for name in declared}
    if len(network.inputs) == 1:
        return keras.tree.pack_sequence_as(declared, [inputs["token_ids"]])
    return keras.tree.map_structure(lambda tensor: inputs[tensor.name], declared)
