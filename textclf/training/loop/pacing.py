"""Fits a loop's schedule to the time that it has."""

from textclf.support.budget import TimeBudget
from textclf.training.loop.loop import Loop

_MIN_TIMED_STEPS, _MAX_TIMED_STEPS, _TIMED_SECONDS = 4, 60, 1.5
# Scoring a token takes about this share of the time of training on it.
_VALIDATION_COST = 0.45
_MARGIN = 0.92


def keep_within(loop: Loop, budget: TimeBudget, validation_tokens: int, closing_tokens: float) -> None:
    """Shorten the schedule to what there is time for. Should the machine slow down, the clock still ends the run.

    `validation_tokens` are scored after each epoch, and `closing_tokens` once after the last.
    """
    per_token = _seconds_per_token(loop)
    validation = _VALIDATION_COST * per_token * validation_tokens
    per_step = (per_token * float(loop.data.store.lengths(loop.data.rows).sum()) + validation) / loop.steps_per_epoch
    reserve = validation + _VALIDATION_COST * per_token * closing_tokens
    steps = max(1, budget.affords(per_step / _MARGIN, reserve=reserve))
    limits = {"max_steps": steps} if steps < loop.total_steps else {}
    seconds = max(1e-3, budget.remaining - reserve)
    loop.schedule(loop.settings.model_copy(update={**limits, "time_budget": seconds}))


def _seconds_per_token(loop: Loop) -> float:
    """Time a few steps, and undo them."""
    # Of an encoder, most weights are frozen, and need no copy.
    frozen = {id(weight) for weight in loop.network.non_trainable_weights if len(weight.shape) > 1}
    saved = [(variable, variable.numpy()) for variable in loop.variables().values() if id(variable) not in frozen]
    batches = list(loop.batches(0))
    # The first step traces the graph.
    loop.step(batches[0], 1)
    clock, timings = TimeBudget(_TIMED_SECONDS), []
    for number in range(1, _MAX_TIMED_STEPS + 1):
        batch, began = batches[number % len(batches)], clock.elapsed
        loop.step(batch, number + 1)
        timings.append((clock.elapsed - began, int(loop.data.store.lengths(batch).sum())))
        if number >= _MIN_TIMED_STEPS and clock.remaining < 0:
            break
    # The slowest may have traced another graph, as the first batch that runs in parts does.
    timings.remove(max(timings, key=lambda timing: timing[0] / timing[1]))
    seconds, tokens = map(sum, zip(*timings, strict=True))
    for variable, value in saved:
        variable.assign(value)
    return seconds / tokens
