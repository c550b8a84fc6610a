"""Finds the rows whose label a model that has not seen them disagrees with."""

import logging

import numpy as np

from textclf import recipe
from textclf.datasets.in_memory import Examples
from textclf.errors import InputError
from textclf.evaluation.data_summary import LabelError
from textclf.evaluation.label_noise import error_probabilities
from textclf.findings import Finding
from textclf.training.context import RunContext
from textclf.training.planning.planner import plan_run
from textclf.training.result import calibrate
from textclf.training.trainers.ngram import train_ngrams


def find_label_errors(data: Examples) -> tuple[list[LabelError], list[Finding]]:
    """The likeliest errors first, judged by `ngram`'s scores in five-fold cross-validation."""
    if data.about.labels is None:
        raise InputError(f"{data.name} has no labels to check. Name their column with --label-column.")
    logging.getLogger("textclf").info("Scoring each row by a model that has not seen it.")
    plan = plan_run(recipe.resolve("ngram", {}), data, cross_validate=True)
    if not plan.has_enough_validation:
        raise InputError(f"{data.name} has too few rows to check its labels. It takes 10 rows, and 3 of each label.")
    rows = plan.validation_rows
    output = train_ngrams(plan, RunContext())
    blend, task = calibrate(plan, output.logits)
    logits = blend.logits(output.logits)
    scores = error_probabilities(task, plan.truth.subset(rows), logits)
    disputed = np.flatnonzero(task.margins(plan.targets[rows], logits) > 0)
    suspects = disputed[np.argsort(-scores[disputed], kind="stable")]
    # Thresholds that favour F1 would also suggest labels that are less likely than not.
    suggestions = plan.task.predictions(task.probabilities(logits[suspects]))
    errors = [
        LabelError(
            line=data.about.line(row),
            label=data.about.labels[row],
            suggested=suggested,
            score=float(score),
            text=data.texts[row],
            place=data.place(row),
        )
        for row, score, suggested in zip(rows[suspects].tolist(), scores[suspects], suggestions, strict=True)
    ]
    unchecked = len(data.texts) - len(rows)
    message = f"{unchecked:,} rows were not checked for label errors, since fewer than 3 texts have their label."
    return errors, [Finding("labels_not_checked", message)] if unchecked else []
