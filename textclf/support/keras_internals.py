"""Every use of Keras's private API. After a Keras upgrade, its tests say which one broke."""

from typing import Any

import keras
from keras.src.backend.common import global_state
from keras.src.random.seed_generator import global_seed_generator

# What a config names as the modules of a functional model, and of the operations in it.
FUNCTIONAL_MODULE = "keras.src.models.functional"
OPERATION_MODULES = tuple(f"keras.src.ops.{name}" for name in ("core", "linalg", "math", "nn", "numpy"))


def all_layers(model: keras.Model) -> list[keras.layers.Layer]:
    """The model and every layer in it, at any depth."""
    return list(model._flatten_layers())


def sublayers(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """The layers directly inside `layer`."""
    return list(layer._layers)


def own_weights(layer: keras.layers.Layer) -> list[keras.Variable]:
    """The layer's weights, without those of its sublayers."""
    return [*layer._trainable_variables, *layer._non_trainable_variables]


def layer_calls(model: keras.Model) -> list[Any] | None:
    """The nodes of a functional model, each after those that feed it; None for any other model.

    A node has the `operation` that was called, its `arguments` (`args` and `kwargs`), and its `outputs`.
    """
    if not hasattr(model, "_nodes_by_depth"):
        return None
    by_depth = model._nodes_by_depth
    return [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth] if not node.is_input]


def variable_index(optimizer: keras.optimizers.Optimizer, variable: keras.Variable) -> int:
    """The position of a weight among those that the optimizer was built for."""
    return optimizer._get_variable_index(variable)


def learning_rate_schedule(optimizer: keras.optimizers.Optimizer | None) -> object:
    """The schedule that the optimizer was given, or else its rate. The public attribute is only the current value."""
    return getattr(optimizer, "_learning_rate", None)


def seed_states(model: keras.Model) -> list[keras.Variable]:
    """The state of each layer's seed generator, and last that of the global one, which serves a layer with none."""
    own = [variable for variable in model.non_trainable_variables if variable.name == "seed_generator_state"]
    return [*own, global_seed_generator().state]


def forget_uninitialized_variables() -> None:
    """Keep the end of a `keras.StatelessScope` from allocating the weights that were declared in it."""
    global_state.set_global_attribute("uninitialized_variables", [])
