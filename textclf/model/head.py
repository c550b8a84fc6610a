"""`Head`: all that turns the members' logits into the answers to one question."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.model.abstention import Abstention, PrecisionCurve
from textclf.model.baseline import Baseline
from textclf.model.goals import Calibration, RuleGoals
from textclf.model.labels.decision import Answers, Decision
from textclf.model.labels.kinds import default_decision
from textclf.model.labels.label_map import LabelMap
from textclf.model.labels.space import LabelSpace
from textclf.model.records import EvaluationRecord
from textclf.model.stages.activate import Activate
from textclf.model.stages.blend import Blend
from textclf.model.stages.doubt import Doubt
from textclf.model.stages.fallback import Fallback
from textclf.model.stages.novelty import Novelty
from textclf.model.stages.rescale import Rescale
from textclf.model.stages.stage import Batch, Members, Scores, Stage
from textclf.text.novelty import NoveltyDetector

SomeStage = TypeVar("SomeStage", bound=Stage)


@dataclass(frozen=True)
class Head:
    # The first is the blend.
    stages: list[Stage]
    decision: Decision
    goals: RuleGoals = field(default_factory=RuleGoals)
    # None until a `Rescale` and a rule have been fitted.
    calibration: Calibration | None = None
    # The validation report, as `Evaluation.to_dict` gives it, and the answers behind it.
    validation: EvaluationRecord | None = None
    precision_curve: PrecisionCurve | None = None
    baseline: Baseline | None = None
    # The name of the column that it predicts, if the model has several heads.
    target: str | None = None

    @classmethod
    def of(cls, space: LabelSpace, blend: Blend) -> Self:
        """The plainest head: the blend's probabilities, and the usual decision for its kind of label."""
        return cls([blend, Activate(space.activation), Doubt()], default_decision(space))

    @property
    def space(self) -> LabelSpace:
        """What the head answers with, which includes a fallback."""
        return self.decision.space

    @cached_property
    def member_space(self) -> LabelSpace:
        """The classes that the members' logits are for."""
        classes, fallback = self.space.classes, self.decision.fallback_column
        if fallback is None or len(classes) == len(self.blend.bias):
            return self.space
        return replace(self.space, classes=[*classes[:fallback], *classes[fallback + 1 :]])

    @property
    def blend(self) -> Blend:
        assert isinstance(self.stages[0], Blend)
        return self.stages[0]

    @property
    def novelty_detector(self) -> NoveltyDetector | None:
        return stage.words if (stage := self.stage(Novelty)) else None

    def stage(self, kind: type[SomeStage]) -> SomeStage | None:
        return next((stage for stage in self.stages if isinstance(stage, kind)), None)

    def score(self, rows: Rows, members: Members, start: Scores | None = None) -> Scores:
        scores, batch = start or Scores(), Batch(rows, members, self.decision)
        for stage in self.stages:
            scores = stage.apply(scores, batch)
        return scores

    def answers(self, scores: Scores) -> Answers:
        return self.decision.answers(scores.probabilities, scores.signals.get("doubt"))

    def split(self) -> tuple[Self, Self]:
        """The stages that training fits, and those from the rescaling on, which go on from the scores of the first."""
        cut = next(place for place, stage in enumerate(self.stages) if isinstance(stage, Rescale | Activate))
        return replace(self, stages=self.stages[:cut]), replace(self, stages=self.stages[cut:])

    def with_stage(
        self, new: Stage, *, before: type[Stage] | None = None, replacing: type[Stage] | None = None
    ) -> Self:
        """The head with `new` in place of the stage of its kind, or else `replacing`. Or else it goes `before` one."""
        kinds = [type(stage) for stage in self.stages]
        old = next((kind for kind in (type(new), replacing) if kind in kinds), None)
        place = kinds.index(old or before) if old or before else len(kinds)  # type: ignore[arg-type]
        return replace(self, stages=[*self.stages[:place], new, *self.stages[place + bool(old) :]])

    def with_novelty(self, detector: NoveltyDetector | None) -> Self:
        reader = Fallback if self.stage(Fallback) else Doubt
        if detector is None:
            return self.without(Novelty)
        return self.with_stage(replace(self.stage(Novelty) or Novelty(detector), words=detector), before=reader)

    def without(self, *kinds: type[Stage]) -> Self:
        return replace(self, stages=[stage for stage in self.stages if not isinstance(stage, kinds)])

    def for_labels_alone(self) -> Self:
        """The head without the last stages, where they cannot change a label."""
        stages = list(self.stages)
        while stages[-1].keeps_labels and not self.decision.has_rule:
            stages.pop()
        return replace(self, stages=stages)

    def without_validation(self) -> Self:
        return replace(self, validation=None, precision_curve=None, baseline=None)

    def without_calibration(self) -> Self:
        """The head without what `calibrate` added, and without the validation that went with that."""
        if self.calibration is None:
            return self
        stages = self.without(Rescale).with_stage(Doubt(), replacing=Fallback).stages
        return type(self)(stages, default_decision(self.member_space), target=self.target)

    def with_labels(self, member_space: LabelSpace) -> Self:
        """The head for a model that goes on from this one, and whose members have these classes."""
        labels = LabelMap.between(self.member_space.classes, member_space.classes)
        return replace(
            self.without_validation(),
            stages=[stage.with_labels(labels) for stage in self.stages],
            decision=self.decision.with_space(self.goals.checked_for(member_space)[0]),
            calibration=self.calibration and replace(self.calibration, updates=self.calibration.updates + 1),
        )

    def abstention(self, min_precision: float) -> Abstention:
        """The threshold at which the validation rows support this precision."""
        if not isinstance(min_precision, int | float | np.floating) or not 0 < min_precision < 1:
            raise InputError(f"The precision must be above 0 and below 1, such as 0.95 (got {min_precision!r}).")
        if self.precision_curve is None:
            raise InputError(
                "This model has no validation rows, so it cannot promise a precision. Calibrate it on labelled rows "
                "that it has not seen."
            )
        return self.precision_curve.abstention(min_precision)

    def with_abstention(self, abstention: Abstention | None) -> Self:
        return replace(self, decision=replace(self.decision, abstention=abstention))
