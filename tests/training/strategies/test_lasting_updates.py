"""A model that goes on without its earlier rows is nearly the one that all the rows would give."""

import copy

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.sparse import random as sparse_random

import textclf
from textclf import InputError
from textclf.data.label_matrix import LabelMatrix
from textclf.model.labels.label_map import LabelMap
from textclf.support.bundled import sample_path
from textclf.training.replay.groups import Groups
from textclf.training.replay.ngram_summary import NgramSummary
from textclf.training.replay.vector_summary import VectorSummary

from conftest import make_rows, make_small, stress_except

SAMPLE, TEST = (textclf.read(sample_path(name)) for name in ("train.csv", "test.csv"))
TEXTS, LABELS = np.array(SAMPLE.texts, object), np.array(SAMPLE.labels, object)
SAME_LABELS = LabelMap(np.arange(2), 2)


def fitted(texts, labels, **parameters):
    return textclf.TextClassifier("ngram", warm_start=True, **parameters).fit(texts, labels)


def in_twos(corpus):
    rows = list(zip(corpus.texts, corpus.labels, strict=True))
    pairs = list(zip(rows, [*rows[1:], rows[0]], strict=True))
    return [f"{a} {b}" for (a, _), (b, _) in pairs], [sorted({x, y}) for (_, x), (_, y) in pairs]


def single_rows(labels):
    truth = LabelMatrix(np.arange(len(labels)), np.array(labels), len(labels), ["a", "b"])
    return Groups.of_single_rows(truth, np.ones(len(labels)), 2)


@pytest.mark.parametrize("end", [330, 690])
def test_ten_updates_end_near_training_afresh_and_answer_their_own_rows(end):
    model = fitted(TEXTS[:230], LABELS[:230])
    for rows in np.array_split(np.arange(230, end), 10):
        model.fit(TEXTS[rows], LABELS[rows])
    afresh = fitted(TEXTS[:end], LABELS[:end])
    assert model.score(TEST.texts, TEST.labels) > afresh.score(TEST.texts, TEST.labels) - 0.035
    assert model.score(TEXTS[:end], LABELS[:end]) > 0.99
    assert model.earlier_labels_["tried_on"] == "stand-ins" and model.earlier_labels_["kept"] > 0.95


def test_a_new_label_of_a_multi_label_model_does_not_go_to_every_text():
    (texts, labels), test = in_twos(SAMPLE), in_twos(TEST)
    old, new = ([row for row, own in enumerate(labels) if ("returns" in own) == wanted] for wanted in (False, True))
    model = fitted([texts[row] for row in old], [labels[row] for row in old])
    model.fit([texts[row] for row in new], [labels[row] for row in new])
    result = model.evaluate(*test)
    assert result.per_label["returns"]["precision"] > 0.7
    assert result.micro_f1 > fitted(texts, labels).evaluate(*test).micro_f1 - 0.04
    assert "labels_not_validated" in [item.code for item in model.validation_.warnings]


def test_two_labels_become_three():
    old, new = np.isin(LABELS, ["billing", "delivery"]), LABELS == "technical"
    asked = [row for row in zip(TEST.texts, TEST.labels, strict=True) if row[1] in ("billing", "delivery", "technical")]
    model, afresh = (
        fitted(TEXTS[old], LABELS[old]).fit(TEXTS[new], LABELS[new]),
        fitted(TEXTS[old | new], LABELS[old | new]),
    )
    assert model.score(*zip(*asked, strict=True)) > afresh.score(*zip(*asked, strict=True)) - 0.05


def test_ordered_labels_keep_their_scale():
    steps = {"food": 1, "sport": 2, "tech": 3}
    model = textclf.TextClassifier("ngram", ordered=True, warm_start=True)
    for count, seed in [(150, 0), *((12, seed) for seed in range(1, 6))]:
        texts, labels = make_rows(count, seed)
        model.fit(texts, [steps[label] for label in labels])
    texts, labels = make_rows(90, 9)
    assert model.score(texts, [steps[label] for label in labels]) > 0.95


def test_a_few_corrections_leave_the_calibration_and_the_promised_precision():
    model = fitted(TEXTS, LABELS)
    before, wrong = copy.deepcopy(model), model.predict(TEST.texts) != TEST.labels
    model.fit(np.array(TEST.texts)[wrong], np.array(TEST.labels)[wrong])
    assert model._scorer.model.head.blend == before._scorer.model.head.blend
    assert model.abstention(0.9) == before.abstention(0.9)
    assert model.earlier_labels_["recall_before"] == 0 < model.earlier_labels_["validation_rows"]


@pytest.mark.parametrize(
    ("relabelled", "message"),
    [
        ({"billing": "invoices"}, "rows of 'invoices' cannot be told from the earlier rows of 'billing'"),
        (
            {"account": "returns", "returns": "account"},
            "cannot be told from the earlier rows of",
        ),
    ],
)
def test_an_update_that_relabels_the_earlier_texts_asks_for_their_rows_and_changes_nothing(relabelled, message):
    model, rows = fitted(TEXTS[:345], LABELS[:345]), 345 + np.flatnonzero(np.isin(LABELS[345:], list(relabelled)))
    texts, labels = TEXTS[rows], LABELS[rows]
    before = model.predict_proba(texts)
    with pytest.raises(InputError, match=f"{message}.*give the earlier rows too"):
        model.fit(texts, [relabelled[label] for label in labels])
    np.testing.assert_array_equal(model.predict_proba(texts), before)


def test_an_update_that_would_lose_most_right_answers_is_refused():
    texts, labels = make_rows(600, 1)
    with pytest.raises(InputError, match="update is refused"):
        fitted(*make_rows(45)).fit(texts, [*labels[1:], labels[0]])


def test_with_the_earlier_rows_those_are_what_is_tried():
    model = fitted(TEXTS[:300], LABELS[:300]).fit(TEXTS, LABELS)
    assert model.earlier_labels_["tried_on"] == "earlier rows"
    np.testing.assert_array_equal(model.predict(TEST.texts), fitted(TEXTS, LABELS).predict(TEST.texts))


@pytest.mark.slow
@pytest.mark.parametrize("case", stress_except(["pairs", "windows", "no branch"], "pairs"))
def test_a_network_without_a_solved_branch_learns_a_label_too(case):
    def rows(count, seed, topics):
        texts, labels = make_rows(count, seed, topics)
        return [(text, "shop") for text in texts] if case == "pairs" else texts, labels

    options = {"pairs": {}, "windows": {"long_text": "windows", "max_length": 8}, "no branch": {"ngram_buckets": 0}}
    model = make_small("cnn", options[case], warm_start=True).fit(*rows(150, 0, ("food", "sport")))
    model.fit(*rows(75, 1, ("tech",)))
    assert model.score(*rows(90, 2, ("food", "sport", "tech"))) > 0.85


def test_a_summary_has_no_group_of_under_three_rows_and_no_feature_of_under_three():
    features = csr_matrix(sparse_random(41, 400, density=0.06, random_state=0))
    summary = NgramSummary.of(features, single_rows([0] * 40 + [1]), room=1e6)
    assert summary.groups.sizes.min() >= 3 and summary.groups.sizes.sum() == 41
    np.testing.assert_array_equal(summary.rates.getnnz(axis=0) > 0, features.getnnz(axis=0) >= 3)


def test_a_stored_summary_keeps_within_its_room_and_its_stand_ins_have_the_rows_sums():
    features, labels = csr_matrix(sparse_random(200, 50, density=0.3, random_state=0)), np.arange(200) % 2
    small = NgramSummary.of(features, single_rows(labels), room=2000).arrays()
    assert 1000 < sum(array.nbytes for array in small.values()) <= 2000
    stored = NgramSummary.of(features, single_rows(labels), room=1e6).arrays()
    drawn = NgramSummary.from_arrays(stored, SAME_LABELS, np.arange(50), 50).stand_ins(np.random.default_rng(0))
    sums = (drawn.labels * drawn.weights[:, None]).T @ drawn.features
    np.testing.assert_allclose(sums, np.eye(2)[labels].T @ features, rtol=0.06)


def test_vectors_that_are_summarized_in_parts_keep_their_mean_and_covariance():
    random, labels, summary = np.random.default_rng(0), np.arange(600) % 2, None
    vectors = (random.normal(size=(600, 6)) @ random.normal(size=(6, 6)) + 3 * labels[:, None]).astype(np.float32)
    for rows in np.array_split(np.arange(600), 6):
        stored = VectorSummary.of(vectors[rows], single_rows(labels[rows]), summary).arrays()
        summary = VectorSummary.from_arrays(stored, SAME_LABELS)
    drawn, spread = summary.stand_ins(random), np.cov(vectors.T)
    np.testing.assert_allclose(np.average(drawn.features, 0, drawn.weights), vectors.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(np.cov(drawn.features.T, aweights=drawn.weights), spread, atol=0.1 * spread.max())
