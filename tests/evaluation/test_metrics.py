import json

import numpy as np
import pytest
from sklearn import metrics

from textclf.data.arguments import as_labels
from textclf.evaluation.assessment import baseline_findings
from textclf.evaluation.metrics import score
from textclf.model.labels.kinds import default_decision
from textclf.model.labels.multi import MultiLabel
from textclf.model.labels.single import SingleLabel

RANDOM = np.random.default_rng(0)


def scored(space, labels, probabilities):
    answers = default_decision(space).answers(np.asarray(probabilities, dtype=float))
    return score(space.encode(as_labels(labels, len(labels))), answers)


def assert_matches_scikit_learn(result, truth, predicted):
    assert result.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    for average in ("macro", "micro"):
        assert result[f"{average}_f1"] == pytest.approx(metrics.f1_score(truth, predicted, average=average))
    found = [
        [scores[name] for scores in result.per_label.values()] for name in ("precision", "recall", "f1", "support")
    ]
    np.testing.assert_allclose(found, metrics.precision_recall_fscore_support(truth, predicted))


def test_single_label_scores_equal_scikit_learns():
    truth, probabilities = RANDOM.integers(0, 4, 200), RANDOM.dirichlet(np.ones(4), 200)
    result = scored(SingleLabel([0, 1, 2, 3]), truth, probabilities)
    assert_matches_scikit_learn(result, truth, probabilities.argmax(axis=1))
    assert result.log_loss == pytest.approx(metrics.log_loss(truth, probabilities))
    matrix = np.zeros((4, 4))
    for cell in result.confusion:
        matrix[cell["true"], cell["predicted"]] = cell["count"]
    np.testing.assert_array_equal(matrix, metrics.confusion_matrix(truth, probabilities.argmax(axis=1)))


def test_multi_label_scores_equal_scikit_learns():
    truth, probabilities = RANDOM.integers(0, 2, (200, 3)), RANDOM.random((200, 3))
    result = scored(MultiLabel([0, 1, 2]), truth, probabilities)
    assert_matches_scikit_learn(result, truth, probabilities >= 0.5)
    assert result.log_loss == pytest.approx(metrics.log_loss(truth.ravel(), probabilities.ravel()))


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    result = scored(SingleLabel(["a", "b"]), ["a", "b", "b", "b"], [[0.9, 0.1]] * 2 + [[0.3, 0.7]] * 2)
    assert result.calibration_error == pytest.approx((abs(0.9 - 0.5) + abs(0.7 - 1)) / 2)


def test_a_label_that_training_never_saw_is_named_and_counted_wrong():
    result = scored(SingleLabel(["a", "b"]), ["a"] * 4 + ["b"] * 4 + ["c"] * 2, [[1, 0]] * 4 + [[0, 1]] * 6)
    assert (result.rows, result.accuracy) == (10, 0.8)
    assert result.per_label["c"] == {"precision": None, "recall": 0, "f1": 0, "support": 2}
    assert "2 of 10 rows have a label that training never saw: 'c'" in result.warnings[0].message


def test_a_class_absent_from_the_test_set_has_null_scores():
    result = scored(SingleLabel(["a", "b", "c"]), ["a"] * 3, [[1, 0, 0], [1, 0, 0], [0, 1, 0]])
    per_label = json.loads(json.dumps(result.to_dict(), allow_nan=False))["per_label"]
    assert per_label["b"] == {"precision": 0, "recall": None, "f1": 0, "support": 0}
    assert per_label["c"] == {"precision": None, "recall": None, "f1": None, "support": 0}


def test_a_label_from_a_file_matches_the_same_label_given_in_python():
    assert scored(SingleLabel([0, 1]), ["1", "0"], [[0, 1], [1, 0]]).accuracy == 1


@pytest.mark.parametrize(
    ("spam_caught", "ham_lost", "warned"), [(0, 0, True), (18, 40, False), (20, 0, False), (10, 490, True)]
)
def test_imbalance_does_not_hide_behind_accuracy(spam_caught, ham_lost, warned):
    says_spam = np.r_[np.arange(980) < ham_lost, np.arange(20) < spam_caught]
    result = scored(SingleLabel(["ham", "spam"]), ["ham"] * 980 + ["spam"] * 20, np.c_[~says_spam, says_spam])
    assert (result.majority_baseline, result.per_label["spam"]["recall"]) == (0.98, spam_caught / 20)
    assert bool(baseline_findings(result)) == warned
