"""Fits a run's schedule to the time that it has."""

import time

from textclf.training.loop import Loop

_MIN_STEPS, _MAX_STEPS, _SECONDS = 3, 60, 1.5
# Scoring a token takes about this share of the time of training on it.
_VALIDATION_COST = 0.45
_MARGIN = 0.92


def affordable_steps(loop: Loop, validation_tokens: int, deadline: float) -> tuple[int, float]:
    """The steps that fit before the deadline, and the seconds of one validation. A few are timed, then undone."""
    saved = [(item, item.numpy()) for item in loop.variables().values()]
    batches, lengths = list(loop.batches(0)), loop.step.data.store.lengths
    # The first step traces the graph.
    loop.step(batches[0], 1)
    started, tokens = time.monotonic(), 0
    for number in range(1, _MAX_STEPS + 1):
        batch = batches[number % len(batches)]
        loop.step(batch, number + 1)
        tokens += int(lengths(batch).sum())
        if number >= _MIN_STEPS and time.monotonic() - started > _SECONDS:
            break
    per_token = (time.monotonic() - started) / tokens
    for variable, value in saved:
        variable.assign(value)
    validation = _VALIDATION_COST * per_token * validation_tokens
    per_step = (per_token * float(lengths(loop.rows).sum()) + validation) / len(batches)
    return max(1, int(_MARGIN * (deadline - time.monotonic() - validation) / per_step)), validation
