"""`TrainerOutput`: the members that a trainer made, with their outputs for the validation rows."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np

from textclf.evaluation.leaks import LEAKS
from textclf.findings import Finding
from textclf.fitting.head import calibrated_blend
from textclf.fitting.held_out import HeldOut
from textclf.model.engines.running import Engine
from textclf.model.labels.decision import Decision
from textclf.model.labels.kinds import default_decision
from textclf.model.member import Member
from textclf.model.records import TrainerDetails
from textclf.model.stages.blend import Blend
from textclf.model.stages.stage import KnownOutputs
from textclf.support.stop import Stop
from textclf.training.planning.plan import Plan
from textclf.training.planning.side_rows import Kind
from textclf.training.replay.retention import Retention

OVERFLOW = Stop("non_finite", "The weights overflowed in the last step. Lower learning_rate.", failed=True)
_MOST_DIFFERENT_EPOCHS = 8
_CAVEATS = ("rows_not_validated", "labels_not_validated", "only_repeats", *LEAKS)


@dataclass(frozen=True)
class TrainerOutput:
    """There are no members if the trainer failed before it had learned anything worth keeping."""

    stop: Stop
    _: KW_ONLY
    members: list[Member] = field(default_factory=list)
    # The members' engines, if they are still open.
    engines: list[Engine] | None = None
    # Each member's logits for the plan's validation rows, from a model that had not seen them.
    logits: list[np.ndarray] = field(default_factory=list)
    # Whether those come from an encoder that ran in int8, and so have the error of storing it in int8 already.
    logits_are_int8: bool = False
    # Of those rows, if an encoder has prototypes.
    remoteness: np.ndarray | None = None
    # Each member's logits for the plan's side rows, fold by fold.
    side_logits: list[np.ndarray] = field(default_factory=list)
    # From a search, for each target: which members make up the blend, and its cascade. The shares are fitted later.
    blends: list[Blend] = field(default_factory=list)
    # The plan's rows that were trained on.
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    seconds: float = 0.0
    findings: list[Finding] = field(default_factory=list)
    details: TrainerDetails = field(default_factory=TrainerDetails)
    # What the trainer chose by the validation rows, in words, such as "the best epoch".
    chose: list[str] = field(default_factory=list)
    models_compared: int = 1
    # From an update that replayed stand-ins.
    retention: Retention | None = None

    def for_target(self, whole: Plan, plan: Plan) -> "TrainerOutput":
        """What concerns `plan`, which is one of `whole.by_target`. The members stay whole."""
        if plan.target is None:
            return self
        is_scored = plan.has_target(whole.validation_rows)
        sides = [side.rows for side in sorted(whole.side_rows, key=lambda side: side.fold)]
        return replace(
            self,
            logits=plan.own_logits(self.logits, whole.validation_rows) if is_scored.any() else [],
            remoteness=None if self.remoteness is None else self.remoteness[is_scored],
            side_logits=plan.own_logits(self.side_logits, np.concatenate([whole.training_rows[:0], *sides])),
            blends=self.blends and [self.blends[plan.target.number]],
            details=self.details | self.details.get("targets", {}).get(plan.target.name, {}),
        )

    @classmethod
    def joined(cls, stop: Stop, outputs: "list[TrainerOutput]", seconds: float) -> Self:
        """The output with the one member of each of these."""
        remoteness = [output.remoteness for output in outputs if output.remoteness is not None]
        return cls(
            stop,
            members=[output.members[0] for output in outputs],
            engines=[engine for output in outputs for engine in output.engines or ()],
            logits=[logits for output in outputs for logits in output.logits],
            side_logits=[logits for output in outputs for logits in output.side_logits],
            remoteness=np.mean(remoteness, axis=0) if remoteness else None,
            rows=np.unique(np.concatenate([output.rows for output in outputs])),
            seconds=seconds,
            findings=[item for output in outputs for item in output.findings],
            details={**outputs[-1].details, "refitted": any(output.details.get("refitted") for output in outputs)},
            chose=list(dict.fromkeys(choice for output in outputs for choice in output.chose)),
            models_compared=1 + sum(output.models_compared - 1 for output in outputs),
        )


def epochs_compared(epochs_run: int) -> int:
    """How many models the best epoch was chosen among. In a long run, neighbouring epochs are nearly one model."""
    return min(epochs_run, _MOST_DIFFERENT_EPOCHS)


def held_out(plan: Plan, output: TrainerOutput | None = None) -> HeldOut:
    """The plan's validation rows, with what the members of `output` gave for them."""
    output = output or TrainerOutput(OVERFLOW)
    return HeldOut(
        plan.rows.take(plan.validation_rows),
        plan.validation_truth,
        KnownOutputs(output.logits, output.remoteness),
        layout=plan.layout_of(plan.datasets[-1]),
        unvalidated=plan.truth.subset(plan.unvalidated_rows),
        used_for=output.chose,
        models_compared=output.models_compared,
        caveats=[item for item in dict.fromkeys(plan.findings) if item.code in _CAVEATS and _concerns(item, plan)],
        is_split_off=len(plan.datasets) == 1,
        drawn=_side_rows(plan, output, "drawn"),
        is_drawn=plan.validation_is_drawn,
        earlier=_side_rows(plan, output, "earlier"),
        misspelt=_side_rows(plan, output, "misspelt") if plan.space.kind == "single_label" else None,
        are_learned=bool(np.isin(plan.validation_rows[:1], output.rows).any()),
    )


def _concerns(finding: Finding, plan: Plan) -> bool:
    return plan.target is None or finding.code == "only_repeats" or finding == finding.about(plan.target.name)


def _side_rows(plan: Plan, output: TrainerOutput, kind: Kind) -> HeldOut | None:
    """A run that an earlier release began has no logits for them."""
    sides = sorted(plan.side_rows, key=lambda side: side.fold)
    is_wanted = np.repeat([side.kind == kind for side in sides], [len(side.rows) for side in sides]).astype(bool)
    if not is_wanted.any() or not 0 < len(output.side_logits) == len(output.logits):
        return None
    rows = np.concatenate([side.rows for side in sides])
    positions = np.flatnonzero(is_wanted)[np.argsort(rows[is_wanted])]
    texts = [text for side in sides for text in side.texts]
    return HeldOut(
        replace(plan.rows.take(rows[positions]), texts=[texts[position] for position in positions]),
        plan.truth.subset(rows[positions]),
        KnownOutputs([logits[positions] for logits in output.side_logits]),
        layout=plan.layout_of(plan.datasets[-1]),
        is_split_off=len(plan.datasets) == 1,
    )


def trial_blend(plan: Plan, logits: list[np.ndarray]) -> tuple[Blend, Decision]:
    """The blend and the decision that `fit_head` would give members with these validation logits, to compare them."""
    decision = default_decision(plan.space)
    if not (plan.settings.calibrate and plan.has_enough_validation):
        return Blend.even(len(logits), len(plan.space.classes)), decision
    blend = calibrated_blend(plan.space, held_out(plan), logits)
    return blend, decision.with_fitted_thresholds(plan.validation_truth, plan.space.probabilities(blend.logits(logits)))


def trial_blends(plan: Plan, logits: list[np.ndarray]) -> list[tuple[Plan, Blend, Decision]]:
    """For each target: its plan, and its `trial_blend` of its own part of the logits."""
    return [(own, *trial_blend(own, own.own_logits(logits, plan.validation_rows))) for own in plan.by_target]
