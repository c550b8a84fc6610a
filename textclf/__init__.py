"""Text classification that is accurate without tuning, fast on a laptop, and never fails silently."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from textclf import pickled_names
from textclf.errors import (
    DeviceError,
    InputError,
    ModelFolderError,
    ServerError,
    SettingsError,
    TextclfError,
    TrainingError,
    WriteError,
)
from textclf.support import tensorflow_start  # noqa: F401  It watches for forks from here on.
from textclf.support.installs import require_full_install
from textclf.version import __version__

if TYPE_CHECKING:
    from textclf.api.classifier import TextClassifier, load
    from textclf.api.comparing import compare
    from textclf.api.discovering import discover
    from textclf.api.embedding import embed
    from textclf.api.keras_import import from_keras
    from textclf.api.monitoring import trends
    from textclf.api.predictor import Predictor
    from textclf.api.prelabelling import prelabel
    from textclf.api.tokenizer import Tokenizer
    from textclf.readers import Corpus
    from textclf.readers.read import read

pickled_names.register()

# Imported on first use: scikit-learn and TensorFlow take seconds to load.
_HOMES = {
    "Corpus": "textclf.readers",
    "Predictor": "textclf.api.predictor",
    "TextClassifier": "textclf.api.classifier",
    "Tokenizer": "textclf.api.tokenizer",
    "compare": "textclf.api.comparing",
    "discover": "textclf.api.discovering",
    "embed": "textclf.api.embedding",
    "from_keras": "textclf.api.keras_import",
    "load": "textclf.api.classifier",
    "prelabel": "textclf.api.prelabelling",
    "read": "textclf.readers.read",
    "trends": "textclf.api.monitoring",
}
# What each needs that textclf-slim lacks.
_NEEDS = {
    "TextClassifier": ("sklearn",),
    "load": ("sklearn",),
    "compare": ("scipy",),
    "trends": ("scipy",),
    "embed": ("onnx",),
    "discover": ("onnx", "sklearn"),
    "prelabel": ("openai", "scipy"),
    "from_keras": ("keras", "onnx", "sklearn"),
}

__all__ = [
    "Corpus",
    "DeviceError",
    "InputError",
    "ModelFolderError",
    "Predictor",
    "ServerError",
    "SettingsError",
    "TextClassifier",
    "TextclfError",
    "Tokenizer",
    "TrainingError",
    "WriteError",
    "__version__",
    "compare",
    "discover",
    "embed",
    "from_keras",
    "load",
    "prelabel",
    "read",
    "trends",
]


def __getattr__(name: str) -> Any:
    require_full_install(f"textclf.{name}", _NEEDS.get(name, ()))
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in ("builders", "callbacks", "layers"):
        return import_module(f"textclf.{name}")
    raise AttributeError(f"module 'textclf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
