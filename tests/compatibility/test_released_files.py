"""What a release saved opens whole, and gives that release's answers."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import textclf
from textclf.export.formats import FORMATS
from textclf.runtime.model_folder import read_model
from textclf.runtime.scorer import Scorer

RELEASES = sorted(path.parent for path in Path(__file__).parents[1].glob("fixtures/format-*/release.json"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def recorded(release, kind, name):
    return json.loads((release / "release.json").read_bytes())[kind][name]


def unpickled(release, name):
    return pickle.loads((release / f"pickles/{name}.pickle").read_bytes())


def assert_same_answers(model, expected, tolerance=1e-5):
    texts = [text if isinstance(text, str) else tuple(text) for text in expected["texts"]]
    np.testing.assert_allclose(model.predict_proba(texts), expected["probabilities"], atol=tolerance)
    assert list(model.predict(texts)) == expected["labels"]
    assert model.abstention(0.5).threshold == pytest.approx(expected["threshold"], abs=tolerance)


@pytest.mark.parametrize("opened", [textclf.Predictor, textclf.load])
@pytest.mark.parametrize("name", ["multi-label", "pairs", "int8"])
def test_a_model_folder_gives_the_same_answers(release, name, opened):
    assert_same_answers(opened(release / name), recorded(release, "models", name))


@pytest.mark.parametrize("name", ["classifier", "multi-label-classifier", "predictor"])
def test_a_pickled_model_gives_the_same_answers_and_pickles_again(release, name):
    model, expected = unpickled(release, name), recorded(release, "pickles", name)
    assert_same_answers(model, expected)
    assert_same_answers(pickle.loads(pickle.dumps(model)), expected)


@pytest.mark.slow
def test_a_pickled_classifier_can_be_saved_and_fitted_again(release, rows, tmp_path):
    classifier = unpickled(release, "classifier")
    assert classifier.validation_.per_label["food"]["support"] == 5
    classifier.save(tmp_path / "model")
    assert_same_answers(textclf.Predictor(tmp_path / "model"), recorded(release, "pickles", "classifier"))
    assert classifier.fit(*rows(60, topics=("food", "tech"))).classes_.tolist() == ["food", "tech"]


def test_a_pickled_predictor_opens_in_a_process_that_has_imported_nothing(release):
    program = "import pickle, sys; print(*pickle.load(sys.stdin.buffer).predict(['tasty soup']))"
    content = (release / "pickles/predictor.pickle").read_bytes()
    assert subprocess.check_output([sys.executable, "-c", program], input=content).strip() == b"food"


def test_a_pickled_corpus_and_evaluation_are_whole(release, rows):
    corpus, evaluation = unpickled(release, "corpus"), unpickled(release, "evaluation")
    assert (corpus.texts, corpus.labels) == rows(200)
    assert corpus.place(3) == "data.csv, line 5"
    assert corpus.describe().startswith("data.csv: 200 rows (csv, utf-8)")
    assert textclf.read(release / "data.csv", like=corpus.layout).texts == corpus.texts
    assert (evaluation.rows, evaluation.abstention["min_precision"]) == (30, 0.5)
    assert json.loads(json.dumps(evaluation.to_dict()))["per_label"]["food"]["support"] == 10


@pytest.mark.slow
@pytest.mark.parametrize("name", ["interrupted", "interrupted-refit", "interrupted-encoder"])
def test_resume_completes_an_interrupted_command_as_if_unbroken(release, name, tmp_path):
    folder, expected = shutil.copytree(release, tmp_path / "copy"), recorded(release, "runs", name)
    command = "pretrain" if name.endswith("encoder") else "train"
    arguments = [sys.executable, "-P", "-m", "textclf_cli", command, "--resume", "--out", f"runs/{name}", "--json"]
    result = subprocess.run(arguments, cwd=folder, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert "Resuming" in result.stderr
    assert "Epoch  1/40" not in result.stderr or name == "interrupted-refit"
    np.testing.assert_allclose(json.loads(result.stdout)["history"]["loss"], expected["loss"], rtol=1e-3)
    if command == "train":
        assert_same_answers(textclf.Predictor(folder / "runs" / name), expected, tolerance=1e-3)


@pytest.mark.slow
def test_a_saved_model_of_a_released_folder_keeps_its_spelling_rules(release, tmp_path):
    texts, predictor = ["SÓUP and GOAL", "İYİ wİfİ", "電腦 ｓｏｕｐ"], textclf.Predictor(release / "cnn")
    FORMATS["savedmodel"].write(Scorer(read_model(release / "cnn")), tmp_path / "export")
    np.testing.assert_allclose(
        FORMATS["savedmodel"].run(tmp_path / "export", texts), predictor.predict_proba(texts), atol=1e-5
    )
