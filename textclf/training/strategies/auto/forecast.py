"""Forecasts, from a learning curve on a small sample, what a frozen encoder will add to the models so far."""

import math

import numpy as np

from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.blending import row_losses
from textclf.training.trainers.frozen_head import HeadFitter
from textclf.training.trainers.linear import usable_rows

# For the training and the validation sample: the fewest rows, the most, and the tokens that decide in between.
_TRAINING_SAMPLE, _VALIDATION_SAMPLE = (150, 900, 20_000), (100, 500, 12_000)
# The curve's first point has this many times fewer rows than its second.
_STEP = 3
# Each further step of that size is taken to gain this share of what the one before it did.
_FLATTENING = 0.8


def expected_gain(plan: Plan, fitter: HeadFitter, others: list[np.ndarray], row_count: int) -> float | None:
    """The share by which a head on `row_count` rows should lower the log loss of the blend of `others`.

    None if the sample would be so large a part of the rows that the head may as well be fitted.
    """

    def sample(rows: np.ndarray, fewest: int, most: int, tokens: int) -> np.ndarray:
        lengths = fitter.encoder.store.lengths(rows[:most])
        return rows[: max(fewest, int(np.searchsorted(np.cumsum(lengths), tokens)))]

    def shuffled(rows: np.ndarray) -> np.ndarray:
        return np.random.default_rng(plan.settings.seed).permutation(rows)

    scored = np.sort(sample(shuffled(np.intersect1d(plan.validation_rows, plan.labelled_rows)), *_VALIDATION_SAMPLE))
    # In the order in which the head will take them, so that their features are used again.
    order = shuffled(usable_rows(plan, None))
    fitted = sample(order[np.isin(order, plan.training_rows) & ~np.isin(order, scored)], *_TRAINING_SAMPLE)
    if row_count < _STEP * len(fitted) or len(fitted) < _TRAINING_SAMPLE[0]:
        return None
    so_far = [logits[np.searchsorted(plan.validation_rows, scored)] for logits in others]
    before = row_losses(plan, scored, so_far).mean()
    first, second = (
        1 - row_losses(plan, scored, [*so_far, fitter.logits(fitter.fit(rows), scored)]).mean() / before
        for rows in (fitted[: len(fitted) // _STEP], fitted)
    )
    steps = math.log(row_count / len(fitted), _STEP)
    return float(second + max(0, second - first) * _FLATTENING * (1 - _FLATTENING**steps) / (1 - _FLATTENING))
