"""Chooses the device and the number of threads, before TensorFlow starts."""

import logging
from contextlib import suppress
from dataclasses import dataclass

import tensorflow as tf

from textclf.devices import nvidia
from textclf.devices.memory import configure_gpu_memory
from textclf.devices.threads import usable_cpus
from textclf.errors import SettingsError
from textclf.findings import Finding, warn
from textclf.settings import MachineSettings
from textclf.support.tensorflow_start import quiet


@dataclass(frozen=True)
class Device:
    description: str
    findings: list[Finding]


@quiet()
def prepare_device(settings: MachineSettings) -> Device:
    """Set TensorFlow up as `settings` ask. What a started TensorFlow can no longer change becomes a finding."""
    threads, findings = _set_threads(settings.threads)
    cpu = f"CPU, {threads} thread{'s' * (threads != 1)}"
    if settings.device == "cpu":
        try:
            tf.config.set_visible_devices([], "GPU")
        except RuntimeError:
            raise SettingsError(
                "device is cpu, but TensorFlow has already started with a GPU. Set CUDA_VISIBLE_DEVICES=-1 before "
                "Python starts, or restart and train before anything else uses TensorFlow."
            ) from None
        return Device(cpu, findings)
    if gpus := tf.config.get_visible_devices("GPU"):
        findings += configure_gpu_memory(settings.gpu_memory_limit)
        name = tf.config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name)
        return Device(f"GPU ({name})", findings)
    if tf.config.list_physical_devices("GPU"):
        hidden = "An earlier device=cpu, or your own program, has hidden the GPU from this process. Restart Python."
        if settings.device == "gpu":
            raise SettingsError(hidden)
        return Device(cpu, [*findings, Finding("gpu_hidden", f"This runs on the CPU. {hidden}")])
    driver = nvidia.query_driver()
    if settings.device == "gpu":
        raise SettingsError(f"The device is gpu, but TensorFlow finds no usable GPU. {nvidia.why_no_gpu(driver)}")
    if driver.cards and not nvidia.hidden_on_purpose():
        message = (
            f"TensorFlow cannot use the {driver.cards[0].name}, so this runs on the CPU. {nvidia.why_no_gpu(driver)}"
        )
        findings.append(Finding("gpu_unusable", message))
    return Device(cpu, findings)


def share_of_gpus(index: int, workers: int) -> None:
    """Leave this process only its share of the machine's GPUs, if there are any."""
    gpus = tf.config.list_physical_devices("GPU")
    if 0 < len(gpus) < workers:
        raise SettingsError(
            f"{workers} workers need a GPU each, and this machine has {len(gpus)}. Use fewer, or --device cpu."
        )
    each = len(gpus) // workers
    tf.config.set_visible_devices(gpus[index * each : (index + 1) * each], "GPU")


def announce(device: Device) -> Device:
    """Log the choice and its findings."""
    logging.getLogger("textclf").info("Device: %s.", device.description)
    for finding in device.findings:
        warn(finding.code, finding.message)
    return device


def _set_threads(wanted: int | None) -> tuple[int, list[Finding]]:
    threading = tf.config.threading
    threads = wanted or threading.get_intra_op_parallelism_threads() or usable_cpus()
    try:
        threading.set_intra_op_parallelism_threads(threads)
    except RuntimeError:
        if wanted:
            message = f"threads={wanted} has no effect, since TensorFlow has already started. Set it in the first run."
            return threading.get_intra_op_parallelism_threads() or usable_cpus(), [Finding("threads", message)]
    if not threading.get_inter_op_parallelism_threads():
        with suppress(RuntimeError):
            threading.set_inter_op_parallelism_threads(min(threads, 2))
    return threads, []
