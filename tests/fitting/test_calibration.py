"""`calibrate`, on models whose texts are ambiguous, so that a threshold has something to trade."""

import pickle
import random
import re

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_score, recall_score

import textclf
from textclf import InputError

from conftest import FILLER, TOPICS, make_rows, make_small

OFF_TOPIC = ["rain", "tulip", "violin", "granite", "harbour", "mitten", "orbit", "quilt"]


def noisy_rows(count, seed, shares=(6, 3, 1), off_topic=0.0):
    """Each word is of the label's topic with a chance of a half."""
    rng, words = random.Random(seed), [word for topic in TOPICS.values() for word in topic]
    labels = ["other" if rng.random() < off_topic else rng.choices(list(TOPICS), shares)[0] for _ in range(count)]
    rows = [[rng.choice(rng.choice([TOPICS.get(label, OFF_TOPIC), words])) for _ in range(4)] for label in labels]
    return [" ".join([*row, *rng.choices(FILLER, k=4)]) for row in rows], labels


@pytest.fixture(scope="module")
def trained():
    return pickle.dumps(make_small("ngram").fit(*noisy_rows(1600, 0)))


@pytest.fixture
def model(trained):
    return pickle.loads(trained)


def test_a_least_recall_and_precision_hold_on_new_rows_and_are_expected_without_flattery(model):
    texts, labels = noisy_rows(6000, 2)
    assert recall_score(labels, model.predict(texts), labels=["tech"], average="macro") < 0.75
    model.calibrate(*noisy_rows(2000, 1), min_recall={"tech": 0.9}, min_precision={"food": 0.97})
    given = model.predict(texts)
    assert recall_score(labels, given, labels=["tech"], average="macro") == pytest.approx(0.9, abs=0.04)
    assert 0.97 <= precision_score(labels, given, labels=["food"], average="macro") < 0.995
    assert model.validation_.accuracy == pytest.approx(np.mean(given == labels), abs=0.025)


def test_what_is_expected_of_a_rule_is_not_what_it_gives_on_its_own_rows(model):
    rng, (texts, _) = random.Random(0), noisy_rows(40, 1)
    gaps = []
    for _ in range(12):
        labels = rng.choices([*TOPICS, "other"], k=len(texts))
        gaps.append(model.calibrate(texts, labels, fallback="other").score(texts, labels) - model.validation_.accuracy)
    assert np.mean(gaps) > 0.05


@pytest.mark.parametrize("as_lists", [False, True])
def test_a_label_that_the_rows_lack_keeps_its_share_until_they_show_that_it_is_rare(as_lists):
    def rows(count, seed, shares):
        texts, labels = noisy_rows(count, seed, shares)
        return texts, [[label] for label in labels] if as_lists else labels

    def share_of_tech():
        return model.predict_proba(rows(600, 2, (1, 1, 1))[0])[:, list(model.classes_).index("tech")].mean()

    model = make_small("ngram").set_params(options={"multi_label": as_lists}).fit(*rows(600, 0, (1, 1, 1)))
    before = share_of_tech()
    model.calibrate(*rows(120, 1, (1, 1, 0)))
    assert share_of_tech() == pytest.approx(before, abs=0.04)
    assert any("no row of 1 of the 3 labels ('tech')" in item.message for item in model.validation_.warnings)
    model.calibrate(*rows(400, 1, (1, 1, 0)))
    assert share_of_tech() < before / 2


def test_a_fallback_that_training_never_saw_is_a_label_everywhere(model, tmp_path):
    texts, labels = noisy_rows(1500, 2, off_topic=0.3)
    before = model.score(texts, labels)
    model.calibrate(*noisy_rows(400, 1, off_topic=0.3), fallback="other").save(tmp_path / "model")
    given = model.predict(texts)
    assert model.classes_.tolist() == ["food", "other", "sport", "tech"] and np.mean(given == labels) > before + 0.15
    for copy in (textclf.Predictor(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.predict(texts).tolist() == [item["label"] for item in copy.classify(texts)] == given.tolist()
        np.testing.assert_allclose(copy.predict_proba(texts).sum(axis=1), 1)
    result = model.evaluate(texts, labels, report=tmp_path / "report.html")
    assert result.accuracy == np.mean(given == labels) and "unknown_labels" not in [w.code for w in result.warnings]
    for label, scores in zip(model.classes_, model.predict_proba(texts).T, strict=True):
        wanted = average_precision_score(np.array(labels) == label, scores)
        assert result.per_label[label]["average_precision"] == pytest.approx(wanted)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<circle cx") == 4 and re.search(r'"name">other</td>.*\n *<td data-value="0">', page)
    (explained,) = model.explain(["the violin was tulip soup"])
    assert explained["explained"] == "other"
    assert max(explained["spans"], key=lambda span: span["weight"])["text"] in ("violin", "tulip")


def test_calibrating_again_starts_from_the_trained_model(model, trained):
    rows, (texts, _) = noisy_rows(300, 1), noisy_rows(50, 2)
    model.calibrate(*noisy_rows(300, 3, off_topic=0.3), fallback="other").calibrate(*rows)
    np.testing.assert_allclose(model.predict_proba(texts), pickle.loads(trained).calibrate(*rows).predict_proba(texts))


@pytest.mark.parametrize("fallback", [None, "unsure"])
def test_under_an_overall_precision_an_unsure_text_gets_the_fallback_or_no_label(model, fallback):
    texts, labels = noisy_rows(4000, 2)
    given = model.calibrate(*noisy_rows(1500, 1), min_precision=0.95, fallback=fallback).predict(texts)
    is_answered = given != (fallback or model.no_answer_)
    assert 0.3 < is_answered.mean() < 0.9
    assert np.mean(given[is_answered] == np.array(labels)[is_answered]) == pytest.approx(0.955, abs=0.02)
    assert [item["label"] or "" for item in model.classify(texts)] == given.tolist()
    assert model.score(texts, labels) == np.mean(given == labels)
    assert bool(model.evaluate(texts, labels).abstention) == (fallback is None)


def test_other_traffic_gets_a_warning_that_the_target_is_missed(model):
    model.calibrate(*noisy_rows(1500, 1), min_precision={"food": 0.95})
    result = model.evaluate(*noisy_rows(1500, 2, shares=(1, 5, 5)))
    assert any(item.code == "target_missed" and "'food'" in item.message for item in result.warnings)


def test_a_multi_label_model_takes_a_target_for_one_label():
    def rows(count, seed):
        (first, one), (second, other) = noisy_rows(count, seed), noisy_rows(count, seed + 50)
        return list(map(" ".join, zip(first, second, strict=True))), list(map(set, zip(one, other, strict=True)))

    model = make_small("ngram").fit(*rows(600, 0)).calibrate(*rows(1200, 1), min_recall={"tech": 0.95})
    assert model.evaluate(*rows(3000, 2)).per_label["tech"]["recall"] == pytest.approx(0.95, abs=0.03)
    with pytest.raises(InputError, match="already gives no label"):
        model.calibrate(*rows(100, 1), fallback="other")


def test_a_fallback_has_the_type_of_the_labels():
    texts, labels = make_rows(150)
    numbers = np.unique(labels, return_inverse=True)[1].astype(np.int8)
    model = make_small("ngram").fit(texts[:90], numbers[:90]).calibrate(texts[90:], numbers[90:], fallback=-1)
    given = model.predict(["tasty soup", "granite orbit"])
    assert (given.tolist(), given.dtype) == ([0, -1], np.int8)
    with pytest.raises(InputError, match="of type int8"):
        model.calibrate(texts[90:], numbers[90:], fallback="other")


@pytest.mark.parametrize(
    ("count", "targets", "message"),
    [
        (900, {"min_recall": {"tech": 0.95}, "min_precision": {"tech": 0.8}}, "The targets conflict"),
        (900, {"min_recall": {"tech": 0.97, "sport": 0.97, "food": 0.97}}, "The targets conflict"),
        (60, {"min_recall": {"tech": 0.95}}, "needs at least 19 rows"),
        (60, {"min_precision": {"tech": 0.99}}, "cannot support a precision of 0.99 for 'tech'"),
        (60, {"min_precision": 0.999}, "cannot support a precision of 0.999"),
        (60, {"min_precision": dict.fromkeys(TOPICS, 0.6)}, "Add a fallback"),
        (60, {"min_recall": {"tehc": 0.5}}, "Did you mean 'tech'"),
        (60, {"min_recall": {"tech": 90}}, "above 0 and below 1"),
        (9, {}, "at least 20"),
    ],
)
def test_a_refused_rule_leaves_the_model_as_it_was(model, count, targets, message):
    before = model.predict_proba(["soup goal"])
    with pytest.raises(InputError, match=message):
        model.calibrate(*noisy_rows(count, 1), **targets)
    np.testing.assert_array_equal(model.predict_proba(["soup goal"]), before)


def test_training_rows_do_not_calibrate(model):
    (seen, seen_labels), (texts, labels) = noisy_rows(1600, 0), noisy_rows(100, 1)
    assert model.calibrate(seen + texts, seen_labels + labels).validation_.rows == 100
    with pytest.raises(InputError, match="was trained on 1,600 of the 1,600"):
        model.calibrate(seen, seen_labels)
