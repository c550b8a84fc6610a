"""Trains one candidate, and measures it."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from textclf.readers import Text
from textclf.runtime.records import LeaderboardEntry
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.result import TrainerOutput, calibrate, validation_report
from textclf.training.trainers.registry import trainer_for

_TIMED_TEXTS, _TIMED_CHARACTERS = 256, 6000


@dataclass(frozen=True)
class Trial:
    """A candidate that was fitted, with its time and its speed in prediction."""

    name: str
    output: TrainerOutput
    seconds: float
    texts_per_second: float

    @property
    def has_encoder(self) -> bool:
        return self.output.members[0].settings.takes_encoder

    @property
    def megabytes(self) -> float:
        return sum(array.nbytes for array in self.output.members[0].weights.values()) / 1e6


def train_candidate(plan: Plan, context: RunContext) -> TrainerOutput:
    with _only_new_warnings():
        if plan.cross_validates and plan.settings.trainer == "loop":
            return _cross_validated(plan, context)
        return trainer_for(plan)(plan, context)


def texts_per_second(plan: Plan, output: TrainerOutput) -> float:
    texts = plan.texts[:: math.ceil(len(plan.texts) / _TIMED_TEXTS)]
    texts = texts[: 2 + np.searchsorted(np.cumsum([len(str(text)) for text in texts]), _TIMED_CHARACTERS)]
    _logits(output, texts[:1])
    started = time.perf_counter()
    _logits(output, texts)
    return len(texts) / (time.perf_counter() - started)


def validation_scores(plan: Plan, logits: list[np.ndarray]) -> LeaderboardEntry:
    """How the calibrated blend of these members does on the validation rows."""
    if not logits:
        return {"accuracy": None, "macro_f1": None, "log_loss": None}
    blend, task = calibrate(plan, logits)
    result = validation_report(plan, task, task.probabilities(blend.logits(logits)))
    return {"accuracy": result.accuracy, "macro_f1": result.macro_f1, "log_loss": result.log_loss}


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
        parts.append(_logits(output, plan.texts_of(fold)))
    return replace(final, logits=[plan.in_row_order(parts)], details={**final.details, "refitted": True})


def _logits(output: TrainerOutput, texts: list[Text]) -> np.ndarray:
    (member,), (engine,) = output.members, output.engines or []
    return engine.logits(member.tokenizer.encode(texts), np.arange(len(texts)))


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
