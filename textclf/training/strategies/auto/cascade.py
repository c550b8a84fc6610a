"""Puts quick members before a blend, and chooses how sure they must be to answer without its encoders."""

import math
from bisect import bisect_right

import numpy as np

from textclf.model.labels.decision import margins
from textclf.model.stages.blend import Cascade
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.lineup import Lineup
from textclf.training.strategies.auto.storing import tolerance
from textclf.training.strategies.auto.trial import Trial
from textclf.training.trainers.output import trial_blend

# A cascade that passes on more than this saves too little to be worth its members.
_MOST_PASSED_ON = 0.8
# The loss on a row on which the stages disagree, if the validation rows have none.
_USUAL_REGRET = 0.3
# A model that carries an encoder is to keep most of what that adds, however little it is.
_SHARE_OF_GAIN = 0.2
_LEAST_GAP = 1e-4


def wants_cascade(plan: Plan) -> bool:
    # In another language than that of the training texts, the first stage may be sure and wrong.
    is_safe = plan.settings.doubt_new_words and plan.settings.calibrate
    return bool(plan.settings.network["cascade"] and is_safe)


def with_cascade(plan: Plan, blend: list[Trial], quick: list[Trial], min_speed: float = 0) -> Lineup:
    """The blend, behind a first stage of its own quick members and of `quick`, if that pays.

    As few texts are passed on as the tolerance allows, and no more than `min_speed` does. The encoders read a text
    that any target passes on.
    """
    helpers = [trial for trial in quick if trial not in blend]
    trials = [*blend, *helpers]
    first_stage, encoders = ([trial for trial in trials if trial.has_encoder == kind] for kind in (False, True))
    if not (wants_cascade(plan) and first_stage and encoders and plan.has_enough_validation):
        return Lineup(blend)
    stages = [_FirstStage(plan, own, blend, first_stage) for own in plan.by_target]
    most_each = rows = len(plan.validation_rows)

    def passed_on(most_each: int) -> int:
        return int(np.any([stage.passes_on(most_each) for stage in stages], axis=0).sum())

    if min_speed:
        quick_seconds, slow_seconds = (sum(1 / t.texts_per_second for t in some) for some in (first_stage, encoders))
        allowed = math.floor(rows * (1 / min_speed - quick_seconds) / slow_seconds)
        most_each = max(1, bisect_right(range(1, rows + 1), allowed, key=passed_on))
    if passed_on(most_each) > _MOST_PASSED_ON * rows:
        return Lineup(blend)
    return Lineup(blend, helpers, [stage.cascade(trials, most_each) for stage in stages], passed_on(most_each) / rows)


class _FirstStage:
    """The quick members' blend for `target`, which is one of `plan.by_target`.

    Judged by the whole blend's calibrated scores and not by the labels, its loss is far less noisy. So the validation
    rows that lack the target serve too.
    """

    def __init__(self, plan: Plan, target: Plan, blend: list[Trial], quick: list[Trial]) -> None:
        stored, quick_logits = ([trial.logits for trial in some] for some in (blend, quick))
        exact = [trial.logits if trial.float_logits is None else trial.float_logits for trial in blend]
        (whole, decision), (first, _) = (
            trial_blend(target, target.own_logits(some, plan.validation_rows)) for some in (stored, quick_logits)
        )
        trusted, passed, alone = (
            own.logits([logits[:, target.logit_span] for logits in some])
            for own, some in ((whole, exact), (whole, stored), (first, quick_logits))
        )
        self._shares, self._bias = dict(zip(quick, first.shares, strict=True)), first.bias
        self._thresholds = decision.label_thresholds
        self._sureness = margins(alone, self._thresholds)
        order = np.argsort(-self._sureness, kind="stable")
        regrets = (
            decision.regrets(target.space.probabilities(trusted), target.space.probabilities(logits))[order]
            for logits in (alone, passed)
        )
        self._ranked = np.append(self._sureness[order], self._sureness.min() - 2 * _LEAST_GAP)
        # The threshold lies in a gap, so that the last digit cannot send equally sure texts different ways.
        self._counts = np.append(0, 1 + np.flatnonzero(-np.diff(self._ranked) > _LEAST_GAP))
        self._answerable = self._counts[self._counts <= _answerable(*regrets, most_lost=tolerance(plan))][-1]

    def passes_on(self, most: int) -> np.ndarray:
        """For each validation row, whether it goes on, if no more than `most` may."""
        return self._sureness < self._min_margin(most)

    def cascade(self, trials: list[Trial], most: int) -> Cascade:
        shares = [self._shares.get(trial, 0.0) for trial in trials]
        return Cascade(shares, self._bias, self._min_margin(most), self._thresholds, float(self.passes_on(most).mean()))

    def _min_margin(self, most_passed_on: int) -> float:
        answered = max(self._answerable, self._counts[self._counts >= len(self._sureness) - most_passed_on][0])
        return float(self._ranked[answered - 1 : answered + 1].mean()) if answered else math.inf


def _answerable(alone: np.ndarray, passed: np.ndarray, *, most_lost: float) -> int:
    """How many rows the first stage may answer, given their regrets on each route, the surest row first."""
    # As in conformal risk control, the next text is taken to be one more on which the stages disagree.
    unseen, rows = alone[alone > 0].mean() if alone.any() else _USUAL_REGRET, len(alone)
    losses = (passed.sum() + np.cumsum(alone - passed) + unseen) / (rows + 1)
    most_lost = min(most_lost, (passed.sum() + _SHARE_OF_GAIN * (alone - passed).sum() + unseen) / (rows + 1))
    return int(np.searchsorted(np.maximum.accumulate(losses), most_lost, side="right"))
