"""Finds the rows whose label a model that has not seen them disagrees with."""

import logging

import numpy as np

from textclf.data.examples import Examples
from textclf.data.summary import LabelError
from textclf.errors import InputError
from textclf.evaluation.label_noise import error_probabilities
from textclf.findings import Finding
from textclf.model.labels.kinds import default_decision
from textclf.training.context import RunContext
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.trainers.ngram import train_ngrams
from textclf.training.trainers.output import trial_blend


def find_label_errors(data: Examples) -> tuple[list[int], list[LabelError], list[Finding]]:
    """The rows and their errors, the likeliest first, judged by `ngram`'s scores in five-fold cross-validation."""
    if data.about.labels is None:
        raise InputError(f"{data.name} has no labels to check. Name their column with --label-column.")
    logging.getLogger("textclf").info("Scoring each row by a model that has not seen it.")
    plan = plan_run(TrainSpec("ngram", cross_validate=True), data)
    if not plan.has_enough_validation:
        raise InputError(f"{data.name} has too few rows to check its labels. It takes 10 rows, and 3 of each label.")
    rows = plan.validation_rows
    output = train_ngrams(plan, RunContext())
    space, logits = plan.space, trial_blend(plan, output.logits)[0].logits(output.logits)
    scores = error_probabilities(space, plan.truth.subset(rows), logits)
    disputed = np.flatnonzero(space.disagreements(plan.y[rows], logits) > 0)
    suspects = disputed[np.argsort(-scores[disputed], kind="stable")]
    # Thresholds that favour F1 would also suggest labels that are less likely than not.
    suggestions = default_decision(space).answers(space.probabilities(logits[suspects])).predictions()
    errors = [
        LabelError(
            line=data.about.line(row),
            label=data.about.labels[row],
            suggested=suggested,
            score=float(score),
            text=data.rows.texts[row],
            place=data.place(row),
        )
        for row, score, suggested in zip(rows[suspects].tolist(), scores[suspects], suggestions, strict=True)
    ]
    unchecked = len(data) - len(rows)
    message = f"{unchecked:,} rows were not checked for label errors, since fewer than 3 texts have their label."
    return rows[suspects].tolist(), errors, [Finding("labels_not_checked", message)] if unchecked else []
