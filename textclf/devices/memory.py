"""Sets how TensorFlow takes GPU memory, and finds how much main memory there is."""

import ctypes
import gc
import sys

import psutil

from textclf.devices.cgroups import memory_limits
from textclf.errors import SettingsError
from textclf.findings import Finding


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
    """The bytes of main memory that this process may use, within the limit of its container or job."""
    return min([int(psutil.virtual_memory().total), *(limit.total for limit in memory_limits())])


def available_memory() -> int:
    """The bytes that this process can still take: those free on the machine, in its container, and under ulimit -v."""
    process = psutil.Process()
    own = process.memory_info().rss
    free = [psutil.virtual_memory().available, *(total - max(own, held) for total, held in memory_limits())]
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free.append(limit - process.memory_info().vms)
    return max(0, min(free))


def return_freed_memory() -> None:
    # Keras networks and optimizers are full of reference cycles.
    gc.collect()
    # glibc keeps freed memory for the thread that used it, and the next network has other threads.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
