"""Calls a user's own builder, and checks that its network keeps the contract."""

from collections.abc import Callable

import keras
import numpy as np

from textclf.builders import BuilderSpec
from textclf.errors import ModelFolderError, SettingsError
from textclf.networks.inputs import structure_inputs

Builder = Callable[[BuilderSpec], keras.Model]


def custom_network(builder: Builder | None, spec: BuilderSpec, paired: bool) -> keras.Model:
    if builder is None:
        raise ModelFolderError(
            "This model was made by your own builder, and a model folder stores no code. "
            "Open it in Python with textclf.load(path, builder=your_builder)."
        )
    network = builder(spec)
    if not isinstance(network, keras.Model):
        raise SettingsError(f"The builder returned {type(network).__name__}. It must return a keras.Model.")
    trial = {"token_ids": np.ones((3, 8), np.int32), "padding_mask": np.ones((3, 8), bool)}
    if paired:
        trial["segment_ids"] = np.zeros((3, 8), np.int32)
    try:
        inputs = structure_inputs(network, trial)
    except KeyError as error:
        raise SettingsError(
            f"The builder's model has an input named {error}. Name the inputs {' and '.join(trial)}."
        ) from None
    if any(tensor.shape[1:] != (None,) for tensor in getattr(network, "inputs", None) or []):
        raise SettingsError("The builder's inputs must take any length: declare them with shape=(None,).")
    logits = network(keras.tree.map_structure(keras.ops.convert_to_tensor, inputs))
    shape = tuple(logits.shape) if keras.ops.is_tensor(logits) else type(logits).__name__
    if shape != (3, spec.label_count):
        raise SettingsError(
            f"The builder's model gives {shape} for 3 texts, but must give one logit for each label: "
            f"(3, {spec.label_count}). Pool over the tokens and end with Dense(spec.label_count)."
        )
    if final_activation(network, keras.ops.convert_to_numpy(logits)) in ("softmax", "sigmoid"):
        raise SettingsError(
            "The builder's model ends in softmax or sigmoid. It must return logits, since textclf applies the "
            "activation itself and applying it twice learns badly. Remove the last activation."
        )
    return network


def final_activation(network: keras.Model, outputs: np.ndarray) -> str:
    """The name of the activation that gave these outputs, or else that of the last layer's class, in lower case."""
    if outputs.shape[1] > 1 and (outputs >= 0).all() and np.allclose(outputs.sum(axis=1), 1, atol=1e-4):
        return "softmax"
    last = network
    while isinstance(last, keras.Model) and getattr(last, "outputs", None):
        last = last.layers[-1] if isinstance(last, keras.Sequential) else last.operations[-1]
    return str(getattr(getattr(last, "activation", None), "__name__", type(last).__name__)).lower()
