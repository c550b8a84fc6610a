import json
import sys
from pathlib import Path

import pytest


def by_name(report):
    return {check["name"]: check for check in report["checks"]}


def with_module(command, name, source):
    """An environment in which `name` is imported from `source`."""
    (command.folder / "site").mkdir(exist_ok=True)
    (command.folder / "site" / f"{name}.py").write_text(source)
    return {"PYTHONPATH": str(command.folder / "site")}


@pytest.mark.slow
def test_a_healthy_installation_passes_a_real_probe_of_each_kernel(textclf_command):
    report = textclf_command.json("doctor")
    assert report["ok"]
    assert [check["status"] for name, check in by_name(report).items() if name.endswith("CPU:0")] == ["ok"] * 7
    assert by_name(report)["ONNX Runtime"]["status"] == "ok"
    for record in Path(__file__).parents[1].glob("fixtures/format-*/interface.json"):
        assert set(json.loads(record.read_bytes())["doctor_keys"]) <= report.keys()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "detail"),
    [
        ("raise ImportError('DLL load failed')", "DLL load failed"),
        ("import os; os.abort()", "ended with status" if sys.platform == "win32" else "killed by SIGABRT"),
        ("import time; time.sleep(1000)", "no answer in 3 s"),
    ],
)
def test_it_works_when_tensorflow_cannot_be_imported(source, detail, textclf_command):
    timeout = 3 if "sleep" in source else 60
    report = textclf_command.json(
        "doctor", "--timeout", timeout, status=1, env=with_module(textclf_command, "tensorflow", source)
    )
    assert detail in by_name(report)["TensorFlow"]["detail"]
    assert "pip install" in by_name(report)["TensorFlow"]["remedy"]
    assert report["versions"]["tensorflow"]


def test_versions_that_do_not_fit_are_named_with_the_command_that_mends_them(textclf_command):
    environment = with_module(textclf_command, "tensorflow", "raise ImportError")
    (textclf_command.folder / "site/keras-2.15.0.dist-info").mkdir()
    (textclf_command.folder / "site/keras-2.15.0.dist-info/METADATA").write_text("Name: keras\nVersion: 2.15.0\n")
    output = textclf_command("doctor", status=1, env=environment).stdout
    assert "but 2.15.0 is installed" in output
    assert 'pip install "keras' in output


BROKEN_KERNELS = """
import os, sys
if "probes" in " ".join(sys.orig_argv):
    import keras
    keras.ops.conv = lambda *_, **__: os.abort()
    keras.ops.rsqrt = lambda x: 2 / keras.ops.sqrt(x)
    sys.modules["onnxruntime"] = None
"""


@pytest.mark.slow
@pytest.mark.stress
def test_a_crash_and_a_wrong_result_each_fail_their_own_probe_only(textclf_command):
    report = textclf_command.json("doctor", status=1, env=with_module(textclf_command, "sitecustomize", BROKEN_KERNELS))
    statuses = {name: check["status"] for name, check in by_name(report).items() if name.endswith("CPU:0")}
    assert len(statuses) == 7
    assert by_name(report)["ONNX Runtime"]["status"] == "failed"
    assert [name for name in statuses if statuses[name] == "failed"] == [
        "native convolution on CPU:0",
        "SafeBatchNorm, 4,096 rows on CPU:0",
    ]
