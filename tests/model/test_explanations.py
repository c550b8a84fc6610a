import numpy as np
import pytest
from scipy.special import logit

from textclf.model.explanations import MAX_SPANS


def test_a_weight_is_the_fall_in_log_odds_without_its_span(ngram):
    (record,) = ngram.explain(["spicy-soup today"])
    scores = ngram.predict_proba(["spicy-soup today", "-soup today", "spicy soup today", "spicy- today", "spicy-soup"])
    odds = logit(scores[:, ngram.classes_.tolist().index("food")])
    assert [span["weight"] for span in record["spans"]] == pytest.approx(odds[0] - odds[1:], abs=1e-3)


def test_a_long_text_has_a_bounded_number_of_spans(ngram):
    (record,) = ngram.explain(["the " * 500 + "goal " + "the " * 500])
    assert len(record["spans"]) <= MAX_SPANS
    assert "goal" in record["spans"][np.argmax([span["weight"] for span in record["spans"]])]["text"]


def test_a_pairs_first_text_is_explained_for_the_likeliest_of_several_labels(small, rows):
    texts, labels = rows(90)
    classifier = small("ngram", {"multi_label": True})
    classifier.fit([(text, "it") for text in texts], [[label] for label in labels])
    (record,) = classifier.explain([("the wifi", "it")])
    assert record["explained"] == "tech" and [span["text"] for span in record["spans"]] == ["the", "wifi"]
