import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest

import textclf
from textclf import builders
from textclf.export.onnx_layers import NotConvertible
from textclf.export.onnx_network import convert
from textclf.model.engines.onnx import OnnxEngine
from textclf.networks.build import weight_arrays
from textclf.text.token_store import TokenStore

CNN = {"embedding_dim": 6, "filters": 5, "kernel_sizes": [1, 2, 5], "ngram_buckets": 16}
RNN = {"embedding_dim": 6, "hidden_dim": 5, "ngram_buckets": 0}
ERNIE = {"hidden_dim": 8, "layers": 2, "heads": 2}
DENSE = {"units": 5, "activation": "gelu", "use_bias": False}


@pytest.mark.parametrize(
    ("builder", "options"),
    [
        ("cnn", {**CNN, "batch_norm": "tokens", "hidden_dim": 4}),
        ("cnn", {**CNN, "batch_norm": "pooled", "paired": True}),
        ("rnn", {**RNN, "cell": "lstm", "layers": 2, "pooling": "attention"}),
        ("rnn", {**RNN, "pooling": "mean", "paired": True}),
        ("ernie", {**ERNIE, "pooling": "pooler", "paired": True, "task_count": 3, "activation": "relu"}),
        ("ernie", {**ERNIE, "pooling": "max", "position_offset": 2, "segment_count": 0, "activation": "gelu_tanh"}),
        ("cnn", {**CNN, "solved_buckets": 17}),
        ("ernie", {**ERNIE, "embedding_dim": 4, "relative_buckets": 8, "inner_layers": [0, 1]}),
        ("ernie", {**ERNIE, "pooling": ["last", "weighted_mean"], "projections": [DENSE, "normalize"]}),
    ],
)
def test_every_option_of_the_builders_converts(builder, options):
    network, random = getattr(builders, f"build_{builder}")(20, 3, **options), np.random.default_rng(0)
    for weight in network.weights:
        values = random.normal(0, 0.5, weight.shape)
        weight.assign(np.abs(values) if weight.name in ("moving_variance", "norms") else values)
    weights, lengths = weight_arrays(network), [1, 9, 2, 6]
    pair_starts = np.array([1, 5, 1, 3]) if options.get("paired") else None
    store = TokenStore(random.integers(1, 8, 18, np.int32), np.cumsum([0, *lengths]), 0, pair_starts=pair_starts)
    engine, expected = OnnxEngine(convert(network, weights), weights), network(store.padded(np.arange(4)))
    np.testing.assert_allclose(engine.logits(store, np.arange(4)), expected, atol=1e-4)
    np.testing.assert_allclose(engine.logits(store, np.arange(1)), expected[:1], atol=1e-4)


def test_a_layer_without_a_converter_is_named():
    ids = keras.Input((None,), dtype="int32", name="token_ids")
    network = keras.Model(ids, keras.layers.SimpleRNN(2)(keras.layers.Embedding(5, 2)(ids)))
    with pytest.raises(NotConvertible, match="SimpleRNN"):
        convert(network, weight_arrays(network))


def test_a_model_is_saved_with_the_true_reason_when_onnx_runtime_does_not_load(
    small, rows, tmp_path, monkeypatch, caplog
):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    classifier = small("cnn", epochs=1).fit(*rows(30))
    classifier.save(tmp_path / "model")
    assert "ONNX Runtime does not load" in caplog.text
    assert textclf.Predictor(tmp_path / "model").predict(["soup"]) == classifier.predict(["soup"])


def test_the_predictor_agrees_with_the_keras_network_from_many_threads(fitted, rows, tmp_path):
    fitted.save(tmp_path / "model")
    predictor, texts = textclf.Predictor(tmp_path / "model"), [*rows(300, seed=4)[0], "", "好", "soup " * 700]
    assert not any(hasattr(engine, "network") for engine in predictor._scorer.engines())
    expected = fitted.predict_proba(texts)
    np.testing.assert_allclose(predictor.predict_proba(texts), expected, atol=1e-4)
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_allclose(
            list(pool.map(lambda text: predictor.predict_proba([text])[0], texts)), expected, atol=1e-4
        )


FORKING = """
import os, sys, textclf
predictor, texts = textclf.Predictor(sys.argv[1], threads=2), ["tasty soup " * 40, "goal match"] * 2000
before = predictor.predict(texts).tolist()
print(sorted({"tensorflow", "keras", "sklearn"} & sys.modules.keys()), before[:2], flush=True)
if not os.fork():
    sys.exit(predictor.predict(texts).tolist() != before)
print(os.wait()[1], predictor.predict(texts).tolist() == before)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_the_predictor_needs_no_training_library_and_survives_a_fork(model_folder):
    result = subprocess.run([sys.executable, "-c", FORKING, model_folder], capture_output=True, text=True, timeout=120)
    assert result.stdout == "[] ['food', 'sport']\n0 True\n", result.stderr
