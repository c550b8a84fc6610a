"""The validation score is that of new texts, and with dates of the latest."""

import csv
import random
from datetime import date, timedelta

import numpy as np
import pytest

import textclf
from textclf import InputError, SettingsError
from textclf.data.examples import Examples
from textclf.data.opening import open_dataset
from textclf.data.rows import Rows
from textclf.fitting.folds import folds_of
from textclf.support.bundled import sample_path
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec

from conftest import make_rows, make_small, stress_except

SAMPLE, TEST = (textclf.read(sample_path(name)) for name in ("train.csv", "test.csv"))
TWINS = [*SAMPLE.texts, *(f"Hello, {text} Thanks!" for text in SAMPLE.texts)], 2 * SAMPLE.labels


def days(count):
    return [date(2024, 1, 1) + timedelta(days=number) for number in range(count)]


def plan(model, texts, labels, **arrays):
    return plan_run(TrainSpec(model, has_times="times" in arrays), Examples.from_python(texts, labels, **arrays))


def drifting(count):
    """In the last fifth, half of the texts on sport are filed under food."""
    texts, labels = make_rows(count)
    late = [row > 0.8 * count and row % 2 and label == "sport" for row, label in enumerate(labels)]
    return texts, ["food" if is_moved else label for label, is_moved in zip(labels, late, strict=True)]


def test_twins_do_not_flatter_the_score_which_is_also_given_with_repeats():
    model = textclf.TextClassifier("ngram").fit(*TWINS)
    report, accuracy = model.validation_, model.score(TEST.texts, TEST.labels)
    assert report.accuracy == pytest.approx(accuracy, abs=0.05) and report.rows == pytest.approx(690, abs=10)
    assert report.interval[0] < report.accuracy < report.interval[1] < report.with_repeats["interval"][0]
    assert model.evaluate(TEST.texts, TEST.labels, min_precision=0.9).abstention["precision"] >= 0.9
    assert model._scorer.model.training["rows"] == 1380


@pytest.mark.parametrize("model", ["ngram", "cnn"])
@pytest.mark.parametrize("twinned", [690, 100])
def test_no_fold_trains_on_a_twin_of_a_row_that_it_validates(model, twinned):
    result = plan(model, TWINS[0][: 690 + twinned], TWINS[1][: 690 + twinned])
    leaks = [np.isin(fold % 690, result.rows_to_fit(number) % 690) for number, fold in enumerate(result.folds)]
    assert np.concatenate(leaks).mean() < 0.01 and len(result.validation_rows) > 50
    for side in result.side_rows:
        assert not np.isin(side.rows, result.rows_to_fit(side.fold)).any()


def test_where_merchants_repeat_the_score_with_repeats_is_what_later_rows_get():
    generator = random.Random(0)
    merchants = {"".join(generator.choices("abcdefghijklmnop", k=7)): generator.choice("wxyz") for _ in range(80)}
    names = generator.choices(list(merchants), k=1200)
    texts, labels = [f"CARD {name} {generator.randrange(10**4)}" for name in names], list(map(merchants.get, names))
    model = textclf.TextClassifier("ngram").fit(texts[:900], labels[:900])
    assert model.validation_.accuracy < 0.5 and model.validation_.rows <= 80
    assert model.validation_.with_repeats["score"] == pytest.approx(model.score(texts[900:], labels[900:]), abs=0.03)


def test_data_without_repeats_has_no_second_score():
    assert textclf.TextClassifier("ngram").fit(SAMPLE.texts[:200], SAMPLE.labels[:200]).validation_.with_repeats is None


def test_near_duplicates_in_a_validation_file_count_only_with_repeats():
    validation = [*TEST.texts, *TWINS[0][690:790]], [*TEST.labels, *SAMPLE.labels[:100]]
    model = textclf.TextClassifier("ngram").fit(SAMPLE.texts, SAMPLE.labels, validation_data=validation)
    assert model.validation_.accuracy == pytest.approx(model.score(TEST.texts, TEST.labels), abs=0.02)
    assert model.validation_.with_repeats["score"] == pytest.approx(model.score(*validation))


def test_if_every_text_is_a_variation_the_score_says_so():
    texts = [f"{kind} number {number}" for number in range(60) for kind in ("invoice", "parcel")]
    report = textclf.TextClassifier("ngram").fit(texts, ["a", "b"] * 60).validation_
    assert [item.code for item in report.warnings] == ["only_repeats"]


@pytest.mark.parametrize("name", ["ngram", pytest.param("cnn", marks=pytest.mark.slow), *stress_except(["auto"])])
def test_the_latest_rows_validate_and_the_model_has_learned_them_too(name):
    texts, labels = drifting(1000)
    order = np.random.default_rng(0).permutation(1000)
    model = make_small(name).fit(
        *(np.array(values)[order] for values in (texts, labels)), times=np.array(days(1000))[order]
    )
    report = model.validation_
    assert report.since == str(days(1000)[800])
    assert report.accuracy == pytest.approx(5 / 6, abs=0.05) and report.random_split["score"] > 0.95
    assert model._scorer.model.training["rows"] == 1000


@pytest.mark.parametrize("group_size", [4, 150])
def test_with_groups_too_no_group_is_on_both_sides_and_all_training_is_earlier(group_size):
    groups = np.arange(600) // group_size if group_size == 4 else np.arange(600) % 40
    result = plan("cnn", *make_rows(600), times=days(600), groups=groups)
    assert len(result.validation_rows) > 30 and result.training_rows.max() < result.validation_rows.min()
    assert not np.isin(groups[result.validation_rows], groups[result.training_rows]).any()


def test_a_label_that_only_the_latest_rows_have_counts_as_wrong_and_is_learned():
    texts, labels = make_rows(300)
    model = make_small("ngram").fit([*texts, *SAMPLE.texts[:15]], [*labels, *["new"] * 15], times=days(315))
    assert model.validation_.unvalidated_rows == 15 and (model.predict(SAMPLE.texts[:15]) == "new").mean() > 0.8


def test_a_stream_trains_only_on_rows_before_the_latest(tmp_path):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        rows = zip(*make_rows(3000), (f"{day:%d/%m/%Y}" for day in days(3000)), strict=True)
        csv.writer(file).writerows([("text", "label", "date"), *rows])
    spec = TrainSpec("cnn", {"stream_megabytes": 0.001}, has_times=True)
    result = plan_run(spec, open_dataset(str(tmp_path / "a.csv"), 0.001, time_column="date"))
    first_day = result.rows.times[result.validation_rows].min()
    assert len(result.stream.rows(refit=False)) > 2000 and len(result.stream.rows(refit=True)) == 3000
    assert result.stream.corpus.times(result.stream.rows(refit=False)).max() < first_day


@pytest.mark.parametrize(
    ("options", "arguments", "error", "message"),
    [
        ({}, {"times": ["2024-01-01"] * 90}, InputError, "every row has the date"),
        ({}, {"times": days(89)}, InputError, "90 texts but 89 times"),
        ({}, {"times": days(90), "validation_data": make_rows(20, 1)}, InputError, "no place for validation data"),
        ({"max_megabytes": 5}, {"times": days(90)}, SettingsError, "would lose the latest"),
    ],
)
def test_dates_that_cannot_choose_the_validation_rows_are_refused(options, arguments, error, message):
    with pytest.raises(error, match=message):
        textclf.TextClassifier("auto", options=options).fit(*make_rows(90), **arguments)


def test_the_folds_within_the_validation_rows_keep_twins_groups_and_periods_together():
    for fold in folds_of(Rows(TWINS[0][:100] + TWINS[0][690:790], groups=np.tile(np.arange(100) // 2, 2)), 5):
        assert len(fold) == 40 and len(set(fold % 100 // 2)) == 10
    periods = folds_of(Rows(SAMPLE.texts[:50], times=np.array(days(50)[::-1], "datetime64[s]")), 5)
    assert [fold.tolist() for fold in periods] == np.arange(50).reshape(5, 10)[::-1].tolist()
