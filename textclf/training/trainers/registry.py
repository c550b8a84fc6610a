"""Finds the trainer that a recipe's `trainer` setting names."""

from collections.abc import Callable
from importlib import import_module

from textclf.support.tensorflow_start import import_tensorflow
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.trainers.output import TrainerOutput

Trainer = Callable[[Plan, RunContext], TrainerOutput]

# Each trainer's module in this package, and its function.
_TRAINERS = {"loop": ("refit", "train_and_refit"), "svm": ("ngram", "train_ngrams"), "head": ("frozen", "train_head")}


def trainer_for(plan: Plan) -> Trainer:
    """Each is imported only when it is chosen, so that a trainer without a network does not wait for TensorFlow."""
    if plan.settings.trainer == "loop":
        import_tensorflow()
    module, function = _TRAINERS[plan.settings.trainer]
    return getattr(import_module(f"{__package__}.{module}"), function)
