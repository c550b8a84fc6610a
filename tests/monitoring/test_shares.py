"""The estimates, on scores whose true distribution is known."""

import numpy as np
import pytest
from scipy.special import softmax

from textclf.monitoring.shares import estimate_shares, with_sample

USUAL = np.array([0.6, 0.3, 0.1])


def scored(shares, count, random, sharpness=1.0):
    """Labels with these shares, and the scores of a model that was fitted to `USUAL`: at sharpness 1, exact ones."""
    truth = np.eye(3, dtype=bool)[random.choice(3, count, p=shares)]
    evidence = 1.5 * (1.5 * truth + random.normal(size=truth.shape))
    return softmax(sharpness * (evidence + np.log(USUAL)), axis=1), truth


@pytest.mark.parametrize("sharpness", [1.0, 0.7])
def test_intervals_hold_shares_that_have_changed_although_counting_misses_them(sharpness):
    random, errors, held, counting = np.random.default_rng(0), [], [], []
    for _ in range(200):
        scores, truth = scored([0.1, 0.3, 0.6], 500, random, sharpness)
        shares = estimate_shares(*scored(USUAL, 1500, random, sharpness), scores, labels_compete=True)
        errors.append(np.abs(shares.estimates - truth.mean(axis=0)))
        held.append(errors[-1] <= shares.margins)
        counting.append(np.abs(np.bincount(scores.argmax(axis=1)) / 500 - truth.mean(axis=0)))
    assert 0.9 < np.mean(held) < 0.995 and np.mean(errors) < np.mean(counting) / 3


def test_a_class_without_rows_or_scores_takes_no_share():
    random = np.random.default_rng(0)
    (known, truth), (scores, true) = scored(USUAL, 1500, random), scored(USUAL, 2000, random)
    shares = estimate_shares(*(np.pad(array, ((0, 0), (0, 1))) for array in (known, truth, scores)), True)
    np.testing.assert_allclose(shares.estimates, [*true.mean(axis=0), 0], atol=0.03)


def test_periods_of_three_texts_add_up_to_the_share_of_the_whole():
    random = np.random.default_rng(0)
    known, (scores, _) = scored(USUAL, 1500, random), scored(USUAL, 900, random)
    parts = [estimate_shares(*known, some, True).estimates for some in np.split(scores, 300)]
    np.testing.assert_allclose(np.mean(parts, axis=0), estimate_shares(*known, scores, True).estimates, atol=0.01)


def test_few_labelled_rows_widen_the_interval_however_many_texts_there_are():
    random = np.random.default_rng(0)
    scores, _ = scored(USUAL, 20_000, random)
    few, many = (estimate_shares(*scored(USUAL, count, random), scores, True).margins for count in (100, 5000))
    assert (few > 3 * many).all()


def test_a_labelled_sample_tightens_each_period_and_moves_them_together():
    random = np.random.default_rng(0)
    known, parts = scored(USUAL, 100, random), [scored(shares, 2000, random) for shares in (USUAL, USUAL[::-1])]
    before = [estimate_shares(*known, scores, True) for scores, _ in parts]
    truth = np.concatenate([truth for _, truth in parts])
    after = with_sample(before, np.array([2000, 2000]), truth[::4])
    assert all((new.margins < old.margins).all() for old, new in zip(before, after, strict=True))
    np.testing.assert_allclose((after[0].estimates + after[1].estimates) / 2, truth.mean(axis=0), atol=0.03)
