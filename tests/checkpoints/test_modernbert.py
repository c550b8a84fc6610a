import json

import numpy as np
import pytest
from scipy.special import erf, softmax

import textclf
from textclf.checkpoints.checkpoint import Pretrained

import tiny_checkpoints as checkpoints
from tiny_checkpoints import HEADS, MODERN_CONFIG, WIDTH, write_modern_checkpoint

TEXTS = ["tasty soup noodles spicy dinner goal match coach", "wifi", "好吃 laptop"]


def numpy_states(ids):
    """The last states of one unpadded sequence, in float64, with rotations as products of complex numbers."""
    tensors, places = checkpoints.modern_tensors(), np.arange(len(ids))

    def norm(x, name):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.01) * tensors[name]

    x = norm(tensors["embeddings.tok_embeddings"][ids].astype("float64"), "embeddings.norm")
    for depth, (theta, reach) in enumerate([(50, np.inf), (7, 2), (50, np.inf)]):
        layer, half = f"layers.{depth}", WIDTH // HEADS // 2
        joined = (norm(x, f"{layer}.attn_norm") if depth else x) @ tensors[f"{layer}.attn.Wqkv"].T
        q, k, v = joined.reshape(len(ids), 3, HEADS, -1).swapaxes(0, 1)
        turns = np.exp(1j * places[:, None, None] / theta ** (np.arange(half) / half))
        q, k = ((part[..., :half] + 1j * part[..., half:]) * turns for part in (q, k))
        scores = np.einsum("ihd,jhd->hij", q, k.conj()).real / np.sqrt(2 * half)
        weights = softmax(np.where(abs(places[:, None] - places) <= reach, scores, -np.inf), axis=-1)
        x = x + np.einsum("hij,jhd->ihd", weights, v).reshape(x.shape) @ tensors[f"{layer}.attn.Wo"].T
        wide, gates = np.split(norm(x, f"{layer}.mlp_norm") @ tensors[f"{layer}.mlp.Wi"].T, 2, axis=-1)
        x = x + (wide * (1 + erf(wide / np.sqrt(2))) / 2 * gates) @ tensors[f"{layer}.mlp.Wo"].T
    return norm(x, "final_norm")


def test_keras_and_onnx_runtime_give_the_states_that_numpy_does(tmp_path):
    folder = str(write_modern_checkpoint(tmp_path))
    (inputs, states, _), vectors = checkpoints.loaded(folder, TEXTS), checkpoints.embedded(folder, TEXTS)
    for ids, real, own, vector in zip(inputs["token_ids"], inputs["padding_mask"], states, vectors, strict=True):
        expected = numpy_states(ids[real])
        np.testing.assert_allclose(own[real], expected, atol=1e-4)
        np.testing.assert_allclose(vector, expected.mean(axis=0), atol=1e-4)


def test_the_newer_form_of_config_json_means_the_same(tmp_path):
    older = Pretrained.open(str(write_modern_checkpoint(tmp_path))).architecture
    config = {key: value for key, value in MODERN_CONFIG.items() if "rope" not in key and "every" not in key}
    config["layer_types"] = ["full_attention", "sliding_attention", "full_attention"]
    config["rope_parameters"] = {"full_attention": {"rope_theta": 50}, "sliding_attention": {"rope_theta": 7}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert Pretrained.open(str(tmp_path)).architecture == older


@pytest.mark.parametrize("change", [{"mlp_bias": True}, {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}])
def test_a_variant_that_the_encoder_lacks_is_refused(tmp_path, change):
    with pytest.raises(textclf.SettingsError, match="which textclf's encoder lacks"):
        Pretrained.open(str(write_modern_checkpoint(tmp_path, **change)))


@pytest.mark.slow
def test_its_lower_blocks_are_fine_tuned_and_predict_without_keras(tmp_path, rows):
    options = {"kept_layers": 0.67, "pretrained": write_modern_checkpoint(tmp_path / "checkpoint")}
    classifier = textclf.TextClassifier("ernie", epochs=2, options=options, verbose=False).fit(*rows(150))
    classifier.save(tmp_path / "model")
    texts, labels = rows(30, seed=1)
    assert len(classifier.keras_model_.get_layer("encoder").blocks) == 2
    assert classifier.score(texts, labels) > 0.8
    predictor = textclf.Predictor(tmp_path / "model")
    assert predictor._scorer.model.members[0].graph
    np.testing.assert_allclose(predictor.predict_proba(texts), classifier.predict_proba(texts), atol=1e-4)
