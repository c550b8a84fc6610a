import subprocess
import sys

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

import textclf
from textclf.data.examples import Examples
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec

from tiny_checkpoints import write_checkpoint


def codes(classifier):
    return [finding.code for finding in classifier.warnings_]


def test_ngram_is_scikit_learns_svm_over_tf_idf(small, rows):
    texts, labels = rows(90)
    texts = [text.encode("ascii", "ignore").decode() for text in texts]
    options = {"character_ngrams": [], "calibrate": False, "doubt_new_words": False}
    logs = np.log(small("ngram", options).fit(texts, labels).predict_proba(texts))
    features = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), sublinear_tf=True).fit_transform(texts)
    margins = LinearSVC(C=0.5).fit(features, labels).decision_function(features)
    np.testing.assert_allclose(logs - logs[:, :1], margins - margins[:, :1], atol=0.02)


def test_ngram_trains_and_predicts_without_tensorflow(tmp_path):
    program = (
        "import sys, textclf\n"
        "textclf.TextClassifier('ngram').fit(['so good', 'so bad'], [1, 0]).save(sys.argv[1])\n"
        "print(textclf.Predictor(sys.argv[1]).predict(['good']), 'tensorflow' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", program, tmp_path / "m"], capture_output=True, text=True)
    assert result.stdout == "[1] False\n", result.stderr


def test_few_rows_are_cross_validated_with_groups_whole_and_all_are_trained_on(ngram, rows):
    texts, labels = rows(100)
    data = Examples.from_python([*texts, "only one"], [*labels, "rare"], groups=[n // 2 for n in range(101)])
    plan = plan_run(TrainSpec("ngram", {}), data)
    assert plan.validation_rows.tolist() == list(range(100))
    for fold in plan.folds:
        assert len(fold) == 20 and set(fold ^ 1) == set(fold)
    assert ngram.validation_.rows == 150
    assert ngram.validation_.used_for == ["the calibration"]


def test_held_out_scores_come_from_models_that_had_not_seen_the_rows(small):
    texts, labels = [f"word{n}" for n in range(200)], np.random.default_rng(0).integers(2, size=200)
    classifier = small("ngram").fit(texts, labels)
    assert classifier.score(texts, labels) > 0.9
    assert classifier.validation_.accuracy < 0.65
    assert "no_better_than_baseline" in codes(classifier)


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("ngram", {}),
        # As in a recipe or a model that an earlier release stored.
        ("auto", {"candidates": [{"model": "ngram"}], "int8": False, "refit_solvers": True}),
    ],
)
def test_a_validation_file_is_trained_on_only_in_a_refit(small, rows, model, options, refit):
    extra = ["zebra"] * 12, ["sport"] * 6 + ["tech"] * 6
    classifier = small(model, {**options, "refit": refit}).fit(*rows(60), validation_data=extra)
    assert ("overlap" in " ".join(finding.code for finding in classifier.evaluate(*extra).warnings)) == refit


def test_labels_that_are_fitted_in_parts_get_the_weights_of_one_fit(small, monkeypatch):
    texts = [f"word{row % 6} filler{row % 5} other{row % 7}" for row in range(60)]
    data, options = (texts, [row % 6 for row in range(60)]), {"calibrate": False, "validation_fraction": 0.0}
    whole = small("ngram", options).fit(*data).predict_proba(texts)
    monkeypatch.setattr("textclf.training.trainers.linear._LABELS_IN_A_PART", 2)
    np.testing.assert_allclose(small("ngram", options).fit(*data).predict_proba(texts), whole, atol=0.005)


@pytest.mark.parametrize("model", ["ngram", "auto"])
def test_a_loss_that_would_not_be_used_is_refused(small, rows, model):
    with pytest.raises(textclf.SettingsError, match="cannot learn by your loss"):
        small(model, loss="mse").fit(*rows(60))


def test_a_sample_and_settings_without_effect_are_reported(small, rows):
    classifier = small("ngram", {"max_rows": 40}, epochs=3).fit(*rows(120))
    messages = " ".join(finding.message for finding in classifier.warnings_)
    assert "of the 120 rows, as max_rows says" in messages
    assert "epochs will have no effect" in messages
    with pytest.raises(textclf.InputError, match="linear model"):
        classifier.encode(["soup"])
    assert not hasattr(classifier, "keras_model_")


def test_under_a_tight_limit_the_telling_ngrams_are_kept_and_the_limit_is_named(small):
    texts, labels = [f"please look at my item{n % 50}" for n in range(200)], [n % 50 for n in range(200)]
    classifier = small("ngram", {"max_weights": 50 * 150, "character_ngrams": []}).fit(texts, labels)
    assert "few_ngrams" not in codes(classifier)
    classifier = small("ngram", {"max_weights": 50 * 100, "character_ngrams": []}).fit(texts, labels)
    assert "few_ngrams" in codes(classifier) and classifier.score(texts, labels) == 1


def test_new_words_lower_multi_label_scores_but_remove_no_label(small):
    texts = [f"{mark} {word}" for mark in ("😀", "😡") for word in "abcdefghijklmnop"] * 2
    classifier = small("ngram", {"multi_label": True})
    classifier.fit(texts, [["joy"] if "😀" in text else ["anger"] for text in texts])
    known, new = classifier.classify(["😀", "😀 thanks pal"])
    assert known["labels"] == new["labels"] == ["joy"]
    assert new["scores"][0] < 0.9 < known["scores"][0]


def test_balanced_weights_raise_the_recall_of_a_rare_label(small):
    texts, labels = ["offer today"] * 60 + ["meeting today"] * 140, ["spam"] * 20 + ["ham"] * 180
    plain, balanced = (small("ngram", class_weight=weight).fit(texts, labels) for weight in (None, "balanced"))
    assert (plain.predict(["offer today"])[0], balanced.predict(["offer today"])[0]) == ("ham", "spam")


def test_without_validation_rows_no_precision_is_promised(small):
    classifier = small("ngram").fit(["so good", "so bad"], [1, 0])
    with pytest.raises(textclf.InputError, match="no validation rows"):
        classifier.classify(["good"], min_precision=0.5)
    with pytest.raises(textclf.InputError, match="below 1"):
        classifier.classify(["good"], min_precision=95)


def test_the_head_trainer_scores_windows_as_its_network_does(rows, tmp_path):
    options = {"trainer": "head", "long_text": "windows"}
    classifier = textclf.TextClassifier("ernie", pretrained=write_checkpoint(tmp_path), max_length=8, options=options)
    classifier.fit(*rows(150), validation_data=rows(60, seed=1))
    assert classifier.validation_.accuracy > 0.7
    assert classifier.evaluate(*rows(60, seed=1)).log_loss == pytest.approx(classifier.validation_.log_loss, abs=1e-4)


def test_the_solver_for_large_data_agrees_with_the_exact_one(small, rows, monkeypatch):
    texts, labels = rows(2000)
    exact = small("ngram").fit(texts, labels)
    monkeypatch.setattr("textclf.training.trainers.ngram._EXACT_SOLVER_CELLS", 1000)
    stochastic, new = small("ngram").fit(texts, labels), rows(200, seed=3)[0]
    assert (stochastic.predict(new) == exact.predict(new)).all()
    assert not np.array_equal(stochastic.predict_proba(new), exact.predict_proba(new))


def test_with_little_free_memory_ngram_learns_from_a_sample_and_says_so(small, rows, monkeypatch):
    monkeypatch.setattr("textclf.training.trainers.ngram.available_memory", lambda: 10**7)
    (finding,) = [item for item in small("ngram").fit(*rows(4000)).warnings_ if item.code == "rows_sampled"]
    assert "of the 4,000 rows, since more would not fit in memory" in finding.message
