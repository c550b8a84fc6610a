"""Trains one candidate."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from textclf.readers import Text
from textclf.runtime.members import raw_logits
from textclf.runtime.stored_model import Member
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.result import TrainerOutput
from textclf.training.trainers.registry import trainer_for


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate that was fitted, in the form in which it would be stored, with its time and its speed."""

    name: str
    output: TrainerOutput
    seconds: float
    texts_per_second: float
    role: str = "member"
    # For a member in int8: its validation logits in float32.
    float_logits: np.ndarray | None = None

    @property
    def member(self) -> Member:
        return self.output.members[0]

    @property
    def logits(self) -> np.ndarray:
        return self.output.logits[0]

    @property
    def has_encoder(self) -> bool:
        return self.member.settings.takes_encoder


def train_candidate(plan: Plan, context: RunContext) -> TrainerOutput:
    with _only_new_warnings():
        if plan.cross_validates and plan.settings.trainer == "loop":
            return _cross_validated(plan, context)
        return trainer_for(plan)(plan, context)


def member_logits(output: TrainerOutput, texts: list[Text]) -> np.ndarray:
    (member,), (engine,) = output.members, output.engines or []
    return raw_logits(member, engine, texts, member.settings.threads)[0]


def _cross_validated(plan: Plan, context: RunContext) -> TrainerOutput:
    """One network on all rows, which also sets the number of steps, and then one for each fold, to score it."""
    whole, train = replace(plan, folds=[]), trainer_for(plan)
    allowance = context.allowance and context.allowance.portion(1 / (len(plan.folds) + 1))
    final = train(whole, replace(context, allowance=allowance))
    if not (final.members and final.stop.ended_well):
        return TrainerOutput(final.stop)
    whole, parts = whole.with_settings(max_steps=final.members[0].settings.max_steps), []
    for fold in plan.folds:
        others = replace(whole, training_rows=np.setdiff1d(plan.training_rows, fold))
        output = train(others, replace(context, allowance=None))
        if not (output.members and output.stop.ended_well):
            return TrainerOutput(output.stop)
        parts.append(member_logits(output, plan.texts_of(fold)))
    return replace(final, logits=[plan.in_row_order(parts)], details={**final.details, "refitted": True})


@contextmanager
def _only_new_warnings() -> Iterator[None]:
    """Hide a candidate's progress notes, which would bury the search's, and warnings that each fold repeats."""
    logger, seen = logging.getLogger("textclf"), set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.levelno >= logging.WARNING and record.getMessage() not in seen
        seen.add(record.getMessage())
        return new

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
