"""Chooses the thresholds with which a model's answers meet their targets on some labelled rows."""

import math
from dataclasses import replace

import numpy as np

from textclf.errors import InputError
from textclf.readers import label_key
from textclf.recipe import suggestion
from textclf.runtime.abstention import PrecisionCurve
from textclf.runtime.arguments import Label, like
from textclf.runtime.decision_rule import DecisionRule, Targets
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.ordered import Ordered
from textclf.runtime.tasks import Task

# No score reaches it.
_NEVER = 2.0
# A multi-label threshold is also used as log-odds.
_MARGIN = 1e-9


def answering_task(trained: Task, targets: Targets) -> tuple[Task, Targets]:
    """The task with the fallback among its classes, and the targets with their labels as it names them."""
    wanted = [value for _, value in (*targets.label_precision, *targets.label_recall)]
    for value in wanted if targets.min_precision is None else [targets.min_precision, *wanted]:
        if not isinstance(value, int | float | np.floating) or not 0 < value < 1:
            raise InputError(f"A precision or a recall must be above 0 and below 1, such as 0.95 (got {value!r}).")
    task = trained if targets.fallback is None else _with_fallback(trained, targets.fallback)
    by_key = {label_key(label): label for label in task.classes}

    def named(pairs: list[tuple[Label, float]]) -> list[tuple[Label, float]]:
        keys = [label_key(label) for label, _ in pairs]
        for (label, _), key in zip(pairs, keys, strict=True):
            if key not in by_key:
                nearest = suggestion(str(label), map(str, task.classes))[:300]
                raise InputError(f"There is a target for {label!r}, which is not a label of the model. {nearest}")
            if keys.count(key) > 1:
                raise InputError(f"The label {label!r} has the same kind of target twice. Keep one.")
        return [(by_key[key], float(value)) for key, (_, value) in zip(keys, pairs, strict=True)]

    fallback = None if targets.fallback is None else task.classes[task.rule.fallback]  # type: ignore[union-attr,index]
    overall = None if targets.min_precision is None else float(targets.min_precision)
    targets = Targets(overall, named(targets.label_precision), named(targets.label_recall), fallback)
    if not task.multi_label and len(targets.label_precision) == len(task.classes):
        raise InputError(
            "Every label has a least precision, so a text that reaches none would have no answer. Add a fallback "
            "label without a target, such as --fallback unsure."
        )
    return task, targets


def _with_fallback(task: Task, fallback: Label) -> Task:
    if task.multi_label:
        raise InputError("A multi-label model already gives no label to a text that has none. Leave the fallback out.")
    fallback = fallback.item() if isinstance(fallback, np.generic) else fallback
    if not isinstance(fallback, str | int | float) or not str(fallback).strip():
        raise InputError(f"The fallback must be a label, such as 'other' (got {fallback!r}).")
    keys, classes = [label_key(label) for label in task.classes], task.classes
    if label_key(fallback) in keys:
        column = keys.index(label_key(fallback))
    elif task.indicator:
        raise InputError("The labels are the columns of a 0/1 array, so the fallback must be one of them.")
    elif isinstance(task, Ordered):
        raise InputError(f"The labels are ordered, and {fallback!r} has no place among them. Use a least precision.")
    else:
        added = like(classes[0], fallback, task.dtype)
        column = sum(label < added for label in classes)  # type: ignore[operator]
        classes = [*classes[:column], added, *classes[column:]]
    return replace(task, classes=classes, rule=DecisionRule([None] * len(classes), [0.0] * len(classes), column))


def with_rule(
    task: Task, targets: Targets, truth: LabelMatrix, probabilities: np.ndarray, *, strict: bool = True
) -> Task:
    """`task` and `targets` come from `answering_task`. Unless `strict`, a target out of reach gets the nearest rule."""
    count, numbers = len(task.classes), {label: number for number, label in enumerate(task.classes)}
    given_from: list[float | None] = [None] * count
    for label, recall in targets.label_recall:
        scores = probabilities[truth.rows[truth.labels == numbers[label]], numbers[label]]
        given_from[numbers[label]] = _recall_threshold(label, scores, recall, strict)
    task = task.with_thresholds(truth, probabilities)
    floors, everywhere = np.zeros(count), np.ones(len(probabilities), bool)
    curve = PrecisionCurve.of(_ruled(task, given_from, floors), truth, probabilities, everywhere)
    for label, precision in targets.label_precision:
        answers = curve.only(numbers[label])
        floors[numbers[label]] = _precision_threshold(f" for {label!r}", answers, precision, strict)
    if targets.min_precision and task.rule and task.rule.fallback is not None:
        curve = PrecisionCurve.of(_ruled(task, given_from, floors), truth, probabilities, everywhere)
        answers, others = curve.only(task.rule.fallback, invert=True), np.arange(count) != task.rule.fallback
        floors[others] = np.maximum(floors[others], _precision_threshold("", answers, targets.min_precision, strict))
    return _ruled(task, given_from, floors) if targets else task


def _ruled(task: Task, given_from: list[float | None], floors: np.ndarray) -> Task:
    if not task.multi_label:
        return replace(task, rule=DecisionRule(given_from, floors.tolist(), task.rule.fallback if task.rule else None))
    thresholds = np.maximum(np.fmin(task.thresholds or 0.5, np.array(given_from, float)), floors)
    return replace(task, thresholds=np.clip(thresholds, _MARGIN, 1 - _MARGIN).tolist())


def _recall_threshold(label: Label, scores: np.ndarray, recall: float, strict: bool) -> float | None:
    """The score that a new row of the label passes with a chance of `recall`, as in conformal prediction."""
    if strict and len(scores) < (needed := math.ceil(round(recall / (1 - recall), 6))):
        raise InputError(
            f"A recall of {recall:g} for {label!r} needs at least {needed:,} rows with that label, and there are "
            f"{len(scores):,}. Ask for less, or label more rows."
        )
    # Scores differ in their last digits from one batch to another.
    return float(np.quantile(scores, 1 - recall, method="weibull")) * (1 - 1e-6) if len(scores) else None


def _precision_threshold(scope: str, answers: PrecisionCurve, precision: float, strict: bool) -> float:
    best = float(answers.supported_precision().max(initial=0))
    if strict and best < precision:
        raise InputError(
            f"The rows cannot support a precision of {precision:g}{scope}: the most that its {len(answers.scores):,} "
            f"answers support is {math.floor(best * 1000) / 1000:g}. Ask for less, or label more rows."
        )
    return answers.abstention(min(best, precision)).threshold if best > 0 else _NEVER
