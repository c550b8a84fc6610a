import os
import sys

import pytest
import tensorflow as tf

from textclf import SettingsError
from textclf.callbacks import GpuMemoryGrowth
from textclf.devices import nvidia
from textclf.devices.selection import prepare_device
from textclf.settings import MachineSettings

without_gpu = pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="needs a machine without a GPU")
CARD = nvidia.Driver([nvidia.Card("RTX", "580.1", "8 GiB", "7 GiB")])


@pytest.fixture
def two_gpus(monkeypatch):
    """TensorFlow's device configuration, as if there were two GPUs. Gives what was set on each."""
    configured = {}
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: ["a", "b"])
    monkeypatch.setattr(tf.config, "get_logical_device_configuration", lambda _: None)
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", configured.__setitem__)
    monkeypatch.setattr(
        tf.config,
        "set_logical_device_configuration",
        lambda gpu, parts: configured.update({gpu: parts[0].memory_limit}),
    )
    return configured


@pytest.mark.parametrize(("limit", "expected"), [(None, True), (2048, 2048)])
def test_constructing_the_callback_sets_growth_or_a_cap_on_every_gpu(two_gpus, limit, expected):
    assert not GpuMemoryGrowth(limit).findings
    assert two_gpus == {"a": expected, "b": expected}


def test_it_says_what_to_do_when_tensorflow_has_already_started(two_gpus, monkeypatch, caplog):
    def refuse(*_):
        raise RuntimeError("Physical devices cannot be modified after being initialized")

    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", refuse)
    assert [finding.code for finding in GpuMemoryGrowth().findings] == ["memory_growth_too_late"]
    assert "before any model or tensor" in caplog.text


@without_gpu
def test_asking_for_a_missing_gpu_is_an_error_with_the_cause():
    with pytest.raises(SettingsError, match=r"no usable GPU\. \w+"):
        prepare_device(MachineSettings(device="gpu"))


@without_gpu
@pytest.mark.skipif(sys.platform != "linux", reason="the remedy differs by system")
def test_auto_warns_of_a_card_that_tensorflow_cannot_use(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA RTX 4070, 580.1, 12282 MiB, 11000 MiB'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    device = prepare_device(MachineSettings())
    assert device.description.startswith("CPU")
    assert "cannot use the NVIDIA RTX 4070" in device.findings[0].message


def test_on_native_windows_the_remedy_is_wsl2_and_never_cuda(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert "WSL2" in nvidia.why_no_gpu(CARD)
    assert "cuda" not in nvidia.why_no_gpu(CARD).lower()
