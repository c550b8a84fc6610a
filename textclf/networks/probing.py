"""Tries a user's trained Keras model on made-up texts, to find out how it must be run."""

from dataclasses import replace

import keras
import numpy as np

from textclf.errors import InputError
from textclf.findings import Finding, warn
from textclf.networks.custom import final_activation
from textclf.networks.imported import Inputs, functional, outputs_of
from textclf.support import keras_internals
from textclf.text.tokenizer import Tokenizer

_ACTIVATIONS = ("softmax", "sigmoid", "linear")
_PADDING_TOLERANCE = 1e-4


def fitting_tokenizer(model: keras.Model, given: Tokenizer, length: int | None) -> tuple[Tokenizer, list[Finding]]:
    """The tokenizer for this model: with one length for every text if the model needs that, and otherwise with none."""

    def with_length(fixed: int) -> Tokenizer:
        truncation = replace(given.truncation, max_length=min(fixed, given.truncation.max_length))
        return Tokenizer(given.definition, truncation, given.paired, given.pad_id, fixed)

    _require_every_id(model, given.vocabulary_size)
    declared = next((tensor.shape[1] for tensor in getattr(model, "inputs", None) or () if tensor.ndim > 1), None)
    is_usable = isinstance(length, int | np.integer) and length >= 2 and declared in (None, length)
    if length is not None and not is_usable:
        raise InputError(f"padded_length must be {declared or 'a whole number, at least 2'} (got {length!r}).")
    if fixed := declared or length:
        return with_length(int(fixed)), []
    usual = with_length(given.padded_length if given.padded_length > 1 else given.truncation.max_length)
    trial = usual if given.padded_length > 1 else given
    try:
        is_free = not _depends_on_padding(functional(model, given.paired), _probe_inputs(trial), given.pad_id)
    except InputError:
        # A subclass may take one length only. Any other fault is met again with that length.
        is_free = False
    if is_free:
        return Tokenizer(given.definition, given.truncation, given.paired, given.pad_id), []
    functional(model, given.paired, usual.padded_length)
    message = (
        f"The model's results depend on padding, so every text is padded or cut to {usual.padded_length} tokens. If it "
        "was trained on another length, pass padded_length. If on Tokenizer.dataset, it can now be less accurate: give "
        "padding_mask to the layers that look across tokens, and train again."
    )
    return usual, [warn("padding_leak", message)]


def probe_outputs(model: keras.Model, tokenizer: Tokenizer) -> np.ndarray:
    """The model's outputs for the probe texts. They are finite, and depend on neither chance nor the batch."""
    inputs = _probe_inputs(tokenizer)
    try:
        outputs = outputs_of(model, inputs)
        alone = outputs_of(model, {name: array[-1:] for name, array in inputs.items()})
    except Exception as error:
        # The user's layers may raise anything.
        raise InputError(
            f"The model fails on this tokenizer's inputs: {str(error)[:400]}\nPass the one that it was trained with."
        ) from error
    if not np.isfinite(outputs).all():
        raise InputError("The model gives NaN or infinity. Train it again, with a lower learning rate.")
    if not np.allclose(alone, outputs[-1:], 1e-2, 1e-2):
        raise InputError(
            "The model gives a text other outputs alone than in a batch. Remove training=True from its layers' "
            "calls, and anything that mixes the rows of a batch."
        )
    return outputs


def output_activation(model: keras.Model, outputs: np.ndarray, stated: str | None) -> str:
    """Which of softmax, sigmoid and linear the model ends in."""
    if stated not in (None, *_ACTIVATIONS):
        raise InputError(f"activation must be one of {', '.join(_ACTIVATIONS)} (got {stated!r}).")
    could_be_probabilities = ((outputs >= 0) & (outputs <= 1)).all()
    found = stated or final_activation(model, outputs)
    if found == "softmax" and outputs.shape[1] == 1:
        raise InputError(
            "The model ends in a softmax over one unit, which is always 1. Use a sigmoid, and train again."
        )
    if found in ("softmax", "sigmoid") and not could_be_probabilities:
        raise InputError(f"The model's outputs are not between 0 and 1, so it does not end in a {found}.")
    if found not in _ACTIVATIONS and could_be_probabilities:
        raise InputError(
            'The model\'s outputs could be probabilities or logits. Pass activation="sigmoid" or activation="linear".'
        )
    return found if found in _ACTIVATIONS else "linear"


def _probe_inputs(tokenizer: Tokenizer) -> Inputs:
    store = tokenizer.encode(tokenizer.probe_texts())
    return store.padded(np.arange(len(store)))


def _require_every_id(model: keras.Model, vocabulary_size: int) -> None:
    """On a GPU and on JAX, an id past the end of a table raises no error."""
    sizes = [
        layer.input_dim if isinstance(layer, keras.layers.Embedding) else getattr(layer, "vocabulary_size", None)
        for layer in keras_internals.all_layers(model)
    ]
    if (largest := max((size for size in sizes if isinstance(size, int)), default=vocabulary_size)) < vocabulary_size:
        raise InputError(
            f"The tokenizer has {vocabulary_size:,} token ids, but the model embeds only {largest:,}. Pass the "
            "tokenizer that it was trained with."
        )


def _depends_on_padding(network: keras.Model, inputs: Inputs, pad_id: int) -> bool:
    """Whether the starts of these sequences get other logits once they are padded to their full length."""
    length = inputs["token_ids"].shape[1]
    for kept in {1, max(1, length // 2)}:
        short = {name: array[:, :kept] for name, array in inputs.items()}
        padded = {name: np.pad(array, ((0, 0), (0, max(length, 2) - kept))) for name, array in short.items()}
        padded["token_ids"][:, kept:] = pad_id
        try:
            alone, wanted = outputs_of(network, short), outputs_of(network, padded)
        except Exception:
            # Each backend has its own error for a sequence that is too short for a layer.
            return True
        if not np.abs(alone - wanted).max() <= _PADDING_TOLERANCE * max(1.0, np.abs(wanted).max()):
            return True
    return False
