"""What every bundled model must do with feature columns, a hierarchy and ordered labels."""

import pickle

import numpy as np
import pytest

import textclf
from textclf.data.examples import Examples
from textclf.data.tables import layout_of
from textclf.model.scorer import Scorer
from textclf.training.planning.planner import plan_run
from textclf.training.train import train

from conftest import NETWORKS, SMALL, stress_except
from contexts import resumable
from tables import make_ratings, make_tickets

pytestmark = pytest.mark.slow


def trained(classifier, X, y, folder, parents=None):
    """The model as saved. A network is interrupted and resumed."""
    data = Examples.from_python(X, y, layout=layout_of(X, None, None), parents=parents)
    if classifier.model not in NETWORKS:
        classifier.fit(X, y, parents=parents).save(folder / "model")
        return classifier
    plan = plan_run(classifier._spec(has_unlabelled_texts=False), data)
    assert train(plan, resumable(folder / "run", interrupt_after=25)).stop.code == "interrupted"
    result = train(plan, resumable(folder / "run", resumed=True))
    assert result.stop.ended_well
    classifier._set_fitted(Scorer(result.model, engines=result.engines), result.engines).save(folder / "model")
    return classifier


def assert_reopens(classifier, folder, X, min_precision):
    for copy in (textclf.Predictor(folder / "model"), pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_allclose(copy.predict_proba(X), classifier.predict_proba(X), atol=1e-5)
        assert copy.abstention(min_precision) == classifier.abstention(min_precision)


@pytest.mark.parametrize("model", stress_except(SMALL, "ngram", "cnn", "frozen"))
def test_a_column_decides_the_finest_level_and_without_it_the_answer_stops_at_the_parent(model, small, tmp_path):
    table, labels, parents = make_tickets(400)
    table.loc[::2, "channel"] = None
    classifier = trained(small(model, {"validation_fraction": 0.3}), table, labels, tmp_path, parents)
    new, truth, topics = make_tickets(60, seed=1)
    assert classifier.score(new, truth) > 0.85
    assert_reopens(classifier, tmp_path, new, 0.8)
    for record in classifier.classify(new):
        parent, finest = record["path"]
        assert finest["label"] == record["label"] and record["label"].startswith(parent["label"])
        assert parent["score"] >= finest["score"] == record["score"]
    unsure = textclf.Predictor(tmp_path / "model").classify(new.assign(channel=None), min_precision=0.9)
    paths = [[level["label"] for level in record["path"]] for record in unsure]
    assert sum(path == [topic] for path, topic in zip(paths, topics, strict=True)) > 25
    assert [record["label"] is None for record in unsure] == [len(path) < 2 for path in paths]


@pytest.mark.parametrize("model", stress_except(SMALL, "ngram", "cnn"))
def test_ordered_labels_keep_their_order_and_have_an_expected_value(model, small, tmp_path):
    classifier = trained(small(model, {"validation_fraction": 0.3}, ordered=True), *make_ratings(300), tmp_path)
    texts, labels = make_ratings(100, seed=1)
    assert classifier.scale_.tolist() == ["2", "4", "6", "8", "10"]
    assert classifier.evaluate(texts, labels).mean_absolute_error < 1
    assert_reopens(classifier, tmp_path, texts, 0.6)
    records = textclf.Predictor(tmp_path / "model").classify([*texts, "knead flour and yeast"], min_precision=0.6)
    expected = classifier.predict_proba(texts) @ classifier.classes_.astype(int)
    np.testing.assert_allclose([record["expected"] for record in records[:-1]], expected, atol=1e-4)
    assert records[-1]["label"] is None
