"""Finds the trainer that a recipe's `trainer` setting names."""

from collections.abc import Callable

from textclf.tensorflow_start import import_tensorflow
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.result import TrainerOutput

Trainer = Callable[[Plan, RunContext], TrainerOutput]


def trainer_for(plan: Plan) -> Trainer:
    """Each is imported only when it is chosen, so that a trainer without a network does not wait for TensorFlow."""
    if plan.parent and not plan.initialization.earlier:
        from textclf.training.trainers.warm_start import train_from_parent

        return train_from_parent
    if plan.settings.trainer == "loop":
        import_tensorflow()
    match plan.settings.trainer:
        case "loop":
            from textclf.training.trainers.refit import train_and_refit

            return train_and_refit
        case "svm":
            from textclf.training.trainers.ngram import train_ngrams

            return train_ngrams
        case "head":
            from textclf.training.trainers.frozen import train_head

            return train_head
        case "search":
            from textclf.training.trainers.auto.search import search

            return search
