"""What a release saved opens whole, and gives that release's answers. Only the public interface is used here."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from released_answers import answers, contents, differences, fitted_attributes, parameters
from typer.testing import CliRunner

import textclf
from textclf_cli.app import app

RECORDS = {
    path.parent: json.loads(path.read_bytes())
    for path in sorted(Path(__file__).parents[1].glob("fixtures/format-*/release.json"))
}
COMMAND = [sys.executable, "-P", "-m", "textclf_cli"]
# Training adds up rounding, which differs from one processor to another.
RESUMED_TOLERANCE = 1e-3

each_release = pytest.mark.parametrize("release", RECORDS, ids=lambda path: path.name)


def each(kind, having=None):
    """A case for every fixture of this kind in every release's record."""
    cases = [
        pytest.param(release, name, entry, id=f"{release.name}-{name}")
        for release, record in RECORDS.items()
        for name, entry in record.get(kind, {}).items()
        if having is None or having in entry
    ]
    return pytest.mark.parametrize(("release", "name", "expected"), cases)


def unpickled(release, name):
    return pickle.loads((release / f"pickles/{name}.pickle").read_bytes())


def of_pickle(release, name):
    """A pickle's record has its answers, or names the folder that has the same ones."""
    entry = dict(RECORDS[release]["pickles"][name])
    return {**RECORDS[release]["models"][entry.pop("model")], **entry} if "model" in entry else entry


def changes(model, expected, tolerance=1e-5):
    """How the model departs from its record."""
    found = answers(model, expected["texts"])
    if isinstance(model, textclf.TextClassifier):
        found |= {"fitted": fitted_attributes(model), "parameters": parameters(model)}
    else:
        expected = {key: value for key, value in expected.items() if key != "fitted"}
    return differences(found, expected, tolerance)


@each("models")
@pytest.mark.parametrize("opened", [textclf.Predictor, textclf.load])
def test_a_model_folder_gives_the_same_answers(release, name, expected, opened):
    assert changes(opened(release / name), expected) == []


@each("models")
def test_a_model_folder_that_is_saved_again_gives_the_same_answers(release, name, expected, tmp_path):
    textclf.load(release / name).save(tmp_path / "model")
    assert changes(textclf.load(tmp_path / "model"), expected) == []


@each("pickles")
def test_a_pickled_model_gives_the_same_answers_and_pickles_again(release, name, expected):
    model, expected = unpickled(release, name), of_pickle(release, name)
    assert changes(model, expected) == []
    assert changes(pickle.loads(pickle.dumps(model)), expected) == []


@each("objects")
def test_any_other_pickled_object_is_whole_and_pickles_again(release, name, expected, monkeypatch):
    monkeypatch.chdir(release)
    value = unpickled(release, name)
    assert differences(contents(name, value), expected) == []
    assert differences(contents(name, pickle.loads(pickle.dumps(value))), expected) == []


@pytest.mark.slow
@each_release
def test_a_pickled_classifier_can_be_saved_and_fitted_again(release, rows, tmp_path):
    classifier, expected = unpickled(release, "classifier"), of_pickle(release, "classifier")
    assert classifier.validation_.per_label["food"]["support"] == 5
    classifier.save(tmp_path / "model")
    expected.pop("parameters", None)
    assert changes(textclf.Predictor(tmp_path / "model"), expected) == []
    assert classifier.fit(*rows(60, topics=("food", "tech"))).classes_.tolist() == ["food", "tech"]


@each_release
def test_a_pickled_predictor_opens_in_a_process_that_has_imported_nothing(release):
    program = "import pickle, sys; print(*pickle.load(sys.stdin.buffer).predict(['tasty soup']))"
    content = (release / "pickles/predictor.pickle").read_bytes()
    assert subprocess.check_output([sys.executable, "-c", program], input=content).strip() == b"food"


@each_release
def test_a_pickled_corpus_and_evaluation_are_whole(release, rows):
    corpus, evaluation = unpickled(release, "corpus"), unpickled(release, "evaluation")
    assert (corpus.texts, corpus.labels) == rows(200)
    assert corpus.place(3) == "data.csv, line 5"
    assert corpus.describe().startswith("data.csv: 200 rows (csv, utf-8)")
    assert textclf.read(release / "data.csv", like=corpus.layout).texts == corpus.texts
    assert (evaluation.rows, evaluation.abstention["min_precision"]) == (30, 0.5)
    assert json.loads(json.dumps(evaluation.to_dict()))["per_label"]["food"]["support"] == 10


@each("runs", having="so_far")
def test_the_best_model_so_far_of_an_interrupted_command_gives_the_same_answers(release, name, expected):
    assert changes(textclf.load(release / "runs" / name), expected["so_far"]) == []


@pytest.mark.slow
@each("runs")
def test_resume_completes_an_interrupted_command_as_if_unbroken(release, name, expected, tmp_path):
    folder = shutil.copytree(release, tmp_path / "copy")
    out, command = folder / "runs" / name, "pretrain" if name.endswith("encoder") else "train"
    has_checkpoint = (out / "checkpoint").exists()
    arguments = [*COMMAND, command, "--resume", "--out", f"runs/{name}", "--json"]
    result = subprocess.run(arguments, cwd=folder, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    if has_checkpoint:
        assert "Resuming" in result.stderr
        assert "Epoch  1/" not in result.stderr or name == "interrupted-refit"
    assert json.loads((out / "logs/run.json").read_bytes())["status"] == "complete"
    loss = json.loads(result.stdout)["history"].get("loss", [])
    if name.endswith("-from"):
        # Its remaining epochs have today's stand-ins for the earlier rows.
        assert len(loss) == len(expected["loss"])
        assert np.mean(textclf.load(out).predict(expected["texts"]) == expected["labels"]) >= 0.8
        return
    np.testing.assert_allclose(loss, expected["loss"], rtol=RESUMED_TOLERANCE)
    if command == "train":
        of_model = {key: value for key, value in expected.items() if key not in ("command", "loss", "so_far")}
        if "threshold" not in expected:
            assert changes(textclf.load(out), of_model, RESUMED_TOLERANCE) == []
        # A rule is fitted when its run ends, and so as it is today.
        np.testing.assert_allclose(
            answers(textclf.load(out), expected["texts"])["probabilities"], expected["probabilities"], atol=0.05
        )


@pytest.mark.slow
@each_release
def test_a_saved_model_of_a_released_folder_keeps_its_spelling_rules(release, tmp_path):
    import tensorflow as tf
    import tensorflow_text  # noqa: F401  It registers the export's operators.

    texts, predictor = ["SÓUP and GOAL", "İYİ wİfİ", "電腦 ｓｏｕｐ"], textclf.Predictor(release / "cnn")
    arguments = ["export", str(release / "cnn"), "--to", "savedmodel", "--out", str(tmp_path / "export")]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    exported = tf.saved_model.load(tmp_path / "export")
    found = exported.signatures["serving_default"](texts=tf.constant(texts))["probabilities"]
    np.testing.assert_allclose(found, predictor.predict_proba(texts), atol=1e-5)
