import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

pytestmark = pytest.mark.skipif(
    not tf.config.list_physical_devices("GPU"), reason="needs a GPU that TensorFlow can use"
)


def textclf_json(*arguments, folder):
    result = subprocess.run(
        [sys.executable, "-m", "textclf_cli", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_every_probe_of_the_doctor_matches_the_cpu(tmp_path):
    checks = [
        check for check in textclf_json("doctor", "--json", folder=tmp_path)["checks"] if "GPU:0" in check["name"]
    ]
    assert [check["status"] for check in checks] == ["ok"] * 7


@pytest.mark.parametrize("model", ["cnn", "rnn"])
def test_a_model_trains_on_the_gpu_without_a_fallback_and_predicts_as_the_cpu_does(model, tmp_path):
    arguments = ["--model", model, "--device", "gpu", "--set", "gpu_memory_limit=1024", "--out", "model", "--json"]
    result = textclf_json("train", *arguments, folder=tmp_path)
    assert result["device"].startswith("GPU")
    assert result["fallbacks"] == []
    assert list(tmp_path.glob("model/graph-*.onnx"))
    for text in ("", "where is my parcel " * 300):
        records = [
            textclf_json("predict", "model", "--text", text, "--device", device, folder=tmp_path)
            for device in ("gpu", "cpu")
        ]
        np.testing.assert_allclose(records[0]["score"], records[1]["score"], atol=5e-3)
