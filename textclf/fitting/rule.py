"""Chooses the thresholds with which a model's answers meet their targets on some labelled rows."""

import math

import numpy as np

from textclf.data.arguments import Label
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import InputError
from textclf.model.abstention import PrecisionCurve
from textclf.model.goals import RuleGoals
from textclf.model.labels.decision import Decision

# No score reaches it.
_NEVER = 2.0


def fit_rule(
    decision: Decision, goals: RuleGoals, truth: LabelMatrix, probabilities: np.ndarray, *, strict: bool
) -> Decision:
    """Unless `strict`, a goal out of reach gets the nearest rule. An abstention is not among what is fitted here."""
    classes, fallback = decision.space.classes, decision.fallback_column
    decision = decision.with_fitted_thresholds(truth, probabilities)
    given_from: list[float | None] = [None] * len(classes)
    usual = decision.answers(probabilities).chosen.dense(len(classes), bool)
    for label, recall in goals.label_recall:
        number = classes.index(label)
        rows = truth.rows[truth.labels == number]
        # A row that gets the label in any case needs no threshold.
        scores = np.where(usual[rows, number], np.inf, probabilities[rows, number])
        given_from[number] = _recall_threshold(label, scores, recall, strict)
    floors = np.zeros(len(classes))

    def curve() -> PrecisionCurve:
        return decision.with_rule(given_from, floors.tolist()).answers(probabilities).precision_curve(truth)

    without_floors = curve()
    for label, precision in goals.label_precision:
        answers = without_floors.only(classes.index(label))
        floors[classes.index(label)] = _precision_threshold(f" for {label!r}", answers, precision, strict)
    if goals.min_precision and fallback is not None:
        answers, others = curve().only(fallback, invert=True), np.arange(len(classes)) != fallback
        floors[others] = np.maximum(floors[others], _precision_threshold("", answers, goals.min_precision, strict))
    return decision.with_rule(given_from, floors.tolist()) if goals else decision


def _recall_threshold(label: Label, scores: np.ndarray, recall: float, strict: bool) -> float | None:
    """The score that a new row of the label passes with a chance nearest to `recall`, as in conformal prediction.

    It is that of one of the rows, since a lower one up to the next would add only wrong answers there.
    """
    if strict and len(scores) < (needed := math.ceil(round(recall / (1 - recall), 6))):
        raise InputError(
            f"A recall of {recall:g} for {label!r} needs at least {needed:,} rows with that label, and there are "
            f"{len(scores):,}. Ask for less, or label more rows."
        )
    rank = int(np.clip(round((len(scores) + 1) * (1 - recall)), 1, len(scores)))
    threshold = np.sort(scores)[rank - 1] if len(scores) else np.inf
    # Scores differ in their last digits from one batch to another.
    return float(threshold) * (1 - 1e-6) if np.isfinite(threshold) else None


def _precision_threshold(scope: str, answers: PrecisionCurve, precision: float, strict: bool) -> float:
    best = float(answers.supported_precision().max(initial=0))
    if strict and best < precision:
        raise InputError(
            f"The rows cannot support a precision of {precision:g}{scope}: the most that its {len(answers.scores):,} "
            f"answers support is {math.floor(best * 1000) / 1000:g}. Ask for less, or label more rows."
        )
    return answers.abstention(min(best, precision)).threshold if best > 0 else _NEVER
