"""Sets how TensorFlow takes GPU memory, and finds how much main memory there is."""

from pathlib import Path

import psutil

from textclf.errors import SettingsError
from textclf.findings import Finding

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def configure_gpu_memory(limit: int | None) -> list[Finding]:
    """Turn on memory growth on every GPU, or cap each at `limit` megabytes. Says so if it is too late."""
    import tensorflow as tf

    if limit is not None and limit <= 0:
        raise SettingsError(f"The GPU memory limit must be above 0 megabytes (got {limit}).")
    try:
        for gpu in tf.config.list_physical_devices("GPU"):
            if limit is not None:
                tf.config.set_logical_device_configuration(gpu, [tf.config.LogicalDeviceConfiguration(limit)])
            elif not tf.config.get_logical_device_configuration(gpu):
                tf.config.experimental.set_memory_growth(gpu, True)
    except RuntimeError:
        what = "GPU memory growth" if limit is None else "the GPU memory limit"
        message = (
            f"It is too late to set {what}: TensorFlow has already started, and may hold all GPU memory. Construct "
            "textclf.callbacks.GpuMemoryGrowth() before any model or tensor (in a notebook, restart the kernel "
            "first), or set TF_FORCE_GPU_ALLOW_GROWTH=true before Python starts."
        )
        return [Finding("memory_growth_too_late", message)]
    return []


def total_memory() -> int:
    """The bytes of main memory that this process may use, within its container's limit."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        try:
            limits.append(int(Path(path).read_text()))
        except (OSError, ValueError):
            continue
    return int(min(limits))
