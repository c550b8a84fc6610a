"""Finds the rows whose label a model that has not seen them disagrees with."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textclf import recipe
from textclf.errors import InputError
from textclf.findings import Finding
from textclf.runtime.examples import Examples
from textclf.training.extras import Extras
from textclf.training.ngram_solver import train_ngrams
from textclf.training.plan import plan_run
from textclf.training.result import calibrated


@dataclass(frozen=True)
class LabelError:
    row: int
    # A label, or for multi-label data a list of them.
    suggested: Any
    # The chance that the suggestion is right rather than the given label, if it is one of the two.
    score: float


def find_label_errors(data: Examples) -> tuple[list[LabelError], list[Finding]]:
    """The likeliest first, from `ngram`'s scores in five-fold cross-validation."""
    plan = plan_run(recipe.resolve("ngram", {}), data, always_fold=True)
    if not plan.can_judge:
        raise InputError(f"{data.name} has too few rows to check its labels. It takes 10 rows, and 3 of each label.")
    rows = plan.validation_rows
    trained = train_ngrams(plan, Extras(), None)
    blend, task = calibrated(plan, trained.logits)
    # The log-odds for each change that could be made to a row's labels.
    logits, targets = blend.logits(trained.logits), plan.targets[rows]
    if task.labels_are_independent:
        against = np.where(targets, -logits, logits)
    else:
        against = logits - logits[np.arange(len(rows)), targets][:, None]
    worst, errors = against.max(axis=1), []
    for index in np.argsort(-worst, kind="stable")[: (worst > 0).sum()].tolist():
        if task.labels_are_independent:
            suggested: Any = [task.classes[label] for label in np.flatnonzero(logits[index] > 0)]
        else:
            suggested = task.classes[logits[index].argmax()]
        errors.append(LabelError(int(rows[index]), suggested, float(1 / (1 + np.exp(-worst[index])))))
    unchecked = len(data.texts) - len(rows)
    message = f"{unchecked:,} rows were not checked for label errors, since fewer than 3 texts have their label."
    return errors, [Finding("labels_not_checked", message)] if unchecked else []
