"""Builds the `RunContext` of a run that can be interrupted and resumed."""

import itertools

from textclf.training.context import RunContext, UserObjects
from textclf.training.loop.checkpoint import Checkpoints


def resumable(folder, *, resumed=False, interrupt_after=None, callbacks=(), run_id="run", fingerprint=None):
    """`interrupt_after` counts how often the run has asked whether it is interrupted: about once a step."""
    asked = itertools.count()
    return RunContext(
        user=UserObjects(callbacks=callbacks),
        interrupted=lambda: interrupt_after is not None and next(asked) > interrupt_after,
        checkpoints=Checkpoints(folder, run_id=run_id, fingerprint=fingerprint or {}, seconds=999, resumed=resumed),
    )
