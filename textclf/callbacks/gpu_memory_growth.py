"""Keeps the backend from taking all GPU memory at start-up."""

import os

import keras

from textclf.devices.memory import configure_gpu_memory
from textclf.errors import SettingsError
from textclf.findings import Finding, warn_all


class GpuMemoryGrowth(keras.callbacks.Callback):
    """Makes every GPU allocate memory as it is needed, which leaves cuDNN room to start.

    TensorFlow fixes this at its first operation, long before any callback hook runs. So the work is done when
    the callback is constructed: construct it before any model or tensor. The same holds for JAX. PyTorch always
    allocates as needed.

    Args:
        memory_limit: Cap each GPU at this many megabytes instead. Only on TensorFlow.

    Attributes:
        findings: Holds a warning with the remedy if it was too late, which only TensorFlow tells.
    """

    def __init__(self, memory_limit: int | None = None) -> None:
        super().__init__()
        self.memory_limit = memory_limit
        backend = keras.config.backend()
        if memory_limit is not None and backend != "tensorflow":
            raise SettingsError(f"memory_limit works only on TensorFlow, and Keras runs on {backend}. Leave it out.")
        if backend == "jax":
            os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        self.findings: list[Finding] = warn_all(configure_gpu_memory(memory_limit) if backend == "tensorflow" else [])
