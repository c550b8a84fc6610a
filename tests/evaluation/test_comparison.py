import random

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

import textclf
from textclf.evaluation.comparing import mcnemar, paired_interval

from conftest import make_rows, make_small

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def two_topics():
    return make_small("ngram").fit(*make_rows(60, topics=("food", "sport")))


def test_the_figures_are_scipys_for_models_that_know_different_labels(two_topics, ngram, tmp_path):
    texts, labels = make_rows(90, seed=3)
    texts, labels = [f"{HOSTILE} {text}" for text in texts], ["food", "food", "food"] * 4 + labels[12:]
    result = textclf.compare(two_topics, ngram, texts, labels, report=tmp_path / "page.html")
    old, new = (model.predict(texts) == labels for model in (two_topics, ngram))
    assert (result.fixed, result.broken) == ((new & ~old).sum(), (old & ~new).sum())
    assert result.difference == pytest.approx(result.new.accuracy - result.old.accuracy)
    assert result.p_value == stats.binomtest(result.fixed, result.fixed + result.broken).pvalue
    assert result.interval == pytest.approx(tuple(stats.ttest_rel(1.0 * new, 1.0 * old).confidence_interval()))
    f1_scores = [result.per_label[label]["new_f1"] for label in ngram.classes_]
    assert f1_scores == pytest.approx(f1_score(labels, ngram.predict(texts), average=None))
    assert result.verdict.startswith("The new model is better") and not result.is_worse
    assert any("Only the new model knows 'tech'" in item.message for item in result.warnings)
    assert "&lt;img" in (page := (tmp_path / "page.html").read_text("utf-8")) and HOSTILE not in page
    back = textclf.compare(ngram, two_topics, texts, labels)
    assert back.is_worse and back.worse_labels()[0] == "tech"


def test_models_that_are_equally_good_are_called_different_in_about_one_trial_of_twenty():
    rng, called = np.random.default_rng(0), []
    for _ in range(1500):
        # They agree on the easy rows, and each guesses the hard ones.
        old, new = rng.random((2, rng.binomial(2000, 0.2))) < 0.5
        fixed, broken = int((new & ~old).sum()), int((old & ~new).sum())
        called.append(mcnemar(fixed, broken) < 0.05)
        if len(called) <= 100:
            low, high = paired_interval(fixed, broken, 2000)
            assert called[-1] == (not low <= 0 <= high)
    assert np.mean(called) == pytest.approx(0.05, abs=0.015)


def test_without_labels_it_says_how_the_answers_would_change(two_topics, ngram, tmp_path):
    texts, labels = make_rows(30, seed=3)
    result = textclf.compare(two_topics, ngram, texts, report=tmp_path / "page.html")
    assert [row.row for row in result.changed_rows] == [row for row in range(30) if labels[row] == "tech"]
    assert (result.p_value, result.per_label["tech"]) == (None, {"old_answers": 0, "new_answers": 10})
    assert "answers 10 of the 30 texts differently" in result.verdict


def test_a_label_is_the_same_as_a_number_and_as_a_string(tmp_path):
    texts, labels = make_rows(90)
    numbers = np.unique(labels, return_inverse=True)[1]
    make_small("ngram").fit(texts, numbers.astype(str)).save(tmp_path)
    shuffled = random.Random(0).sample(numbers.tolist(), 90)
    result = textclf.compare(tmp_path, make_small("ngram").fit(texts, numbers), texts, shuffled)
    assert (result.changed, result.p_value, list(result.per_label)) == (0, 1, [0, 1, 2])
    assert result.verdict.startswith("There is no clear difference") and result.interval[0] < 0 < result.interval[1]


def test_labels_that_no_model_knows_are_refused_and_not_scored_as_wrong(two_topics, ngram):
    texts, labels = make_rows(30, seed=3)
    years = [2020 + row % 3 for row in range(30)]
    with pytest.raises(textclf.InputError, match="are 2020, 2021, 2022, and the model knows none"):
        ngram.evaluate(texts, years)
    with pytest.raises(textclf.InputError, match="knows none"):
        textclf.compare(two_topics, ngram, texts, years)
    with pytest.raises(textclf.InputError, match="no label in common"):
        textclf.compare(make_small("ngram").fit(texts, years), ngram, texts, labels)
    assert textclf.compare(two_topics, ngram, texts[2::3], labels[2::3]).fixed == 10
    assert ngram.evaluate(["knead flour"], ["baking"], min_precision=0.8).abstention["coverage"] == 0
