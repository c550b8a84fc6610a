"""Builds a network from its settings, and moves its weights to and from plain arrays."""

import math
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, cast

import keras
import numpy as np

from textclf import builders
from textclf.builders.ends import split_by_target
from textclf.devices.memory import total_memory
from textclf.errors import ModelFolderError, SettingsError
from textclf.networks.custom import Builder, custom_network
from textclf.networks.imported import ending_in_logits, functional
from textclf.networks.keras_config import from_config
from textclf.settings import FROM_KERAS, OWN_BUILDER, Architecture, NetworkSettings, Settings
from textclf.support import keras_internals
from textclf.support.tensorflow_start import run_first_graph
from textclf.text.tokenizer import Tokenizer

# The weights, their gradients, two moments, the best epoch's copy, and a checkpoint on its way to disk.
_COPIES_IN_TRAINING = 8
_COPIES_IF_FROZEN = 4
_SHARED_BUILDERS = {"frozen": "ernie"}
# The architecture has the number of blocks that `kept_layers` came to, and windows are pooled outside the network.
_NOT_FOR_THE_BUILDER = ("kept_layers", "window_pooling")
_SEEDING = threading.RLock()


class StoredNetwork(Protocol):
    """What it takes to build a trained network again. A model's `Member` is one."""

    @property
    def settings(self) -> Settings: ...

    @property
    def architecture(self) -> Architecture: ...

    @property
    def tokenizer(self) -> object: ...

    def float_weights(self) -> dict[str, np.ndarray]: ...


def new_network(
    settings: Settings, architecture: Architecture, tokenizer: Tokenizer, label_count: int, builder: Builder | None
) -> keras.Model:
    """An untrained network whose initial weights depend on the seed alone."""

    def check_size(network: keras.Model) -> None:
        largest = max(network.weights, key=_value_count, default=None)
        needed = sum(
            4 * _value_count(item) * (_COPIES_IN_TRAINING if item.trainable else _COPIES_IF_FROZEN)
            for item in network.weights
        )
        available = total_memory()
        if largest is not None and needed > available:
            sizes = [name for name in ("embedding_dim", "filters", "hidden_dim") if settings.network.get(name)]
            sizes.sort(key=lambda name: -settings.network[name])
            raise SettingsError(
                f"Training this network needs about {needed / 2**30:,.0f} GB, but the machine has "
                f"{available / 2**30:.0f} GB. Its largest weight is {largest.path}, {tuple(largest.shape)}. "
                f"Lower {' or '.join([*sizes, 'vocabulary_size'])}."
            )

    network = _build(settings, architecture, tokenizer, label_count, builder, check_size)
    if not network.trainable_weights:
        raise SettingsError("The builder's model has no trainable weights, so it cannot learn. Unfreeze a layer.")
    return network


def restored_network(member: StoredNetwork, label_count: int, builder: Builder | None) -> keras.Model:
    """A network with the given weights. Every weight is accounted for: none is left at a random value."""
    stored = member.float_weights()

    def check_shapes(network: keras.Model) -> None:
        wanted = [tuple(weight.shape) for weight in network.weights]
        found = [array.shape for array in in_network_order(network, stored)]
        if wanted != found:
            remedy = "Pass the builder that it was trained with" if builder else "Restore the folder or train again"
            raise ModelFolderError(f"The stored weights have shapes {found}, but the network needs {wanted}. {remedy}.")

    tokenizer = cast(Tokenizer, member.tokenizer)
    network = _build(member.settings, member.architecture, tokenizer, label_count, builder, check_shapes)
    network.set_weights(in_network_order(network, stored))
    return network


def with_an_output_for_each(network: keras.Model, label_counts: dict[str, int]) -> keras.Model:
    """The same layers, whose logits are a dict by target."""
    return keras.Model(network.input, split_by_target(network.outputs[0], label_counts), name=network.name)


def has_weights(network: keras.Model, member: StoredNetwork) -> bool:
    """Whether the network's weights are still the member's."""
    return all(map(np.array_equal, network.get_weights(), in_network_order(network, member.float_weights())))


def in_network_order(network: keras.Model, stored: dict[str, np.ndarray]) -> list[np.ndarray]:
    return [stored[key] for key in keys_in_network_order(network, stored)]


def keys_in_network_order(network: keras.Model, stored: dict[str, np.ndarray]) -> list[str]:
    # Keras numbers unnamed layers afresh in each process, so a user's own network may have to match by position.
    by_path, paths = {key.partition(":")[2]: key for key in stored}, [weight.path for weight in network.weights]
    matches = sorted(paths) == sorted(by_path) and len(paths) == len(stored)
    return [by_path[path] for path in paths] if matches else sorted(stored)


def set_initial_logits(network: keras.Model, logits: np.ndarray) -> None:
    """The bundled builders end each branch in a dense layer whose name ends in "logits"."""
    for layer in network.layers:
        if layer.name.endswith("logits"):
            layer.bias.assign(logits)


def random_states(network: keras.Model) -> list[keras.Variable]:
    """The variables from which the network's dropout draws."""
    # The first call makes Keras's global generator, which would otherwise use up one of the user's random numbers.
    with seeded(0):
        return keras_internals.seed_states(network)


def weight_arrays(network: keras.Model) -> dict[str, np.ndarray]:
    return {f"{index:04d}:{weight.path}": np.asarray(weight.numpy()) for index, weight in enumerate(network.weights)}


def _build(
    settings: Settings,
    architecture: Architecture,
    tokenizer: Tokenizer,
    label_count: int,
    builder: Builder | None,
    check: Callable[[keras.Model], None],
) -> keras.Model:
    if keras.config.backend() != "tensorflow":
        raise SettingsError(
            f"Keras is set to its {keras.config.backend()} backend, and textclf trains and predicts on TensorFlow. "
            "Set KERAS_BACKEND=tensorflow before Keras is imported."
        )
    run_first_graph()
    if settings.builder in (OWN_BUILDER, FROM_KERAS):
        spec = builders.BuilderSpec(tokenizer.vocabulary_size, label_count, tokenizer.pad_id, dict(settings.network))
        with seeded(settings.seed):
            if settings.builder == OWN_BUILDER:
                network = custom_network(builder, spec, tokenizer.paired)
            else:
                network = _imported_network(architecture, builder, spec)
        check(network)
        return network
    build = getattr(builders, f"build_{_SHARED_BUILDERS.get(settings.builder, settings.builder)}", None)
    if build is None:
        raise ModelFolderError(f"This textclf has no {settings.builder!r} network. Upgrade textclf.")
    if unknown := settings.network.keys() - NetworkSettings.model_fields.keys():
        raise ModelFolderError(f"This textclf does not know the setting {min(unknown)!r}. Upgrade textclf.")
    # Weights made in a stateless scope have shapes but no memory until it ends, so the check comes first.
    with seeded(settings.seed), keras.StatelessScope():
        try:
            sizes = {"vocabulary_size": tokenizer.vocabulary_size, "label_count": label_count}
            options = {**sizes, **settings.network, **architecture}
            network = build(**{key: value for key, value in options.items() if key not in _NOT_FOR_THE_BUILDER})
            check(network)
        except BaseException:
            keras_internals.forget_uninitialized_variables()
            raise
    return network


def _imported_network(architecture: Architecture, builder: Builder | None, spec: builders.BuilderSpec) -> keras.Model:
    if builder is not None:
        model = functional(builder(spec), "paired" in architecture, architecture.get("padded_length"))
        return ending_in_logits(model, architecture["final_activation"])
    if "keras_config" not in architecture:
        raise ModelFolderError(
            "This network has code of your own, such as a Lambda or an unregistered layer, and a model folder stores "
            "no code. To run it in Keras, use textclf.load(path, builder=lambda spec: your_model)."
        )
    return from_config(architecture["keras_config"])


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras draws each layer's seed from Python's generator, which is borrowed here and then put back."""
    with _SEEDING:
        state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(state)


def _value_count(weight: keras.Variable) -> int:
    return math.prod(weight.shape)
