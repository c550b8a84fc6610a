"""Keeps TensorFlow from taking all GPU memory at start-up."""

import keras

from textclf.devices.memory import configure_gpu_memory
from textclf.findings import Finding, warn_all


class GpuMemoryGrowth(keras.callbacks.Callback):
    """Makes every GPU allocate memory as it is needed, which leaves cuDNN room to start.

    TensorFlow fixes this at its first operation, long before any callback hook runs. So the work is done when
    the callback is constructed: construct it before any model or tensor.

    Args:
        memory_limit: Cap each GPU at this many megabytes instead.

    Attributes:
        findings: Holds a warning with the remedy if it was too late.
    """

    def __init__(self, memory_limit: int | None = None) -> None:
        super().__init__()
        self.memory_limit = memory_limit
        self.findings: list[Finding] = warn_all(configure_gpu_memory(memory_limit))
