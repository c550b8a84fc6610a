"""Builds a network from its settings, and moves its weights to and from plain arrays."""

import inspect
import math
import random
import threading
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np

from textclf import builders
from textclf.devices.memory import total_memory
from textclf.errors import ModelFolderError, SettingsError
from textclf.settings import OWN_BUILDER, Settings
from textclf.text.tokenizer import Tokenizer

Builder = Callable[[builders.BuilderSpec], keras.Model]

INPUT_NAMES = ("token_ids", "padding_mask")
# The weights, their gradients, two moments, the best epoch's copy, and a checkpoint on its way to disk.
_COPIES_IN_TRAINING = 8
_SEEDING = threading.Lock()


def new_network(settings: Settings, tokenizer: Tokenizer, label_count: int, builder: Builder | None) -> keras.Model:
    """An untrained network whose initial weights depend on the seed alone."""

    def check_size(network: keras.Model) -> None:
        largest = max(network.weights, key=_size, default=None)
        needed, available = 4 * _COPIES_IN_TRAINING * sum(map(_size, network.weights)), total_memory()
        if largest is not None and needed > available:
            sizes = [name for name in ("embedding_dim", "filters", "hidden_dim") if settings.network.get(name)]
            sizes.sort(key=lambda name: -settings.network[name])
            raise SettingsError(
                f"Training this network needs about {needed / 2**30:,.0f} GB, but the machine has "
                f"{available / 2**30:.0f} GB. Its largest weight is {largest.path}, {tuple(largest.shape)}. "
                f"Lower {' or '.join([*sizes, 'vocabulary_size'])}."
            )

    network = _build(settings, tokenizer, label_count, builder, check_size)
    if not network.trainable_weights:
        raise SettingsError("The builder's model has no trainable weights, so it cannot learn. Unfreeze a layer.")
    return network


def restored_network(
    settings: Settings,
    tokenizer: Tokenizer,
    label_count: int,
    builder: Builder | None,
    stored: Mapping[str, np.ndarray],
) -> keras.Model:
    """A network with the given weights. Every weight is accounted for: none is left at a random value."""
    in_order = [stored[key] for key in sorted(stored)]
    by_path = {key.partition(":")[2]: array for key, array in stored.items()}

    def arrays(network: keras.Model) -> list[np.ndarray]:
        # Keras numbers unnamed layers afresh in each process, so a user's own network may have to match by position.
        paths = [weight.path for weight in network.weights]
        return (
            [by_path[path] for path in paths]
            if sorted(paths) == sorted(by_path) and len(paths) == len(stored)
            else in_order
        )

    def check_shapes(network: keras.Model) -> None:
        wanted, found = [tuple(weight.shape) for weight in network.weights], [array.shape for array in arrays(network)]
        if wanted != found:
            remedy = "Pass the builder that it was trained with" if builder else "Restore the folder or train again"
            raise ModelFolderError(f"The stored weights have shapes {found}, but the network needs {wanted}. {remedy}.")

    network = _build(settings, tokenizer, label_count, builder, check_shapes)
    network.set_weights(arrays(network))
    return network


def set_initial_logits(network: keras.Model, logits: np.ndarray) -> None:
    """The bundled builders end each branch in a dense layer whose name ends in "logits"."""
    for layer in network.layers:
        if layer.name.endswith("logits"):
            layer.bias.assign(logits)


def weight_arrays(network: keras.Model) -> dict[str, np.ndarray]:
    return {f"{index:04d}:{weight.path}": np.asarray(weight.numpy()) for index, weight in enumerate(network.weights)}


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


def _build(
    settings: Settings,
    tokenizer: Tokenizer,
    label_count: int,
    builder: Builder | None,
    check: Callable[[keras.Model], None],
) -> keras.Model:
    # Keras draws each layer's seed from Python's generator, which is lent for the build and then put back.
    with _SEEDING:
        state = random.getstate()
        random.seed(settings.seed)
        try:
            if settings.builder == OWN_BUILDER:
                spec = builders.BuilderSpec(
                    tokenizer.vocabulary_size, label_count, tokenizer.pad_id, dict(settings.network)
                )
                network = _own_network(builder, spec)
                check(network)
                return network
            build = getattr(builders, f"build_{settings.builder}", None)
            if build is None:
                raise ModelFolderError(f"This textclf has no {settings.builder!r} network. Upgrade textclf.")
            if unknown := settings.network.keys() - inspect.signature(build).parameters.keys():
                raise ModelFolderError(f"This textclf does not know the setting {min(unknown)!r}. Upgrade textclf.")
            # Weights made in this scope have shapes but no memory until it ends, so the check comes first.
            with keras.StatelessScope(initialize_variables=False):
                try:
                    network = build(tokenizer.vocabulary_size, label_count, **settings.network)
                    check(network)
                except BaseException:
                    _forget_unmade_variables()
                    raise
            with keras.StatelessScope():
                return network
        finally:
            random.setstate(state)


def _forget_unmade_variables() -> None:
    # Keras would otherwise allocate the refused weights when the next stateless scope ends.
    from keras.src.backend.common import global_state

    global_state.set_global_attribute("uninitialized_variables", [])


def _own_network(builder: Builder | None, spec: builders.BuilderSpec) -> keras.Model:
    if builder is None:
        raise ModelFolderError(
            "This model was made by your own builder, and a model folder stores no code. "
            "Open it in Python with textclf.load(path, builder=your_builder)."
        )
    network = builder(spec)
    if not isinstance(network, keras.Model):
        raise SettingsError(f"The builder returned {type(network).__name__}. It must return a keras.Model.")
    trial = {"token_ids": np.ones((3, 8), np.int32), "padding_mask": np.ones((3, 8), bool)}
    try:
        inputs = feed(network, trial)
    except KeyError as error:
        raise SettingsError(
            f"The builder's model has an input named {error}. Name the inputs {' and '.join(INPUT_NAMES)}."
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
    if _ends_in_probabilities(network, keras.ops.convert_to_numpy(logits)):
        raise SettingsError(
            "The builder's model ends in softmax or sigmoid. It must return logits, since textclf applies the "
            "activation itself and applying it twice learns badly. Remove the last activation."
        )
    return network


def _ends_in_probabilities(network: keras.Model, outputs: np.ndarray) -> bool:
    if outputs.shape[1] > 1 and (outputs >= 0).all() and np.allclose(outputs.sum(axis=1), 1, atol=1e-4):
        return True
    last = network
    while isinstance(last, keras.Model) and getattr(last, "outputs", None):
        last = last.layers[-1] if isinstance(last, keras.Sequential) else last.operations[-1]
    name = getattr(getattr(last, "activation", None), "__name__", type(last).__name__)
    return name.lower() in ("softmax", "sigmoid")


def _size(weight: keras.Variable) -> int:
    return math.prod(weight.shape)
