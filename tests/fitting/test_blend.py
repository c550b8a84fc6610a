import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score

from textclf import InputError
from textclf.data.label_matrix import LabelMatrix
from textclf.fitting.blend import fit_blend
from textclf.model.abstention import Abstention, PrecisionCurve
from textclf.model.labels.multi import MultiLabel, Thresholds
from textclf.model.labels.single import Argmax, SingleLabel

SPACE = SingleLabel([0, 1, 2])


def drawn(count, seed=0):
    """Logits, and labels drawn with exactly their probabilities."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, (count, 3))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return logits, LabelMatrix(np.arange(count), labels, count, SPACE.classes)


@pytest.mark.parametrize("temperature", [0.2, 1.0, 4.0])
def test_a_wrong_temperature_is_undone(temperature):
    logits, truth = drawn(5000)
    blend = fit_blend(SPACE, truth, [logits * temperature])
    assert blend.shares[0] * temperature == pytest.approx(1, abs=0.06)
    assert not any(blend.bias)


def test_a_blend_adds_up_partial_views_and_gives_noise_no_share():
    logits, truth = drawn(5000)
    half, noise = np.random.default_rng(1).normal(size=(2, *logits.shape))
    shares = fit_blend(SPACE, truth, [logits / 2 + half, logits / 2 - half, noise]).shares
    assert shares == pytest.approx([1, 1, 0], abs=0.08)


def test_rows_that_are_all_right_do_not_give_unlimited_confidence():
    truth = LabelMatrix(np.arange(12), np.arange(12) % 3, 12, SPACE.classes)
    logits = [np.eye(3)[truth.labels]]
    assert 0.9 < softmax(fit_blend(SPACE, truth, logits).logits(logits), axis=1).max() < 0.97


def test_multi_label_gets_a_bias_and_thresholds_that_raise_f1_on_other_rows():
    random, space = np.random.default_rng(0), MultiLabel([0, 1, 2])
    logits = random.normal([0, -2, -3.5], 1.3, (8000, 3))
    present = random.random(logits.shape) < expit(logits)
    truth, given = LabelMatrix(*np.nonzero(present[:4000]), 4000, space.classes), 2 * logits + 1
    blend = fit_blend(space, truth, [given[:4000]])
    probabilities = expit(blend.logits([given]))
    assert np.abs(probabilities - expit(logits)).mean() < 0.015
    decided = probabilities[4000:] >= Thresholds(space).with_fitted_thresholds(truth, probabilities[:4000]).thresholds
    at_half = f1_score(present[4000:], probabilities[4000:] >= 0.5, average="macro")
    assert f1_score(present[4000:], decided, average="macro") > at_half + 0.05


def test_the_promised_precision_and_coverage_hold_on_other_rows():
    (logits, truth), (other_logits, other_truth) = drawn(3000), drawn(20_000, seed=1)
    rule = Argmax(SPACE).answers(softmax(logits, axis=1)).precision_curve(truth).abstention(0.9)
    scores = softmax(other_logits, axis=1)
    answered = scores.max(axis=1) >= rule.threshold
    precision = (scores.argmax(axis=1) == other_truth.labels)[answered].mean()
    assert 0.895 < precision < 0.925
    assert answered.mean() == pytest.approx(rule.expected_coverage, abs=0.02)
    measured = Argmax(SPACE).answers(scores).precision_curve(other_truth).at(rule.threshold)
    assert measured == pytest.approx({"coverage": answered.mean(), "precision": precision})


@pytest.mark.parametrize(
    ("scores", "right"),
    [(np.linspace(0.99, 0.9, 10), [True] * 10), (np.full(100, 0.9), [True] * 50 + [False] * 50), (np.zeros(0), [])],
    ids=["too few rows", "equal scores", "no answers"],
)
def test_a_precision_that_the_rows_cannot_support_is_an_error(scores, right):
    with pytest.raises(InputError, match=r"cannot support a precision of 0\.95"):
        PrecisionCurve(scores, np.array(right, bool), np.ones(len(scores))).abstention(0.95)


def test_a_multi_label_row_keeps_its_sure_labels_or_gets_none():
    decision = Thresholds(
        MultiLabel(["a", "b"]), Abstention(0.9, threshold=0.9, expected_precision=1, expected_coverage=1)
    )
    records = decision.answers(np.array([[0.95, 0.6], [0.7, 0.1]])).records()
    assert records == [{"labels": ["a"], "scores": [0.95]}, {"labels": None, "scores": []}]
