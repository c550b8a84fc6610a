"""Makes a network of a user's trained Keras model: one that takes a tokenizer's inputs, and ends in logits."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from textclf.builders.ends import text_inputs
from textclf.errors import InputError
from textclf.layers.as_logits import AsLogits
from textclf.networks.inputs import structure_inputs
from textclf.text.batching import prediction_batches
from textclf.text.token_store import TokenStore

Inputs = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class EagerEngine:
    """Computes logits by calling the network, on any backend."""

    network: keras.Model

    def logits(self, store: TokenStore, rows: np.ndarray) -> np.ndarray:
        batches = list(prediction_batches(np.maximum(store.lengths(rows), store.padded_length)))
        outputs = np.concatenate([outputs_of(self.network, store.padded(rows[batch])) for batch in batches])
        return outputs[np.argsort(np.concatenate(batches))]


def outputs_of(model: keras.Model, inputs: Inputs) -> np.ndarray:
    tensors = keras.tree.map_structure(keras.ops.convert_to_tensor, structure_inputs(model, inputs))
    # The user has seen Keras's warnings about masks in training.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return keras.ops.convert_to_numpy(model(tensors, training=False)).astype(np.float32)


def functional(model: keras.Model, paired: bool, length: int | None = None) -> keras.Model:
    """A new functional model over the same layers, with one output and inputs that a tokenizer gives."""
    offered = text_inputs(paired, length)
    if not getattr(model, "inputs", None):
        return _around_subclass(model, offered)
    if len(model.outputs) != 1 or len(model.outputs[0].shape) != 2:
        shapes = [tuple(tensor.shape) for tensor in model.outputs]
        raise InputError(
            f"The model's outputs have shapes {shapes}, but a classifier has one, of shape (batch, labels). Pool "
            "over the tokens and end with a Dense layer, or pass keras.Model(model.input, the_output)."
        )
    if len(model.inputs) == 1 and model.inputs[0].dtype != "string":
        return keras.Model(model.inputs[0], model.outputs[0], name=model.name)
    if unknown := [tensor.name for tensor in model.inputs if tensor.name not in offered]:
        raise InputError(
            f"The model has an input named {unknown[0]}, which the tokenizer does not give. It takes token ids: name "
            f"its inputs {', '.join(offered)}."
        )
    return keras.Model({tensor.name: tensor for tensor in model.inputs}, model.outputs[0], name=model.name)


def _around_subclass(model: keras.Model, offered: dict[str, Any]) -> keras.Model:
    """A subclass does not declare whether it takes the tokenizer's dict, or only the ids."""
    errors = []
    for inputs in (offered, offered["token_ids"]):
        try:
            # As in `outputs_of`.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                return keras.Model(inputs, model(inputs))
        except Exception as error:
            # The user's `call` may raise anything.
            errors.append(error)
    raise InputError(
        f"The model takes neither the tokenizer's dict nor its token_ids: {str(errors[0])[:300]}"
    ) from errors[0]


def ending_in_logits(model: keras.Model, activation: str) -> keras.Model:
    """`model` comes from `functional`, and ends in `activation`."""
    if activation == "linear" and model.outputs[0].shape[-1] > 1:
        return model
    return keras.Model(model.input, AsLogits(activation, name="textclf_logits")(model.outputs[0]), name=model.name)
