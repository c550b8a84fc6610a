"""Trains one candidate, and measures it."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from textclf.evaluation.metrics import score
from textclf.training.extras import Extras
from textclf.training.plan import Plan
from textclf.training.result import Trained, calibrated
from textclf.training.trainers import trainer_for

_TIMED_TEXTS, _TIMED_CHARACTERS = 256, 6000


@dataclass(frozen=True)
class Trial:
    name: str
    trained: Trained
    seconds: float
    texts_per_second: float

    @property
    def megabytes(self) -> float:
        return sum(array.nbytes for array in self.trained.members[0].weights.values()) / 1e6


def train_candidate(plan: Plan, extras: Extras) -> Trained:
    with _only_new_warnings():
        if plan.cross_validates and plan.settings.trainer == "loop":
            return _cross_validated(plan, extras)
        return trainer_for(plan)(plan, extras, None)


def texts_per_second(plan: Plan, trained: Trained) -> float:
    texts = plan.texts[:: -(-len(plan.texts) // _TIMED_TEXTS)]
    texts = texts[: 2 + np.searchsorted(np.cumsum([len(str(text)) for text in texts]), _TIMED_CHARACTERS)]
    _logits(trained, texts[:1])
    started = time.perf_counter()
    _logits(trained, texts)
    return len(texts) / (time.perf_counter() - started)


def scores(plan: Plan, logits: list[np.ndarray]) -> dict[str, float | None]:
    """How the calibrated blend of these members does on the validation rows."""
    if not logits:
        return dict.fromkeys(("accuracy", "macro_f1", "log_loss"))
    blend, task = calibrated(plan, logits)
    result = score(task, plan.truth.subset(plan.validation_rows), task.probabilities(blend.logits(logits)))
    return {"accuracy": result.accuracy, "macro_f1": result.macro_f1, "log_loss": result.log_loss}


def _cross_validated(plan: Plan, extras: Extras) -> Trained:
    """One network on all rows, which also sets the number of steps, and then one for each fold, to score it."""
    whole, train = replace(plan, folds=[]), trainer_for(plan)
    share = extras.deadline and time.monotonic() + (extras.deadline - time.monotonic()) / (len(plan.folds) + 1)
    final = train(whole, replace(extras, deadline=share), None)
    if not (final.members and final.stop.ended_well):
        return Trained(final.stop)
    whole, parts = whole.with_settings(max_steps=final.members[0].settings.max_steps), []
    for fold in plan.folds:
        others = replace(whole, training_rows=np.setdiff1d(plan.training_rows, fold))
        trained = train(others, replace(extras, deadline=None), None)
        if not (trained.members and trained.stop.ended_well):
            return Trained(trained.stop)
        parts.append(_logits(trained, [plan.texts[row] for row in fold]))
    return replace(final, logits=[plan.in_row_order(parts)], details={**final.details, "refitted": True})


def _logits(trained: Trained, texts: list[Any]) -> np.ndarray:
    (member,), (engine,) = trained.members, trained.engines or []
    return engine.logits(member.tokenizer.encode(texts), np.arange(len(texts)))


@contextmanager
def _only_new_warnings() -> Iterator[None]:
    """A candidate's own progress notes would bury the search's, and each fold would repeat its warnings."""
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
