"""The versions of textclf and of the libraries under it."""

from contextlib import suppress
from importlib import metadata

__version__ = "0.3.0"
# The version of ONNX's operators that every graph uses.
OPSET = 20


def library_versions() -> dict[str, str]:
    """The versions that can change what a model computes."""
    versions = {"textclf": __version__}
    for name in ("keras", "numpy", "onnxruntime", "tensorflow", "tokenizers"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
