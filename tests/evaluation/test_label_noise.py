import numpy as np
import pytest
from scipy.special import expit, softmax

from textclf.data.label_matrix import LabelMatrix
from textclf.evaluation.label_noise import error_probabilities
from textclf.model.labels.multi import MultiLabel
from textclf.model.labels.single import SingleLabel

CLASSES = list(range(5))


def single_label(count, changed_share):
    """A model that knows each row's true odds, but is often wrong; and labels of which some are changed."""
    random = np.random.default_rng(0)
    logits = random.normal(scale=4, size=(count, 5))
    labels = np.array([random.choice(5, p=row) for row in softmax(logits, axis=1)])
    changed = random.random(count) < changed_share
    labels[changed] = (labels[changed] + random.integers(1, 5, changed.sum())) % 5
    truth = LabelMatrix(np.arange(count), labels, count, CLASSES)
    return error_probabilities(SingleLabel(CLASSES), truth, logits / 1.5), changed


@pytest.mark.parametrize(("count", "tolerance"), [(300, 0.15), (5000, 0.05)])
def test_a_score_is_the_share_of_such_rows_whose_label_was_changed(count, tolerance):
    scores, changed = single_label(count, 0.1)
    for band in (scores < 0.2, scores >= 0.2, scores > 0.7):
        assert scores[band].mean() == pytest.approx(changed[band].mean(), abs=tolerance)


def test_a_models_own_mistakes_are_not_taken_for_wrong_labels():
    scores, _ = single_label(300, 0)
    # The model gets about 50 of the rows wrong.
    assert scores.sum() < 6


def test_a_multi_label_row_is_wrong_if_one_of_its_labels_is():
    random = np.random.default_rng(0)
    logits = random.normal(scale=5, size=(4000, 5))
    flipped = random.random(logits.shape) < 0.02
    truth = LabelMatrix(*np.nonzero((random.random(logits.shape) < expit(logits)) ^ flipped), 4000, CLASSES)
    scores = error_probabilities(MultiLabel(CLASSES), truth, logits)
    assert scores[scores > 0.5].mean() == pytest.approx(flipped.any(axis=1)[scores > 0.5].mean(), abs=0.07)
