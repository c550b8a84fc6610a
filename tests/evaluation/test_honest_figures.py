"""A score says what it covers, and a missed target or a score that is too good is a warning."""

import pytest

from textclf.data.examples import Examples
from textclf.evaluation.assessment import assess, stored_evaluation
from textclf.readers import Corpus


def codes(findings):
    return [finding.code for finding in findings]


def with_rare_labels(rows, common, rare):
    texts, labels = rows(common)
    return [*texts, *(f"only once {n}" for n in range(rare))], [*labels, *(f"rare {n}" for n in range(rare))]


def test_in_cross_validation_every_row_counts(small, rows):
    result = small("ngram").fit(*with_rare_labels(rows, 60, 40)).validation_
    assert (result.rows, result.unvalidated_rows, result.accuracy) == (100, 40, 0.6)
    assert "40 of the 100 rows could not be validated" in result.warnings[0].message


def test_with_a_held_out_tenth_the_rare_rows_count_in_proportion(small, rows):
    result = small("cnn").fit(*with_rare_labels(rows, 180, 120)).validation_
    assert result.unvalidated_rows / result.rows == pytest.approx(0.4, abs=0.02)
    assert result.accuracy <= 0.62


def test_if_no_row_can_be_validated_there_is_no_score(small):
    classifier = small("ngram").fit([f"{word} {n}" for n in range(20) for word in "ab"], [n // 2 for n in range(40)])
    assert classifier.validation_ is None
    assert "no_validation" in codes(classifier.warnings_)


@pytest.fixture(scope="module")
def rare_and_unsure(small):
    """Six in ten texts with "offer" are spam, so spam is found, but never surely."""
    rows = [("offer friend", "spam")] * 60 + [("offer friend", "ham")] * 40 + [("hello friend", "ham")] * 900
    texts, labels = zip(*rows, strict=True)
    return small("ngram").fit(texts, labels, validation_data=([f"{text}!" for text in texts], labels))


def test_a_label_that_abstention_wipes_out_is_shown_and_named(rare_and_unsure, caplog):
    classifier = rare_and_unsure
    result = stored_evaluation(classifier._fitted().model, 0.99)
    assert result.per_label["spam"]["recall"] > 0.4
    assert result.per_label_answered["spam"]["recall"] < 0.1 < 0.9 < result.per_label_answered["ham"]["recall"]
    assert "'spam' keeps" in next(item.message for item in result.warnings if item.code == "label_withheld")
    classifier.classify(["hello"], min_precision=0.99)
    assert "'spam' keeps" in caplog.text


def test_a_missed_precision_is_a_warning_and_a_met_one_is_not(ngram, rows):
    texts, labels = rows(60, seed=4)
    assert "precision_missed" not in codes(ngram.evaluate(texts, labels, 0.9).warnings)
    result = ngram.evaluate(texts, [*labels[:30], *["other"] * 30], 0.9)
    assert "precision_missed" in codes(result.warnings)
    assert result.per_label_answered["food"]["precision"] == pytest.approx(0.5, abs=0.05)


def test_labels_that_are_markup_or_written_in_the_texts_are_no_success(small, rows):
    texts, labels = rows(60)
    leaking = small("ngram").fit([f"{text} [{label}]" for text, label in zip(texts, labels, strict=True)], labels)
    assert codes(leaking.validation_.warnings) == ["label_in_text"]
    assert "label_in_text" in codes(leaking.evaluate(texts, labels).warnings)
    markup = {"food": "-", "sport": "examples:", "tech": '{"text":'}
    assert "labels_like_markup" in codes(small("ngram").fit(texts, [markup[label] for label in labels]).warnings_)


def test_a_model_of_numbered_labels_evaluates_on_data_that_names_them(small, rows):
    texts, labels = rows(30)
    names = {"0": "tech", "1": "food", "2": "sport"}
    classifier = small("ngram").fit(texts, [list(names.values()).index(label) for label in labels])
    corpus = Corpus(texts, labels, "named.parquet", "parquet", layout={"label_names": names})
    assert assess(classifier._fitted(), Examples.from_corpus(corpus))[0].accuracy == 1
