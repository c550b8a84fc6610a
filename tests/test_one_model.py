"""What a model is asked for, and what its figures mean, does not depend on the way to it."""

import csv
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import textclf
from textclf import InputError
from textclf.export import int8_folder
from textclf.training.runs.training_request import TrainingRequest

from conftest import TOPICS, make_rows, make_small, write_rows
from model_kinds import ASKED, KINDS, TRAFFIC, TRAINING, Kind, fitted, make_records
from model_routes import command

PLAIN = Kind()


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ngram():
    return make_small("ngram").fit(*PLAIN.rows(*TRAINING))


def codes(findings):
    return [finding.code for finding in findings]


def write_table(name, count, seed):
    table = pd.DataFrame(make_records(count, seed)).rename(columns={"text": "message"})
    table["zip"] = np.where(table.channel == "web", "10115", "80331")
    table["label"] = table.topic + " " + table.channel + " " + table.member.astype(str)
    table.assign(member=np.where(table.member, "yes", "no")).to_csv(name, index=False)


@pytest.mark.parametrize("container", [list, lambda rows: np.array(rows, dtype=object), pd.Series])
@pytest.mark.parametrize("pair", [None, "other"])
def test_the_columns_of_a_corpus_keep_their_types_in_any_container(container, pair):
    write_table("train.csv", 300, 0), write_table("test.csv", 90, 1)
    corpus = textclf.read(
        "train.csv", feature_column=["zip:category", "member"], pair_column=pair, label_column="label"
    )
    assert corpus.texts[0].keys() == {"text", "zip", "member", *["pair"] * bool(pair)}
    assert type(corpus.texts[0]["text"]) is str
    model = make_small("ngram").fit(container(corpus.texts), corpus.labels)
    assert model._scorer.model.layout["feature_columns"] == corpus.layout["feature_columns"]
    model.save("model")
    test = textclf.read("test.csv", like=corpus.layout)
    from_the_file = json.loads(command("evaluate", "model", "test.csv", "--json"))["accuracy"]
    assert from_the_file == model.score(container(test.texts), test.labels) > 0.6


def test_a_fallback_carries_over_to_an_update_which_says_how_old_it_is(ngram, monkeypatch):
    kind = KINDS["fallback"]
    model = ngram.set_params(warm_start=True).calibrate(
        *kind.rows(*TRAFFIC), fallback="other", min_recall={"food": 0.8}
    )
    before = model.score(*kind.rows(*ASKED))
    monkeypatch.setitem(TOPICS, "craft", ["knitting", "needle", "yarn", "wool", "stitch"])
    new_rows, new_texts = make_rows(60, 1, ("craft",)), make_rows(20, 2, ("craft",))[0]
    monkeypatch.undo()
    for update, rows in enumerate([new_rows, PLAIN.rows(30, 7)], 1):
        model.fit(*rows)
        assert model.classes_.tolist() == ["craft", "food", "other", "sport", "tech"]
        assert model.score(*kind.rows(*ASKED)) > before - 0.08
        (message,) = (item.message for item in model.warnings_ if item.code == "calibration_inherited")
        assert "a recall of 80.0% for 'food', the fallback 'other'" in message
        assert update > 1 or np.mean(model.predict(new_texts) == "craft") > 0.8
        assert "300 rows on 20" in message and f", {update} update" in message


def test_new_goals_of_an_update_join_the_earlier_ones(ngram):
    ngram.calibrate(*KINDS["fallback"].rows(*TRAFFIC), fallback="other").save("week2")
    options = {"parent": "week2", "targets": {"label_recall": [("food", 0.9)]}}
    request = TrainingRequest([str(write_rows("new.csv", *PLAIN.rows(300, 5)))], options, {}, {})
    goals = request.job(request.settings()).plan.goals
    assert (goals.fallback, goals.label_recall) == ("other", [("food", 0.9)])


def test_calibration_error_is_that_of_the_answers_given(ngram):
    model, (texts, labels) = ngram.calibrate(*PLAIN.rows(*TRAFFIC), min_recall={"food": 0.97}), PLAIN.rows(600, 2)
    records = model.classify(texts)
    scores, right = np.array(
        [(item["score"], item["label"] == true) for item, true in zip(records, labels, strict=True)]
    ).T
    assert (scores < model.predict_proba(texts).max(axis=1)).any()
    gaps = np.bincount((scores * 15).astype(int).clip(0, 14), scores - right)
    assert model.evaluate(texts, labels).calibration_error == pytest.approx(np.abs(gaps).sum() / 600)


def test_a_withheld_answer_counts_as_wrong_in_every_figure(ngram):
    texts, labels = PLAIN.rows(600, 2)
    ngram.calibrate(*PLAIN.rows(*TRAFFIC)).save("plain")
    given = ngram.calibrate(*PLAIN.rows(*TRAFFIC), min_precision=0.93).predict(texts)
    result, compared = ngram.evaluate(texts, labels), textclf.compare("plain", ngram, texts, labels)
    assert result.accuracy == ngram.score(texts, labels) == np.mean(given == labels) == compared.new.accuracy
    assert compared.difference == pytest.approx(compared.new.accuracy - compared.old.accuracy)
    assert result.abstention["accuracy_if_all_answered"] == compared.old.accuracy > result.accuracy + 0.05
    assert sum(cell["count"] for cell in result.confusion) == sum(given != ngram.no_answer_)
    # A precision that is only asked about leaves the model as it is.
    asked = textclf.load("plain").evaluate(texts, labels, min_precision=0.93)
    assert (asked.accuracy, asked.abstention) == (compared.old.accuracy, result.abstention)


def test_suggest_tells_rows_apart_by_their_columns_and_ranks_with_them():
    model, text = fitted("columns"), "tasty soup and noodles"
    pool = [{"text": text, "channel": channel, "member": True} for channel in ("web", "shop", "web")]
    assert sorted(item["label"] for item in model.suggest(pool, 2)) == ["food shop", "food web"]
    # The text alone cannot tell the channel, so it is the rows without one that the model is unsure of.
    pool = [
        {"text": f"{text} {number}", "channel": "web" if number >= 10 else "fax", "member": True}
        for number in range(200)
    ]
    (chosen,) = model.suggest(pool, 1)
    assert chosen["index"] < 10


@pytest.mark.slow
def test_int8_chooses_its_own_thresholds_where_rounding_moves_the_scores(monkeypatch):
    def coarsely(member):
        return replace(member, weights={**member.weights, "kernel": member.weights["kernel"] * 0.7})

    monkeypatch.setattr(int8_folder, "quantized", coarsely)
    model, check = make_small("ngram").fit(*PLAIN.rows(*TRAINING)), PLAIN.rows(400, 5)
    model.save("plain")
    model.calibrate(*PLAIN.rows(*TRAFFIC), min_precision=0.9).save("ruled")
    with pytest.raises(InputError, match="needs new thresholds"):
        command("export", "ruled", "--to", "int8", "--out", "small")
    command("export", "plain", "--to", "int8", "--out", "unchecked")
    with pytest.raises(InputError, match="cannot promise a precision"):
        textclf.Predictor("unchecked").abstention(0.9)
    for name in ("plain", "ruled"):
        command("export", name, "--to", "int8", "--out", f"{name}-int8", "--check", write_rows("check.csv", *check))
        small = textclf.load(f"{name}-int8")
        figures = small.evaluate(*check, min_precision=0.9).abstention
        assert figures["precision"] == pytest.approx(small.abstention(0.9).expected_precision, abs=0.005)


@pytest.mark.parametrize(
    ("options", "overrides", "parameters", "fit_arguments"),
    [
        ({}, {}, {}, {}),
        ({"label_descriptions": "labels.txt"}, {}, {"label_descriptions": "labels.txt"}, {}),
        ({"unlabelled": "more.txt"}, {}, {}, {"unlabelled": ["a text"]}),
        ({"time_column": "date"}, {}, {}, {"times": ["2026-12-31"]}),
        ({"model": "rnn"}, {"seed": 5}, {"model": "rnn", "options": {"seed": 5}}, {}),
        ({}, {"seed": 0}, {"random_state": 0, "options": {"seed": 5}}, {}),
    ],
)
def test_the_command_and_python_make_the_same_of_the_same_request(options, overrides, parameters, fit_arguments):
    given = {"has_unlabelled_texts": "unlabelled" in fit_arguments, "has_times": "times" in fit_arguments}
    spec = textclf.TextClassifier(**parameters)._spec(**given)
    assert spec.settings == TrainingRequest(["data.csv"], options, overrides, {}).settings()
    assert spec.settings.seed == overrides.get("seed", 0)


def test_only_rows_that_stand_for_the_traffic_validate_calibrate_or_measure(ngram):
    (texts, labels), sources = PLAIN.rows(200, 5), ["random", "picked", "given", "model", "made_up"] * 40
    kept = [source in ("random", "given") for source in sources]
    fair = np.array(texts)[kept].tolist(), np.array(labels)[kept].tolist()
    result = ngram.evaluate(texts, labels, sources=sources)
    assert (result.rows, result.accuracy) == (80, ngram.score(*fair)) and "rows_left_out" in codes(result.warnings)
    assert make_small("ngram").fit(texts, labels, sources=sources).validation_.rows == 80
    assert ngram.calibrate(texts, labels, sources=sources).validation_.rows == 80
    with pytest.raises(InputError, match="Label a random sample"):
        ngram.calibrate(texts, labels, min_precision=0.9, sources=["picked"] * 200)
    with pytest.raises(InputError, match=r"sources\[0\] is 'hard'"):
        ngram.evaluate(texts, labels, sources=["hard"] * 200)


@pytest.mark.parametrize("megabytes", [32, 0.001], ids=["in memory", "through the cache"])
def test_the_rows_that_suggest_picked_are_known_in_its_file(ngram, megabytes, monkeypatch, tmp_path):
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("textclf.settings.STREAM_MEGABYTES", megabytes)
    reasons = ["uncertain", "random", "new label", "uncertain"] * 30
    with open("round.csv", "w", newline="") as file:  # noqa: PTH123
        csv.writer(file).writerows([("text", "label", "suggested_as"), *zip(*PLAIN.rows(120, 5), reasons, strict=True)])
    ngram.save("model")
    assert textclf.read("round.csv").sources == ["picked", "random", "picked", "picked"] * 30
    assert json.loads(command("evaluate", "model", "round.csv", "--json"))["rows"] == 30
    assert json.loads(command("compare", "model", "model", "round.csv", "--json"))["rows"] == 30
    assert json.loads(command("calibrate", "model", "round.csv", "--out", "new", "--json"))["expected"]["rows"] == 30
    request = TrainingRequest(
        [str(write_rows("data.csv", *PLAIN.rows(*TRAINING)))], {"validation": "round.csv"}, {}, {}
    )
    assert len(request.job(request.settings()).plan.validation_rows) == 30
