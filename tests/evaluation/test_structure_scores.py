"""The scores of hierarchies and of ordered labels."""

import numpy as np
import pytest
from sklearn import metrics

import textclf
from textclf.model.labels.hierarchy import BestPath, Hierarchy
from textclf.model.labels.ordered import Median, Ordered

from conftest import make_small
from tables import CUES, make_ratings, make_tickets


def test_each_levels_scores_equal_scikit_learns():
    table, labels, topics = make_tickets(150)
    top = {"food": "home", "sport": "out", "tech": "home"}
    model = make_small("ngram").fit(table.text, labels, parents=[(top[topic], topic) for topic in topics])
    new, truth, _ = make_tickets(90, seed=1)
    truth = [*truth[1:21], *truth[20:]]
    true_paths = [(top[label.split()[0]], label.split()[0], label) for label in truth]
    records, levels = model.classify(new.text), model.evaluate(new.text, truth).levels
    assert len(levels) == 3
    for depth, level in enumerate(levels):
        true, given = [path[depth] for path in true_paths], [record["path"][depth]["label"] for record in records]
        assert level["accuracy"] == pytest.approx(metrics.accuracy_score(true, given)) and level["accuracy"] < 1
        assert level["macro_f1"] == pytest.approx(metrics.f1_score(true, given, average="macro"))
    for record, scores in zip(records, model.predict_proba(new.text), strict=True):
        are_children = np.char.startswith(model.classes_.astype(str), record["path"][1]["label"])
        assert record["path"][1]["score"] == pytest.approx(scores[are_children].sum())


def test_the_error_and_kappa_of_ordered_labels_equal_scikit_learns():
    model = make_small("ngram", ordered=True).fit(*make_ratings(150))
    texts, labels = make_ratings(100, seed=1)
    result, true, given = model.evaluate(texts, labels), np.array(labels, int), model.predict(texts).astype(int)
    assert 0 < result.mean_absolute_error == pytest.approx(metrics.mean_absolute_error(true, given))
    assert result.quadratic_weighted_kappa == pytest.approx(metrics.cohen_kappa_score(true, given, weights="quadratic"))
    assert list(result.per_label) == ["2", "4", "6", "8", "10"]


def test_words_are_ordered_as_they_are_listed():
    texts, numbers = make_ratings(100)
    labels = [CUES[::-1][int(number) // 2 - 1] for number in numbers]
    model = make_small("ngram", ordered=CUES[::-1]).fit(texts, labels)
    assert model.scale_.tolist() == CUES[::-1] and "expected" not in model.classify(texts)[0]
    with pytest.raises(textclf.InputError, match="order of the labels is unknown"):
        make_small("ngram", ordered=True).fit(texts, labels)


def test_a_likely_parent_outweighs_a_label_that_is_barely_likelier():
    paths = {"a": ["x", "a"], "b": ["y", "b"], "c": ["y", "c"], "d": ["y", "d"]}
    decision = BestPath(Hierarchy(list(paths), level_names=["parent", "label"], paths=paths))
    scores = np.array([[0.36, 0.34, 0.3, 0], [0.49, 0.26, 0.25, 0]])
    for doubt in (0, 0.99):
        assert decision.answers((1 - doubt) * scores + doubt * decision.undecided(scores)).first.tolist() == [1, 0]


@pytest.mark.parametrize("count", [2, 3, 4, 5, 11])
def test_doubt_lowers_the_score_of_an_ordered_label_and_never_changes_it(count):
    decision, scores = Median(Ordered(list(range(count)))), np.random.default_rng(0).dirichlet([0.3] * count, 500)
    undecided = decision.undecided(scores)
    np.testing.assert_allclose(undecided.sum(axis=1), 1)
    assert undecided.max() < 0.501
    np.testing.assert_array_equal(
        decision.answers(0.01 * scores + 0.99 * undecided).first, decision.answers(scores).first
    )
