"""scikit-learn's own scorers give the true value for every kind of label."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import textclf

from conftest import make_small
from model_kinds import make_records

RECORDS = make_records(240, 0)
TEXTS, TOPICS = np.array([row["text"] for row in RECORDS], object), np.array([row["topic"] for row in RECORDS], object)
TRAIN, TEST = np.arange(120), np.arange(120, 240)
SCALE = ["tech", "food", "sport"]
TWO_LABELS = pd.DataFrame({name: [name in (row["topic"], row["other"]) for row in RECORDS] for name in SCALE[:2]})
RANKING = ("roc_auc", "roc_auc_ovr", "average_precision")
# Each kind's labels, parameters, and the scorers that scikit-learn defines for it besides accuracy and macro-F1.
KINDS = {
    "plain": (TOPICS, {}, ("roc_auc_ovr", "average_precision", "neg_log_loss")),
    "ordered": (TOPICS, {"ordered": SCALE}, ("roc_auc_ovr", "average_precision", "neg_log_loss")),
    "two ordered": ((TOPICS == "food").astype(int), {"ordered": [1, 0]}, (*RANKING, "neg_log_loss")),
    "two labels": (TWO_LABELS.astype(int), {}, RANKING),
    "two unnamed labels": (TWO_LABELS.to_numpy(), {}, RANKING),
    "one-hot": (pd.get_dummies(TOPICS)[SCALE], {}, (*RANKING, "neg_log_loss")),
    "two one-hot": (pd.get_dummies(np.where(TOPICS == "food", "food", "rest")), {}, (*RANKING, "neg_log_loss")),
}


def some(y, rows):
    return y.iloc[rows] if isinstance(y, pd.DataFrame) else y[rows]


def true_values(model, y):
    """From the records of `classify`, which name each score's label."""
    records = model.classify(TEXTS[TEST], top_k=3)
    names = list(getattr(y, "columns", range(2))) if y.ndim == 2 else sorted(set(y))
    truth = np.array(y, bool) if y.ndim == 2 else y[:, None] == np.array(names, y.dtype)
    scores = np.array([[{top["label"]: top["score"] for top in row["top"]}[name] for name in names] for row in records])
    given = np.array([[name in row.get("labels", [row.get("label")]) for name in names] for row in records])
    ranked = slice(-1, None) if y.ndim == 1 and len(names) == 2 else slice(None)
    columns = list(zip(truth.T[ranked], scores.T[ranked], strict=True))
    return {
        "accuracy": (given == truth).all(axis=1).mean(),
        "f1_macro": np.mean(2 * (given & truth).sum(axis=0) / (given.sum(axis=0) + truth.sum(axis=0))),
        "neg_log_loss": np.log(scores[truth]).mean(),
        "average_precision": np.mean([metrics.average_precision_score(*column) for column in columns]),
        **dict.fromkeys(RANKING[:2], np.mean([metrics.roc_auc_score(*column) for column in columns])),
    }


@pytest.mark.parametrize("kind", KINDS)
def test_each_stock_scorer_gives_the_true_value(kind):
    y, parameters, names = KINDS[kind]
    model = make_small("ngram", {"validation_fraction": 0.0}, **parameters).fit(TEXTS[TRAIN], some(y, TRAIN))
    wanted = true_values(model, some(y, TEST))
    assert wanted["roc_auc"] > 0.8
    for name in ("accuracy", "f1_macro", *names):
        assert metrics.get_scorer(name)(model, TEXTS[TEST], some(y, TEST)) == pytest.approx(wanted[name]), name
    options = {"cv": [(TRAIN, TEST)], "scoring": names[0], "error_score": "raise"}
    assert cross_val_score(make_pipeline(clone(model)), TEXTS, y, **options) == pytest.approx(wanted[names[0]])


def test_a_scale_has_an_attribute_of_its_own_and_classes_are_sorted(tmp_path):
    model = make_small("ngram", ordered=SCALE).fit(TEXTS[TRAIN], TOPICS[TRAIN])
    model.save(tmp_path / "model")
    for opened in (model, textclf.Predictor(tmp_path / "model")):
        assert (opened.classes_.tolist(), opened.scale_.tolist()) == (sorted(SCALE), SCALE)
        assert opened.classes_[opened.predict_proba(["tasty soup", "laptop wifi"]).argmax(axis=1)].tolist() == [
            "food",
            "tech",
        ]
    assert model.score(TEXTS[TEST], pd.get_dummies(TOPICS[TEST]).to_numpy()) == model.score(TEXTS[TEST], TOPICS[TEST])


@pytest.mark.parametrize(("y", "no_answer"), [(TOPICS, ""), (np.unique(TOPICS, return_inverse=True)[1] - 1, -2)])
def test_a_withheld_answer_counts_as_wrong_for_a_stock_scorer(y, no_answer):
    model = make_small("ngram").fit(TEXTS[TRAIN], y[TRAIN]).calibrate(TEXTS[TEST], y[TEST], min_precision=0.9)
    withheld = [record["label"] is None for record in model.classify(TEXTS[TEST])]
    assert any(withheld) and model.no_answer_ == no_answer
    assert (model.predict(TEXTS[TEST]) == no_answer).tolist() == withheld
    wanted = true_values(model, y[TEST])
    for name in ("accuracy", "roc_auc_ovr", "average_precision", "neg_log_loss"):
        assert metrics.get_scorer(name)(model, TEXTS[TEST], y[TEST]) == pytest.approx(wanted[name]), name
    of_labels = metrics.make_scorer(metrics.f1_score, labels=model.classes_, average="macro", pos_label=None)
    assert of_labels(model, TEXTS[TEST], y[TEST]) == pytest.approx(wanted["f1_macro"])
