import json

import numpy as np
import pytest

import textclf
from textclf import SettingsError, TextClassifier
from textclf.checkpoints.checkpoint import Pretrained

import tiny_checkpoints as checkpoints

TEXTS = ["Tasty SOUPS 好吃 dinner", "goal"]
POOLINGS = {
    "cls_token": lambda states: states[0],
    "max_tokens": lambda states: states.max(axis=0),
    "mean_tokens": lambda states: states.mean(axis=0),
    "mean_sqrt_len_tokens": lambda states: states.sum(axis=0) / np.sqrt(len(states)),
    "weightedmean_tokens": lambda states: np.average(states, axis=0, weights=1 + np.arange(len(states))),
    "lasttoken": lambda states: states[-1],
}
MEAN = {"pooling_mode": "mean"}


@pytest.fixture
def folder(tmp_path):
    return checkpoints.write_checkpoint(tmp_path / "checkpoint")


def assert_vectors(folder, pool, **settings):
    """Keras and ONNX Runtime both give `pool` of each text's states. Returns the first text's tokens."""
    inputs, _, in_keras = checkpoints.loaded(folder, TEXTS, **settings)
    sequences = [ids[real] for ids, real in zip(inputs["token_ids"], inputs["padding_mask"], strict=True)]
    expected = [pool(checkpoints.numpy_states(ids, 0)) for ids in sequences]
    np.testing.assert_allclose(in_keras, expected, atol=1e-4)
    np.testing.assert_allclose(checkpoints.embedded(folder, TEXTS, **settings), expected, atol=1e-4)
    return [checkpoints.VOCABULARY[index] for index in sequences[0]]


@pytest.mark.parametrize("mode", POOLINGS)
def test_each_pooling_is_the_one_that_the_checkpoint_names(mode, folder):
    assert_vectors(checkpoints.write_modules(folder, {f"pooling_mode_{mode}": True}), POOLINGS[mode])


def test_joined_poolings_pass_through_dense_and_normalize(folder):
    random = np.random.default_rng(0)
    kernel, bias = (random.normal(0, 0.2, shape).astype("float32") for shape in ((5, 2 * checkpoints.WIDTH), 5))
    pooling = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True}
    checkpoints.write_modules(folder, pooling, ["Dense", "Normalize"], (kernel, bias))

    def vector(states):
        projected = np.tanh(kernel @ np.concatenate([states[0], states.mean(axis=0)]) + bias)
        return projected / np.linalg.norm(projected)

    assert_vectors(folder, vector)
    assert_vectors(folder, lambda states: np.concatenate([states[0], states.mean(axis=0)]), sentence_modules=False)


@pytest.mark.parametrize(("include_prompt", "skipped"), [(True, 0), (False, 3)])
def test_the_stated_prompt_precedes_each_text_unless_a_setting_replaces_it(include_prompt, skipped, folder):
    checkpoints.write_modules(folder, MEAN | {"include_prompt": include_prompt})
    prompts = {"prompts": {"query": "wifi ", "Classification": "match score "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    tokens = assert_vectors(folder, lambda states: states[skipped:].mean(axis=0))
    assert tokens[:4] == ["[CLS]", "match", "score", "tasty"]
    assert assert_vectors(folder, POOLINGS["mean_tokens"], prompt="")[:2] == ["[CLS]", "tasty"]


def test_a_saved_model_keeps_its_prompt_and_explains_only_the_text(folder, rows, tmp_path):
    texts, labels = rows(90)
    plain, prompted = (
        TextClassifier("frozen", pretrained=folder, options={"prompt": prompt}).fit(texts, labels)
        for prompt in ("", "a score ")
    )
    prompted.save(tmp_path / "model")
    predictor = textclf.Predictor(tmp_path / "model")
    np.testing.assert_allclose(predictor.predict_proba(texts), prompted.predict_proba(texts), atol=1e-5)
    assert np.abs(plain.predict_proba(texts) - prompted.predict_proba(texts)).max() > 1e-3
    assert [span["text"] for span in predictor.explain(["tasty soup"])[0]["spans"]] == ["tasty", "soup"]


@pytest.mark.parametrize(
    ("pooling", "after", "message"),
    [({"pooling_mode": "median"}, [], "the pooling 'median'"), (MEAN, ["LSTM"], "a LSTM module")],
)
def test_what_cannot_be_reproduced_is_refused(pooling, after, message, folder):
    with pytest.raises(SettingsError, match=f"{message}, which textclf cannot reproduce"):
        Pretrained.open(str(checkpoints.write_modules(folder, pooling, after)))


def test_a_prompt_that_would_join_the_first_word_is_refused(folder):
    with pytest.raises(SettingsError, match="End the prompt with a space"):
        Pretrained.open(str(folder), "soup")
