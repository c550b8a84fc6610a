"""`Lineup`: the trials that make up a model, with the cascade that decides which of them read a text."""

from dataclasses import dataclass, field
from itertools import zip_longest

from textclf.model.labels.decision import Answers
from textclf.model.member import member_bytes
from textclf.model.stages.blend import Blend, Cascade
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.trial import Trial
from textclf.training.trainers.output import trial_blends


@dataclass(frozen=True, eq=False)
class Lineup:
    blend: list[Trial]
    # Those that serve only the cascade's first stage.
    helpers: list[Trial] = field(default_factory=list)
    # One for each target, or none.
    cascades: list[Cascade] = field(default_factory=list)
    # The share of the validation rows that any of them passes on.
    passed_on: float = 1.0

    @property
    def trials(self) -> list[Trial]:
        return [*self.blend, *self.helpers]

    @property
    def texts_per_second(self) -> float:
        return 1 / sum((self.passed_on if trial.has_encoder else 1) / trial.texts_per_second for trial in self.trials)

    @property
    def megabytes(self) -> float:
        """The size of the members' files."""
        return member_bytes([trial.member for trial in self.trials]) / 1e6

    def describe(self) -> str:
        names = _listed(self.blend) if len(self.blend) == 1 else f"a blend of {_listed(self.blend)}"
        if not self.cascades:
            return names
        quick = [trial for trial in self.trials if not trial.has_encoder]
        return f"{names}, for the {self.passed_on:.0%} of texts that {_listed(quick)} cannot answer alone"

    def stages(self, blends: list[Blend]) -> list[Blend]:
        """Each target's blend of `self.blend`, with the helpers and its cascade."""
        return [
            Blend([*blend.shares, *[0.0] * len(self.helpers)], blend.bias, cascade)
            for blend, cascade in zip_longest(blends, self.cascades)
        ]

    def validation_answers(self, plan: Plan) -> list[Answers]:
        """For each target."""
        plans, blends, decisions = zip(*trial_blends(plan, [trial.logits for trial in self.blend]), strict=True)
        logits = [trial.logits for trial in self.trials]
        return [
            decision.answers(own.space.probabilities(stage.logits(own.own_logits(logits, plan.validation_rows))))
            for own, stage, decision in zip(plans, self.stages(list(blends)), decisions, strict=True)
        ]


def _listed(trials: list[Trial]) -> str:
    *others, last = (trial.name for trial in trials)
    return f"{', '.join(others)} and {last}" if others else last
