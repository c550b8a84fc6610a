import subprocess
import sys

import numpy as np
import pytest

from textclf import SettingsError, TextClassifier, recipe
from textclf.checkpoints.checkpoint import Pretrained
from textclf.encoders.encoder import Encoder
from textclf.encoders.keras_runner import KerasRunner
from textclf.encoders.onnx_runner import OnnxRunner

import tiny_checkpoints

TEXTS = ["Tasty SOUPS 好吃", "goal", "goal"]
ROWS = np.arange(len(TEXTS))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny_checkpoints.write_checkpoint(tmp_path_factory.mktemp("checkpoint"))


def new_encoder(checkpoint, texts=TEXTS, inner_layers=()):
    settings = recipe.resolve("frozen", {"pretrained": checkpoint})
    return Encoder(Pretrained.open(str(checkpoint)), settings, texts, inner_layers)


def test_an_encoder_embeds_texts_without_a_plan_and_computes_each_once(checkpoint):
    encoder, (_, _, pooled) = new_encoder(checkpoint), tiny_checkpoints.loaded(checkpoint, TEXTS)
    np.testing.assert_allclose(encoder.embed(ROWS), pooled, atol=1e-5)
    encoder.check_in = lambda: pytest.fail("a known text was computed again")
    np.testing.assert_allclose(encoder.embed(ROWS[::-1]), pooled[::-1], atol=1e-5)


def test_without_onnx_runtime_keras_gives_the_same_features_of_inner_layers(checkpoint, monkeypatch):
    expected = new_encoder(checkpoint, inner_layers=[0, 1]).embed(ROWS)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    encoder = new_encoder(checkpoint, inner_layers=[0, 1])
    assert isinstance(encoder.runner, KerasRunner) and expected.shape == (3, 3 * tiny_checkpoints.WIDTH)
    np.testing.assert_allclose(encoder.embed(ROWS), expected, atol=1e-5)


@pytest.mark.parametrize("outlier", [False, True])
def test_int8_is_used_only_where_it_keeps_the_features(outlier, rows, tmp_path):
    tensors = tiny_checkpoints.seeded_tensors()
    # One huge activation takes the whole range of int8 from the others.
    tensors["encoder.layer.0.intermediate.dense.bias"][0] += 1e4 * outlier
    tensors["encoder.layer.0.output.dense.weight"][:, 0] = 0
    encoder = new_encoder(tiny_checkpoints.write_checkpoint(tmp_path, tensors), rows(40)[0])
    runner = OnnxRunner(encoder.checkpoint.architecture, encoder.weights, 1, int8_trial=encoder.store)
    exact, found = encoder.embed(np.arange(40)), runner.run(encoder.store, np.arange(40), None).features
    assert np.array_equal(found, exact) == outlier
    assert (found - exact).var(axis=0).sum() < 0.05 * exact.var(axis=0).sum()


FROZEN_RUN = """
import sys, textclf
classifier = textclf.TextClassifier("frozen", pretrained=sys.argv[1]).fit(["tasty soup", "goal match"] * 9, [0, 1] * 9)
classifier.save(sys.argv[2])
print(textclf.Predictor(sys.argv[2]).predict(["soup tasty", "match goal"]), "tensorflow" in sys.modules)
"""


def test_a_frozen_model_trains_and_predicts_without_tensorflow(checkpoint, tmp_path):
    command = [sys.executable, "-c", FROZEN_RUN, checkpoint, tmp_path / "model"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[0 1] False\n"


def test_a_frozen_model_needs_a_checkpoint(rows):
    with pytest.raises(SettingsError, match="needs a checkpoint"):
        TextClassifier("frozen", pretrained="scratch").fit(*rows(30))
