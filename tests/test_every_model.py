"""What every bundled model must do."""

import json
import os
import pickle
import subprocess
import sys

import keras
import numpy as np
import psutil
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss

import textclf
from textclf import recipe

from conftest import stress_except

EMBEDDING = {"embedding_dim": 12, "embedding_dropout": 0.15, "token_dropout": 0.15, "ngram_buckets": 64}
OFF_DEFAULT = {
    "cnn": {**EMBEDDING, "filters": 6, "kernel_sizes": [1, 4], "conv_algorithm": "matmul", "batch_norm": "tokens"},
    "ernie": {"layers": 3, "pooling": "attention", "max_positions": 20, "freeze_embeddings": True, "freeze_layers": 1},
    "rnn": {**EMBEDDING, "cell": "lstm", "layers": 2, "pooling": "attention"},
    "ngram": {"word_ngrams": 3, "character_ngrams": [3], "ngram_weights": "idf", "max_weights": 900},
    "frozen": {"inner_layers": [0.0], "kept_layers": 0.5, "freeze_embeddings": False},
    "auto": {
        "search": False,
        **{"cascade": False, "int8": False, "tolerance": 0.5},
        **{"max_megabytes": 99.0, "min_speed": 1.0},
        "candidates": [{"model": "ngram", "word_ngrams": 1}, {"name": "b", "model": "ngram"}],
    },
}
COMMON_OFF_DEFAULT = {
    "multi_label": True,
    "lowercase": False,
    "fold_spellings": False,
    "fold_accents": False,
    "stream_megabytes": 7.0,
    **{"prompt": "a ", "sentence_modules": False, "prune_vocabulary": True, "solve_ngrams": False},
    **{"min_epochs": 2, "min_steps": 7, "length_pool": 2, "accumulation_steps": 2},
    **{"max_steps": 999, "max_rows": 70, "inverse_penalty": 2.0, "calibrate": False, "doubt_new_words": False},
    **{"schedule": "cosine", "warmup_fraction": 0.2, "layer_decay": 0.5, "epsilon": 1e-6, "weight_decay": 0.002},
    **{"clip_norm": 2.0, "label_smoothing": 0.2, "patience": 9, "monitor": "val_loss", "validation_fraction": 0.2},
    **{"refit": True, "time_budget": 999.0, "tokenizer": "characters", "vocabulary_size": 30, "min_count": 3},
    **{"long_text": "windows", "max_windows": 2, "learn_pooling": False},
}


def test_the_tests_cover_every_bundled_model():
    assert sorted(OFF_DEFAULT) == recipe.model_names()


def test_a_model_learns_a_toy_set(fitted, rows):
    assert fitted.score(*rows(90, seed=1)) > 0.95


def test_padding_does_not_change_probabilities(fitted):
    alone = fitted.predict_proba(["酸菜鱼"])[0]
    for others in (["足球很好" * 125], ["goal match"] * 6, ["the battery was so very today"] * 255):
        np.testing.assert_allclose(fitted.predict_proba([*others, "酸菜鱼"])[-1], alone, atol=1e-5)


def test_short_and_empty_texts_get_one_valid_row_each(fitted):
    texts = ["好", "ok", "", "   ", "\u200b"]
    for batch in (texts, *([text] for text in texts)):
        probabilities = fitted.predict_proba(batch)
        assert probabilities.shape == (len(batch), 3)
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_no_row_without_tokens_reaches_a_network(network):
    assert network.encode(["", "   ", "\u200b"])["padding_mask"][:, 0].all()


def test_no_texts_give_no_rows(fitted):
    assert fitted.predict([]).shape == (0,)
    assert fitted.predict_proba([]).shape == (0, 3)
    assert fitted.classify([]) == []


@pytest.mark.parametrize("count", [1, 63, 64, 65, 257])
def test_the_last_partial_batch_is_not_lost(fitted, rows, count):
    texts, labels = rows(count, seed=2)
    alone = np.concatenate([fitted.predict_proba([text]) for text in texts[-3:]])
    probabilities = fitted.predict_proba(texts)
    assert len(probabilities) == count
    np.testing.assert_allclose(probabilities[-3:], alone, atol=1e-5)
    assert fitted.evaluate(texts, labels).log_loss == pytest.approx(
        log_loss(labels, probabilities, labels=fitted.classes_)
    )


@pytest.mark.slow
def test_single_predictions_of_varied_length_neither_retrace_nor_grow(fitted, monkeypatch):
    def predict(count):
        for index in range(count):
            fitted.predict(["soup " * (1 + index % 37)])

    predict(100)
    # Tracing is the only thing that calls the network's Python code again.
    monkeypatch.setattr(keras.Model, "__call__", lambda *_, **__: pytest.fail("the network was traced again"))
    before = psutil.Process().memory_info().rss
    predict(2000)
    assert psutil.Process().memory_info().rss - before < 20e6


def test_encode_gives_the_input_of_the_keras_network(network, rows):
    texts = rows(5, seed=3)[0]
    logits, logs = network.keras_model_(network.encode(texts)).numpy(), np.log(network.predict_proba(texts))
    # Calibration divides every logit by one temperature.
    logits, logs = (array - array.mean(axis=1, keepdims=True) for array in (logits, logs))
    np.testing.assert_allclose(logs / np.linalg.norm(logs), logits / np.linalg.norm(logits), atol=1e-5)


def test_a_bread_recipe_is_not_answered_and_keeps_its_row(fitted):
    """facebookresearch/fastText #337 and #975: a model is sure of itself on nonsense."""
    texts = ["the goal and the coach", "knead flour, yeast and salt, then bake it for an hour", "tasty soup today"]
    records = fitted.classify(texts, min_precision=0.8)
    assert len(records) == 3 and records[1]["label"] is None
    assert records[1]["score"] < 0.5 < min(records[0]["score"], records[2]["score"])
    assert fitted.classify(texts)[1]["label"] in fitted.classes_


@pytest.mark.parametrize("as_lists", [False, True])
def test_new_words_are_not_answered_even_where_the_threshold_is_as_low_as_chance(as_lists, small, rows):
    texts, labels = rows(200, topics=("food", "sport"))
    held_out, answers = rows(100, seed=1, topics=("food", "sport"))
    form = (lambda names: [[name] for name in names]) if as_lists else list
    validation = [*held_out, "knead flour and yeast", "the a"], form([*answers, "food", "food"])
    classifier = small("ngram", {"multi_label": as_lists}).fit(texts, form(labels), validation_data=validation)
    tests, key = ["tasty soup knead flour yeast", "tasty soup"], "labels" if as_lists else "label"
    records = classifier.classify(tests, min_precision=0.8)
    assert classifier.predict_proba(tests)[0].max() > classifier.abstention(0.8).threshold
    assert [record[key] for record in records] == [None, *form(["food"])]
    result = classifier.evaluate(*validation, min_precision=0.8)
    assert result.abstention["coverage"] == result.abstention["expected_coverage"] < 1
    assert result.used_for[-1] == "the threshold"
    assert classifier.evaluate(tests, form(["food"] * 2)).used_for == []


def test_the_deciding_words_get_the_highest_weights_at_their_offsets(fitted):
    texts = ["😀 So, the COACH was very today", "这个很足球", ""]
    english, chinese, empty = fitted.explain(texts)
    for text, record, word in ((texts[0], english, "COACH"), (texts[1], chinese, "足球")):
        assert [text[span["start"] : span["end"]] for span in record["spans"]] == [s["text"] for s in record["spans"]]
        assert record["explained"] == record["label"] == "sport"
        assert max(record["spans"], key=lambda span: span["weight"])["text"] in word
    assert empty["spans"] == []


@pytest.mark.slow
@pytest.mark.parametrize("model", OFF_DEFAULT)
def test_nothing_is_lost_in_a_folder_or_a_pickle(model, small, rows, tmp_path):
    texts, labels = rows(80)
    label_lists = [[label, "long"] if len(text) > 35 else [label] for text, label in zip(texts, labels, strict=True)]
    named = {"epochs": 2, "max_length": 20, "class_weight": "balanced", "optimizer": "momentum", "random_state": 5}
    sizes = {} if model in ("ngram", "frozen", "auto") else {"hidden_dim": 6, "dropout": 0.15}
    options = {**COMMON_OFF_DEFAULT, **sizes, **OFF_DEFAULT[model]}
    fixed_by_checkpoint = {"tokenizer", "vocabulary_size", "min_count", "lowercase"} if model == "frozen" else set()
    options = {name: value for name, value in options.items() if name not in fixed_by_checkpoint}
    trained = small(model, options, batch_size=16, learning_rate=0.02, **named).fit(texts, label_lists)
    defaults = recipe.resolve(model, {"pretrained": trained.settings_["pretrained"]}).flat()
    unchanged = {name for name, value in trained.settings_.items() if value == defaults[name]} - fixed_by_checkpoint
    # Ordered labels exclude multi-label ones, and an encoder from scratch has no blocks to drop. Both have own tests.
    unchanged -= {"kept_layers"} if model == "ernie" else set()
    assert unchanged == {"builder", "pretrained", "trainer", "ordered", *textclf.settings.MachineSettings.model_fields}
    trained.save(tmp_path / "model")
    loaded = textclf.load(tmp_path / "model")
    assert loaded.settings_ == trained.settings_
    again, first = (item._spec(has_unlabelled_texts=False).settings for item in (clone(loaded), trained))
    assert again == first
    assert loaded.history_ == trained.history_
    assert loaded.predict(texts) == trained.predict(texts)
    for copy in (loaded, pickle.loads(pickle.dumps(trained))):
        np.testing.assert_array_equal(copy.predict_proba(texts), trained.predict_proba(texts))


# A blend reads long texts and pairs as its members do.
@pytest.mark.slow
@pytest.mark.parametrize("model", stress_except(["cnn", "rnn", "ernie", "ngram"], "cnn", "ngram"))
def test_the_end_of_a_long_document_decides_with_windows_and_is_reported_as_cut_without(model, small, request):
    def document(word, position, length=120):
        return " ".join(["the"] * position + [word] + ["the"] * (length - position))

    words = {"food": "soup", "sport": "goal"}
    texts = [document(word, position) for position in range(20, 116, 4) for word in words.values()]
    # An encoder with random weights does not learn from 48 texts to find one word in the mean of 32.
    options = {"long_text": "windows", **({"pooling": "max"} if model == "ernie" else {})}
    classifier = small(model, options, max_length=32, batch_size=8, epochs=10, learning_rate=0.01).fit(
        texts, [*words] * 24
    )
    tests = [document(word, 112) for word in words.values()]
    assert classifier.predict(tests).tolist() == [*words]
    assert "texts_cut" not in [finding.code for finding in classifier.warnings_]
    (cut,) = [
        finding
        for finding in request.getfixturevalue(model).evaluate([document("soup", 0, 9000)] * 2, [*words]).warnings
        if finding.code == "texts_cut"
    ]
    assert "2 of 2 texts (100.0%)" in cut.message


@pytest.mark.slow
@pytest.mark.parametrize("model", ["cnn", "rnn", "ernie", "ngram"])
def test_a_pair_changes_the_answer_for_the_same_text(model, small, rows, tmp_path):
    texts, labels = rows(90)
    pairs = [*((text, "it") for text in texts), *(("it", text) for text in texts)]
    classifier = small(model, epochs=8).fit(pairs, labels + ["second"] * 90)
    classifier.save(tmp_path / "model")
    predictor = textclf.Predictor(tmp_path / "model")
    assert predictor.predict([("goal coach we", "it"), ("it", "goal coach we")]).tolist() == ["sport", "second"]
    with pytest.raises(textclf.InputError, match="trained on pairs"):
        predictor.predict(["goal coach"])


OTHER_PROCESS = """
import json, sys, textclf
job = json.load(sys.stdin)
for folder in job["folders"]:
    loaded = textclf.load(folder)
    again = textclf.TextClassifier(**loaded.get_params(deep=False)).fit(*job["rows"])
    texts = job["rows"][0]
    print(json.dumps([[m.predict(texts).tolist(), m.predict_proba(texts).tolist()] for m in (loaded, again)]))
"""


@pytest.mark.stress
def test_another_process_loads_the_same_labels_and_trains_the_same_model(cnn, rnn, ernie, ngram, rows, tmp_path):
    texts, labels = rows(150)
    models = {"cnn": cnn, "rnn": rnn, "ernie": ernie, "ngram": ngram}
    for name, model in models.items():
        model.save(tmp_path / name)
    job = json.dumps({"folders": [str(tmp_path / name) for name in models], "rows": [texts, labels]})
    environment = {**os.environ, "PYTHONHASHSEED": "12345"}
    result = subprocess.run(
        [sys.executable, "-c", OTHER_PROCESS], input=job, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    for name, line in zip(models, result.stdout.splitlines(), strict=True):
        model = textclf.Predictor(tmp_path / name)
        assert json.loads(line) == [[model.predict(texts).tolist(), model.predict_proba(texts).tolist()]] * 2
