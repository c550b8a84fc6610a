"""`Lineup`: the trials that make up a model, with the cascade that decides which of them read a text."""

import math
from dataclasses import dataclass, field

import numpy as np

from textclf.model.labels.decision import Answers, margins
from textclf.model.member import member_bytes
from textclf.model.stages.blend import Blend, Cascade
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.storing import tolerance
from textclf.training.strategies.auto.trial import Trial
from textclf.training.trainers.output import trial_blend, trial_blends

# A cascade that passes on more than this saves too little to be worth its members.
_MOST_PASSED_ON = 0.8
# The loss on a row on which the stages disagree, if the validation rows have none.
_USUAL_REGRET = 0.3
# A model that carries an encoder is to keep most of what that adds, however little it is.
_SHARE_OF_GAIN = 0.2
_LEAST_GAP = 1e-4


@dataclass(frozen=True, eq=False)
class Lineup:
    blend: list[Trial]
    # Those that serve only the cascade's first stage.
    helpers: list[Trial] = field(default_factory=list)
    cascade: Cascade | None = None

    @property
    def trials(self) -> list[Trial]:
        return [*self.blend, *self.helpers]

    @property
    def texts_per_second(self) -> float:
        passed_on = self.cascade.passed_on if self.cascade else 1
        return 1 / sum((passed_on if trial.has_encoder else 1) / trial.texts_per_second for trial in self.trials)

    @property
    def megabytes(self) -> float:
        """The size of the members' files."""
        return member_bytes([trial.member for trial in self.trials]) / 1e6

    def describe(self) -> str:
        names = _listed(self.blend) if len(self.blend) == 1 else f"a blend of {_listed(self.blend)}"
        if self.cascade is None:
            return names
        quick = [trial for trial in self.trials if not trial.has_encoder]
        return f"{names}, for the {self.cascade.passed_on:.0%} of texts that {_listed(quick)} cannot answer alone"

    def stage(self, blend: Blend) -> Blend:
        """A blend of `self.blend`, with the helpers and the cascade."""
        return Blend([*blend.shares, *[0.0] * len(self.helpers)], blend.bias, self.cascade)

    def validation_answers(self, plan: Plan) -> list[Answers]:
        """For each target."""
        helpers = [trial.logits for trial in self.helpers]
        return [
            decision.answers(own.space.probabilities(self.stage(blend).logits([*logits, *helpers])))
            for own, blend, decision, logits in trial_blends(plan, [trial.logits for trial in self.blend])
        ]


def wants_cascade(plan: Plan) -> bool:
    # In another language than that of the training texts, the first stage may be sure and wrong.
    is_safe = plan.settings.doubt_new_words and plan.settings.calibrate
    # A text would be passed on if any of several targets were unsure of it, which leaves too few to pay.
    return bool(plan.settings.network["cascade"] and is_safe and not plan.targets)


def with_cascade(plan: Plan, blend: list[Trial], quick: list[Trial], min_speed: float = 0) -> Lineup:
    """The blend, behind a first stage of its own quick members and of `quick`, if that pays.

    As few texts are passed on as the tolerance allows, and no more than `min_speed` does.
    """
    helpers = [trial for trial in quick if trial not in blend]
    trials = [*blend, *helpers]
    first_stage, encoders = ([trial for trial in trials if trial.has_encoder == kind] for kind in (False, True))
    if not (wants_cascade(plan) and first_stage and encoders and plan.has_enough_validation):
        return Lineup(blend)
    (whole, decision), (first, _) = (
        trial_blend(plan, [trial.logits for trial in some]) for some in (blend, first_stage)
    )
    exact = [trial.logits if trial.float_logits is None else trial.float_logits for trial in blend]
    trusted, first_logits = (
        plan.space.probabilities(whole.logits(exact)),
        first.logits([trial.logits for trial in first_stage]),
    )
    # Judged by the blend's calibrated scores and not by the labels, the loss is far less noisy.
    alone = decision.regrets(trusted, plan.space.probabilities(first_logits))
    passed = decision.regrets(trusted, plan.space.probabilities(whole.logits([trial.logits for trial in blend])))
    sureness = margins(first_logits, decision.label_thresholds)
    order, rows = np.argsort(-sureness, kind="stable"), len(sureness)
    # As in conformal risk control, the next text is taken to be one more on which the stages disagree.
    unseen = alone[alone > 0].mean() if alone.any() else _USUAL_REGRET
    losses = (passed.sum() + np.cumsum((alone - passed)[order]) + unseen) / (rows + 1)
    # The threshold lies in a gap, so that a difference in the last digit cannot send equally sure texts another way.
    ranked = np.append(sureness[order], sureness.min() - 2 * _LEAST_GAP)
    counts = np.append(0, 1 + np.flatnonzero(-np.diff(ranked) > _LEAST_GAP))
    most_lost = min(tolerance(plan), (passed.sum() + _SHARE_OF_GAIN * (alone - passed).sum() + unseen) / (rows + 1))
    answered = counts[counts <= np.searchsorted(np.maximum.accumulate(losses), most_lost, side="right")][-1]
    if min_speed:
        quick_seconds, slow_seconds = (sum(1 / t.texts_per_second for t in some) for some in (first_stage, encoders))
        most_passed_on = max(1, math.floor(rows * (1 / min_speed - quick_seconds) / slow_seconds))
        answered = max(answered, counts[counts >= rows - most_passed_on][0])
    if rows - answered > _MOST_PASSED_ON * rows:
        return Lineup(blend)
    shares = dict(zip(first_stage, first.shares, strict=True))
    min_margin = float(ranked[answered - 1 : answered + 1].mean())
    passed_on = float(np.mean(sureness < min_margin))
    cascade = Cascade(
        [shares.get(trial, 0.0) for trial in trials], first.bias, min_margin, decision.label_thresholds, passed_on
    )
    return Lineup(blend, helpers, cascade)


def _listed(trials: list[Trial]) -> str:
    *others, last = (trial.name for trial in trials)
    return f"{', '.join(others)} and {last}" if others else last
