import numpy as np
import polars
import pyarrow
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import textclf
from textclf import InputError
from textclf.export.formats import FORMATS

from conftest import make_rows, make_small
from exports import export
from tables import make_tickets

TABLE, LABELS, TOPICS = make_tickets(240)
NEW, TRUTH, _ = make_tickets(60, seed=1)


@pytest.fixture(scope="module")
def model():
    return make_small("ngram").fit(TABLE, LABELS)


def codes(classifier):
    return [finding.code for finding in classifier.warnings_]


def test_every_form_of_table_gives_the_same_answers(model):
    expected, columns = model.predict_proba(NEW), NEW.to_dict("list")
    reordered = NEW[["age", "channel", "text"]].assign(note="x").set_index(NEW.index[::-1])
    for table in (reordered, NEW.to_dict("records"), polars.DataFrame(columns), pyarrow.table(columns)):
        np.testing.assert_array_equal(model.predict_proba(table), expected)
    assert cross_val_score(clone(model), TABLE, LABELS, cv=2).min() > 0.9


def test_rows_with_the_same_text_keep_their_own_columns(model):
    rows = [{"text": "tasty soup", "channel": channel, "age": 30} for channel in ("web", "shop", "web")]
    assert model.predict(rows).tolist() == ["food web", "food shop", "food web"]


def test_missing_values_and_new_categories_leave_the_answer_to_the_text(model):
    rows = [{"text": "tasty soup", "channel": value, "age": age} for value, age in [(None, np.nan), ("fax", 1e9)]]
    assert [(item["label"][:4], 0.3 < item["score"] < 0.8) for item in model.classify(rows)] == [("food", True)] * 2


def test_a_missing_column_is_named(model):
    for given in (NEW.drop(columns="channel"), NEW.text.tolist()):
        with pytest.raises(InputError, match="'channel'"):
            model.predict(given)


def test_an_explanation_weighs_the_columns_too(model):
    (record,) = model.explain([{"text": "tasty soup", "channel": "web", "age": 30}])
    weights = {item["column"]: item["weight"] for item in record["columns"]}
    assert weights["channel"] > 3 * abs(weights["age"]) and len(record["spans"]) == 2


def test_a_number_need_not_act_in_a_straight_line():
    def labels(table):
        return ["middle" if 35 < age < 60 else "edge" for age in table.age]

    assert make_small("ngram").fit(TABLE, labels(TABLE)).score(NEW, labels(NEW)) > 0.9


def test_columns_of_noise_change_no_answer():
    flipped = [*TOPICS[1:61], *TOPICS[60:]]
    alone, both = (make_small("ngram").fit(X, flipped) for X in (TABLE.text, TABLE))
    np.testing.assert_allclose(both.predict_proba(NEW), alone.predict_proba(NEW.text), atol=1e-6)


def test_a_named_column_that_gives_the_label_away_or_is_an_id_is_warned_of(model):
    assert not [code for code in codes(model) if code.startswith("column")]
    table = TABLE.assign(queue=[label[::-1] for label in LABELS], n=range(240))
    classifier = make_small("ngram", feature_columns=["queue", "n"]).fit(table, LABELS)
    messages = {finding.code: finding.message for finding in classifier.warnings_}
    assert "'queue'" in messages["column_gives_label"] and "'n'" in messages["column_like_id"]


def test_labels_that_were_left_in_the_table_are_refused():
    for labels in (LABELS, [number % 2 for number in range(240)], [number % 5 for number in range(240)]):
        with pytest.raises(InputError, match="'stars' holds the labels"):
            make_small("ngram").fit(TABLE.assign(stars=labels), labels)


def test_several_labels_a_row_take_columns_too():
    lists, new_lists = ([label.split() for label in labels] for labels in (LABELS, TRUTH))
    assert make_small("ngram").fit(TABLE, lists).score(NEW, new_lists) > 0.9


def test_calibrating_going_on_comparing_and_suggesting_keep_the_columns(model, tmp_path):
    model.save(tmp_path / "model")
    assert textclf.load(tmp_path / "model").calibrate(*make_tickets(90, seed=2)[:2]).score(NEW, TRUTH) > 0.9
    child = textclf.load(tmp_path / "model").set_params(warm_start=True).fit(*make_tickets(60, seed=3)[:2])
    assert textclf.compare(model, child, NEW, TRUTH).new.accuracy > 0.8
    assert len(model.suggest(NEW, 5)) == 5
    plain = make_small("ngram").fit(TABLE.text, LABELS)
    assert textclf.compare(plain, model, NEW, TRUTH).difference > 0.3


def test_an_export_holds_the_columns(model, tmp_path):
    model.save(tmp_path / "model")
    export(tmp_path / "model", "int8", tmp_path / "small")
    assert textclf.Predictor(tmp_path / "small").predict(NEW).tolist() == model.predict(NEW).tolist()
    export(tmp_path / "model", "onnx", tmp_path / "onnx")
    found = FORMATS["onnx"].run(tmp_path / "onnx", model._scorer.rows_of(NEW))
    np.testing.assert_allclose(found.probabilities, model.predict_proba(NEW), atol=1e-5)


def test_columns_without_validation_rows_are_refused():
    with pytest.raises(textclf.SettingsError, match="validation_fraction=0 leaves none"):
        make_small("ngram", {"validation_fraction": 0}).fit(TABLE, LABELS)


def test_too_few_rows_to_weigh_the_columns_is_a_warning():
    texts, labels = make_rows(6)
    assert "columns_unused" in codes(make_small("ngram").fit(TABLE[:6].assign(text=texts), labels))
