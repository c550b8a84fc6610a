"""Evaluates a trained model on labelled texts, with all that makes its score misleading."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from textclf.evaluation.data_checks import (
    RowFacts,
    check_overlap,
    count_overlap,
    describe_faults,
    find_faults,
    row_facts,
)
from textclf.evaluation.metrics import Evaluation, Tally
from textclf.findings import Finding
from textclf.runtime.abstention import Abstention
from textclf.runtime.examples import Examples
from textclf.runtime.predictor import Predictor
from textclf.runtime.tasks import Assignments

_ROWS_TO_JUDGE = 10


@dataclass(frozen=True)
class Scored:
    """What an `Evaluation` was computed from."""

    data: Examples
    truth: Assignments
    probabilities: np.ndarray


def assess(predictor: Predictor, data: Examples, min_precision: float | None = None) -> tuple[Evaluation, Scored]:
    stored = predictor._stored
    rule = None if min_precision is None else stored.abstention(min_precision)
    truth = stored.task.assign(data.labels)
    probabilities, cut_rows = predictor._scores(data.texts)
    tally = Tally(stored.task, truth.names).add(truth, probabilities, stored.floors(rule, data.texts))
    facts = row_facts(data.texts, data.labels.values)
    return evaluation_of(predictor, tally, rule, cut_rows, facts, data.name, data.place), Scored(
        data, truth, probabilities
    )


def evaluation_of(
    predictor: Predictor,
    tally: Tally,
    rule: Abstention | None,
    cut_rows: list[int],
    facts: RowFacts,
    name: str,
    place: Callable[[int], str],
) -> Evaluation:
    stored, result = predictor._stored, tally.evaluation()
    if rule:
        result = replace(result, abstention=rule.to_dict() | tally.above_threshold())
    if stored.validation and count_overlap(facts.keys, stored.validation_keys) > tally.rows / 2:
        result = replace(result, used_for=[*stored.validation["used_for"], *["the threshold"] * bool(rule)])
    # A test set with few rows of a class is no fault of the data.
    findings = [item for item in describe_faults(find_faults(facts), place) if item.code != "tiny_classes"]
    findings += check_overlap(facts.keys, stored.training_keys, name, "the training data")
    findings += [*stored.findings(), *predictor._cut_findings(cut_rows, tally.rows), *baseline_findings(result)]
    return result.with_warnings(findings)


def baseline_findings(result: Evaluation) -> list[Finding]:
    """Warn unless accuracy, or else mean recall, is two standard errors above what a constant answer gets."""
    present = [scores for scores in result.per_label.values() if scores["support"]]
    if result.rows < _ROWS_TO_JUDGE or len(present) < 2:
        return []
    baseline, chance = result.majority_baseline, 1 / len(present)
    if result.accuracy == 1 or result.accuracy > baseline + 2 * math.sqrt(baseline * (1 - baseline) / result.rows):
        return []
    # A model that trades accuracy for the recall of a rare class is doing what it was asked to.
    recall_error = chance * math.sqrt(sum(chance * (1 - chance) / scores["support"] for scores in present))
    if result.accuracy > chance and np.mean([scores["recall"] for scores in present]) > chance + 2 * recall_error:
        return []
    message = (
        f"The model is no better than the majority baseline, beyond chance: its accuracy on {result.rows:,} rows is "
        f"{result.accuracy:.1%}, and always giving the commonest answer gets {baseline:.1%}. Check that the labels "
        "belong to the texts, add rows, or try class_weight=balanced if one class is rare."
    )
    return [Finding("no_better_than_baseline", message)]
