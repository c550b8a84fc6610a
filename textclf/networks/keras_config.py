"""Describes a user's Keras model in JSON, and builds it again without running stored code."""

import json
import warnings
from collections.abc import Iterator
from copy import deepcopy
from importlib import import_module
from typing import Any

import keras

import textclf.layers  # noqa: F401  It registers textclf's layers.
from textclf.errors import ModelFolderError
from textclf.support.keras_internals import FUNCTIONAL_MODULE, OPERATION_MODULES

_PLAIN_VALUES = ("__tuple__", "__slice__", "__ellipsis__", "__keras_tensor__", "__numpy__", "__tensor__")
_MODELS = (("keras", "Sequential"), (FUNCTIONAL_MODULE, "Functional"), ("keras", "DTypePolicy"))
_STOCK_MODULES = (
    *("keras.layers", "keras.initializers", "keras.regularizers", "keras.constraints"),
    *OPERATION_MODULES,
)
# These hold code, or open the files that their config names.
_REFUSED = (
    *("Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"),
    *("IntegerLookup", "StringLookup", "TextVectorization"),
)


def config_of(network: keras.Model) -> dict[str, Any] | None:
    """None if a part of the network is code that no config can name."""
    try:
        config = json.loads(json.dumps(keras.saving.serialize_keras_object(network), allow_nan=False))
    except (NotImplementedError, TypeError, ValueError):
        return None
    return None if any(_unknown_parts(config)) else config


def from_config(config: dict[str, Any]) -> keras.Model:
    """Only Keras's own plain classes are built, and those that this process has registered."""
    if unknown := next(_unknown_parts(config), None):
        raise ModelFolderError(
            f"The network has a part named {unknown}, which is neither a stock layer nor registered in this process. "
            "If it is yours, import its module first."
        )
    # Keras warns, wrongly, that its own RNNs ignore a mask. It also empties the dicts that it reads.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return keras.saving.deserialize_keras_object(deepcopy(config), safe_mode=True)


def _unknown_parts(config: object) -> Iterator[str]:
    if isinstance(config, dict) and "class_name" in config and not _is_known(config):
        yield str(config.get("registered_name") or config["class_name"])
    for part in config.values() if isinstance(config, dict) else config if isinstance(config, list) else ():
        yield from _unknown_parts(part)


def _is_known(part: dict[str, Any]) -> bool:
    module, name = part.get("module"), str(part["class_name"])
    if name in _PLAIN_VALUES or (module, name) in _MODELS:
        return True
    if module in _STOCK_MODULES:
        found = getattr(import_module(module), name, None)
        return name not in _REFUSED and isinstance(found, type) and hasattr(found, "from_config")
    registered = part["config"] if name == "function" else part.get("registered_name")
    return isinstance(registered, str) and keras.saving.get_registered_object(registered) is not None
