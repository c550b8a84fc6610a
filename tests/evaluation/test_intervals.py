import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap

from textclf.data.label_matrix import LabelMatrix
from textclf.evaluation.intervals import HeadlineSums, after_choosing, wilson
from textclf.evaluation.metrics import Evaluation, score
from textclf.model.abstention import PrecisionCurve
from textclf.model.labels.kinds import default_decision
from textclf.model.labels.multi import MultiLabel


@pytest.mark.parametrize("wrong", [0, 7, 30])
def test_the_interval_of_an_accuracy_is_wilsons(ngram, rows, wrong):
    texts, labels = rows(30, seed=4)
    result = ngram.evaluate(texts, [*labels[1 : wrong + 1], *labels[wrong:]] if wrong < 30 else [*labels[1:], "food"])
    expected = binomtest(round(30 * result.accuracy), 30).proportion_ci(method="wilson")
    assert result.interval == pytest.approx(list(expected), abs=1e-9)
    assert Evaluation.from_dict(result.to_dict(), []).interval == result.interval


def test_the_interval_of_a_micro_f1_is_the_bootstraps():
    draw = np.random.default_rng(0)
    true = draw.random((400, 4)) < 0.3
    given = true ^ (draw.random((400, 4)) < 0.15)

    def micro_f1(rows):
        return 2 * (true & given)[rows].sum() / (true[rows].sum() + given[rows].sum())

    answers = default_decision(MultiLabel([*"abcd"])).answers(given.astype(float))
    expected = bootstrap([np.arange(400)], micro_f1, n_resamples=2000, method="percentile", random_state=0)
    found = score(LabelMatrix(*np.nonzero(true), 400, [*"abcd"]), answers).interval
    assert found == pytest.approx(list(expected.confidence_interval), abs=0.005)


def test_rows_of_a_group_that_are_right_or_wrong_together_count_once():
    sums = HeadlineSums()
    sums.add(np.repeat(np.arange(40) < 30, 10), np.ones(400), np.arange(40).repeat(10))
    assert sums.interval() == pytest.approx(wilson(0.75, 40))


def test_the_best_of_several_equal_models_is_still_within_its_interval():
    best = np.random.default_rng(0).binomial(100, 0.7, (2000, 8)).max(axis=1) / 100
    plain = np.mean([wilson(value, 100)[0] <= 0.7 for value in best])
    allowing = np.mean([after_choosing(value, wilson(value, 100), 8)[0] <= 0.7 for value in best])
    assert plain < 0.9 and allowing > 0.97


@pytest.mark.parametrize("count", [300, 3000])
def test_a_least_precision_holds_nine_times_in_ten(count):
    """Each score is its answer's true chance, and they are uniform from 0.6 on, so a threshold t gives (t + 1) / 2."""
    random, precisions, rows = np.random.default_rng(0), [], np.arange(count)
    for _ in range(300):
        scores = random.uniform(0.6, 1, count)
        truth = LabelMatrix(rows, (random.random(count) > scores).astype(int), count, ["a", "b"])
        curve = PrecisionCurve.of(LabelMatrix(rows, 0 * rows, count, ["a", "b"]), scores, truth, np.argsort(-scores))
        if curve.supported_precision().max() >= 0.9:
            precisions.append((curve.abstention(0.9).threshold + 1) / 2)
    assert len(precisions) > 200 and 0.9 <= np.mean(np.array(precisions) >= 0.9) < 0.99
