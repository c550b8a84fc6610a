"""Trains a plan with the trainer that its recipe names."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

from textclf.findings import reported
from textclf.training.checkpoint import Checkpoints
from textclf.training.extras import Extras
from textclf.training.plan import Plan
from textclf.training.result import Outcome, Trained, finish

# Named, not imported, so that a trainer without a network does not wait for TensorFlow.
_TRAINERS = {
    "loop": ("run", "train_network"),
    "svm": ("ngram_solver", "train_ngrams"),
    "head": ("head_solver", "train_head"),
    "search": ("auto.search", "search"),
}


def train(plan: Plan, extras: Extras, checkpoints: Checkpoints | None = None) -> Outcome:
    findings = list(plan.findings)
    own = [name for name in ("loss", "optimizer", "callbacks") if getattr(extras, name)]
    if own and plan.settings.trainer != "loop":
        message = f"Your {' and '.join(own)} had no effect: only a single network trained step by step uses them."
        findings.append(reported("unused_setting", message))
        extras = replace(extras, loss=None, optimizer=None, callbacks=())
    trained = trainer_for(plan)(plan, extras, checkpoints)
    return finish(plan, replace(trained, findings=[*findings, *trained.findings]), extras)


def trainer_for(plan: Plan) -> Callable[[Plan, Extras, Checkpoints | None], Trained]:
    module, name = _TRAINERS[plan.settings.trainer]
    return getattr(import_module(f"textclf.training.{module}"), name)
