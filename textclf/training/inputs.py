"""What a network is given."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

INPUT_SPECS = {
    "token_ids": tf.TensorSpec((None, None), tf.int32),
    "padding_mask": tf.TensorSpec((None, None), tf.bool),
}


def feed(network: keras.Model, inputs: Mapping[str, Any]) -> Any:
    """The inputs in the structure that this network declared."""
    if not getattr(network, "inputs", None):
        return dict(inputs)
    declared = network.inputs[0] if isinstance(network, keras.Sequential) else network.input
    if isinstance(declared, Mapping):
        return {name: inputs[name] for name in declared}
    if len(network.inputs) == 1:
        return keras.tree.pack_sequence_as(declared, [inputs["token_ids"]])
    return keras.tree.map_structure(lambda tensor: inputs[tensor.name], declared)
