import numpy as np
import pytest

import textclf

from tiny_checkpoints import VOCABULARY, graph_weights, write_graph_checkpoint


@pytest.mark.parametrize("apart", [False, True])
def test_a_graph_of_an_unknown_family_gives_its_mean_states(tmp_path, apart):
    (table, matrix), words = graph_weights(), [["tasty", "soup", "goal"], ["wifi"]]
    ids = [list(map(VOCABULARY.index, ["[CLS]", *own, "[SEP]"])) for own in words]
    vectors = textclf.embed(list(map(" ".join, words)), write_graph_checkpoint(tmp_path, apart=apart))
    np.testing.assert_allclose(vectors, [np.tanh(table[own] @ matrix).mean(axis=0) for own in ids], atol=1e-5)


@pytest.mark.parametrize(("model", "options"), [("ernie", {}), ("frozen", {"kept_layers": 0.5})])
def test_it_is_neither_trained_nor_cut(tmp_path, rows, model, options):
    classifier = textclf.TextClassifier(model, pretrained=write_graph_checkpoint(tmp_path), options=options)
    with pytest.raises(textclf.SettingsError, match=r"publisher's ONNX graph.*model='frozen'"):
        classifier.fit(*rows(30))


def test_a_graph_without_states_is_refused_with_what_it_gives(tmp_path):
    with pytest.raises(textclf.SettingsError, match=r"it gives scores, and not.*feature-extraction"):
        textclf.embed(["soup"], write_graph_checkpoint(tmp_path, output="scores"))


def test_a_damaged_graph_is_refused(tmp_path):
    path = write_graph_checkpoint(tmp_path) / "onnx/model.onnx"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(textclf.SettingsError, match="cannot be read"):
        textclf.embed(["soup"], tmp_path)


def test_auto_uses_it_frozen_and_says_why_it_does_no_more(tmp_path, rows):
    candidates = [{"model": "frozen"}, *({"model": name, "pretrained": "auto"} for name in ("ernie", "cnn"))]
    options = {"candidates": candidates, "time_budget": 9999.0}
    classifier = textclf.TextClassifier(
        "auto", pretrained=write_graph_checkpoint(tmp_path), options=options, verbose=False
    )
    frozen, *others = classifier.fit(*rows(450), validation_data=rows(60, seed=1)).leaderboard_
    assert frozen["status"] == "kept" and frozen["accuracy"] > 0.8
    assert all(entry["status"] == "skipped" and "ONNX graph" in entry["reason"] for entry in others)
    assert not hasattr(classifier, "keras_model_")
    classifier.summary(print_fn=(lines := []).append)
    assert lines == ["A publisher's ONNX graph: 1,024 weights in its matrix products"]
