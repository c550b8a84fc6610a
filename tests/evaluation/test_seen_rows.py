"""A model is judged on the rows that it has not seen."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import textclf

from conftest import make_rows, make_small, write_rows
from model_routes import command
from tables import make_tickets

TOPICS = ["food", "sport", "tech"]
# Only a model that has learned these by heart gets them right.
BY_HEART = [f"ticket{number} case{number}" for number in range(150)], random.Random(0).choices(TOPICS, k=150)
NEW = make_rows(60, seed=5)


def joined(*parts):
    return tuple([value for part in parts for value in part[side]] for side in (0, 1))


@pytest.fixture(scope="module")
def crammed():
    """It knows no word of tech, and so is a third worse on new rows than a model of all three topics."""
    return make_small("ngram").fit(*joined(make_rows(90, topics=("food", "sport")), BY_HEART, BY_HEART))


@pytest.fixture
def folders(ngram, crammed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ngram.save("old")
    crammed.save("new")


def test_rows_that_validated_a_model_stay_seen_after_it_is_calibrated_and_updated():
    validation = make_rows(40, seed=6)
    model = make_small("ngram", warm_start=True).fit(*make_rows(90), validation_data=validation)
    model.calibrate(*make_rows(40, seed=7)).fit(*make_rows(60, seed=8))
    assert model.evaluate(*joined(validation, make_rows(40, seed=7))).seen_rows == 80


def test_a_model_that_only_wins_on_its_training_rows_is_found_worse(ngram, crammed):
    mixed = joined(BY_HEART, NEW)
    assert crammed.score(*mixed) > ngram.score(*mixed) + 0.2
    result = textclf.compare(ngram, crammed, *mixed)
    assert result.is_worse and (result.rows, result.rows_left_out, result.new.rows) == (60, 150, 60)
    assert result.difference == pytest.approx(crammed.score(*NEW) - ngram.score(*NEW))
    assert [row.row - 150 for row in result.changed_rows] == np.flatnonzero(
        ngram.predict(NEW[0]) != crammed.predict(NEW[0])
    ).tolist()
    assert textclf.compare(crammed, ngram, *mixed).difference == -result.difference
    assert textclf.compare(ngram, crammed, mixed[0]).rows == 210


@pytest.mark.parametrize("kind", ["single", "multi", "ordered", "hierarchy"])
def test_the_unseen_scores_are_those_of_the_new_rows_alone(kind):
    def form(labels):
        return [[label, "any"] for label in labels] if kind == "multi" else labels

    texts, labels = make_rows(90)
    parents = {"parents": ["home" if label != "sport" else "out" for label in labels]} if kind == "hierarchy" else {}
    model = make_small("ngram", ordered=kind == "ordered" and TOPICS).fit(texts, form(labels), **parents)
    new = NEW[0], [*NEW[1][1:16], *NEW[1][15:]]
    mixed, truth = joined(([f" {text.upper()}" for text in texts[:40]], labels[:40]), new)
    result, alone = model.evaluate(mixed, form(truth), 0.8), model.evaluate(new[0], form(new[1]), 0.8)
    assert (result.rows, result.seen_rows, result.accuracy) == (100, 40, model.score(mixed, form(truth)))
    close = {name: pytest.approx(alone[name]) for name in ("log_loss", "calibration_error")}
    assert dict(result.unseen) == {**alone, **close}
    assert (alone.unseen, alone.seen_rows) == (None, 0) and "overlap" not in [item.code for item in alone.warnings]
    # All rows together reach the precision.
    assert result.abstention["precision"] > 0.8
    assert ("precision_missed" in [item.code for item in result.warnings]) == (alone.abstention["precision"] < 0.8)


def test_evaluate_leads_with_the_unseen_score_and_its_json_keeps_that_of_all_rows(folders, crammed):
    mixed = joined(BY_HEART, NEW)
    write_rows("mixed.csv", *mixed)
    whole, unseen = crammed.score(*mixed), crammed.score(*NEW)
    lines = command("evaluate", "new", "mixed.csv").splitlines()
    assert "the 60 of 210 rows that it has not seen" in lines[0] and lines[1].startswith(f"Accuracy {unseen:.1%}")
    printed = json.loads(command("evaluate", "new", "mixed.csv", "--json", "--report", "report.html"))
    assert (printed["accuracy"], printed["unseen"]["accuracy"]) == (whole, unseen)
    page = Path("report.html").read_text("utf-8")
    assert f'<p class="lead"><b>{unseen:.1%}' in page and "ticket" not in page
    text, place, _ = json.loads(page.partition('id="data">')[2].partition("</script>")[0])["examples"]["0,0"][0]
    assert place == f"mixed.csv, line {mixed[0].index(text) + 2}"
    notebook = crammed.evaluate(*mixed)._repr_html_()
    assert notebook.index(f"Accuracy {unseen:.1%}") < notebook.index(f"accuracy {whole:.1%}")


def test_if_every_row_was_seen_all_are_scored_and_that_is_said_first(folders, ngram, crammed):
    write_rows("seen.csv", *BY_HEART)
    assert "150 rows, all of which it has seen" in command("evaluate", "new", "seen.csv").splitlines()[0]
    assert "each of which a model has seen" in command("compare", "old", "new", "seen.csv").splitlines()[0]
    for result in (crammed.evaluate(*BY_HEART), textclf.compare(ngram, crammed, *BY_HEART)):
        assert (result.rows, result.seen_rows, result.warnings[0].code) == (150, 150, "overlap")
    assert "No row is new to both models" in result.verdict


def test_rows_that_calibrated_a_model_are_left_out_too(folders):
    traffic = make_rows(60, seed=8)
    result = textclf.compare("old", textclf.load("old").calibrate(*traffic), *joined(traffic, NEW))
    assert (result.rows, result.rows_left_out) == (60, 60)


def test_seen_rows_are_found_whichever_model_has_feature_columns():
    table, labels, _ = make_tickets(120)
    plain = make_small("ngram").fit(table.text[:40], labels[:40])
    with_columns = make_small("ngram", feature_columns=["channel"]).fit(table[40:90], labels[40:90])
    assert textclf.compare(plain, with_columns, table, labels).rows == 30


def test_an_empty_text_is_scored_as_new_but_is_no_test_set_by_itself():
    seen = joined(make_rows(60), ([""], ["food"]))
    model = make_small("ngram").fit(*seen)
    assert model.evaluate(*joined(seen, NEW)).unseen.rows == 61
    assert (model.evaluate(*seen).unseen, model.evaluate(*seen).seen_rows) == (None, 61)
