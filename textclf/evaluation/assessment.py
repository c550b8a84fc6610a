"""Evaluates a trained model on labelled texts, and warns of whatever makes its score misleading."""

import math
from dataclasses import dataclass, replace

import numpy as np

from textclf.datasets.in_memory import Examples
from textclf.datasets.protocol import Dataset
from textclf.evaluation.data_checks import check_overlap, count_overlap, describe_faults, find_faults
from textclf.evaluation.metrics import Evaluation, MetricTotals
from textclf.findings import Finding
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.scorer import Scorer
from textclf.runtime.stored_model import StoredModel

_ROWS_TO_JUDGE = 10
# Of data that is too large for memory, a report shows single rows from a sample of this size.
_REPORT_ROWS, _REPORT_MEGABYTES = 20_000, 16


@dataclass(frozen=True)
class ScoredRows:
    """The rows that a report is drawn from, with their true labels and the model's probabilities."""

    data: Examples
    truth: LabelMatrix
    probabilities: np.ndarray


def assess(
    scorer: Scorer, data: Dataset, min_precision: float | None = None, *, for_report: bool = False
) -> tuple[Evaluation, ScoredRows | None]:
    """Score every row, a part at a time. Rows are kept only `for_report`."""
    model = scorer.model
    abstention = None if min_precision is None else model.abstention(min_precision)
    labels = data.encode_labels(model.task)
    shown_rows, shown = data.sample(_REPORT_MEGABYTES, _REPORT_ROWS) if for_report else (np.arange(0), None)
    totals, kept, truncated_rows = MetricTotals(model.task, labels.names), [], np.zeros(len(model.members), int)
    for rows, texts in data.parts():
        for part in scorer.score_in_parts(texts):
            totals.add(labels.subset(rows[part.rows]), part.probabilities, model.min_scores(abstention, part.texts))
            kept.append(part.probabilities[np.isin(rows[part.rows], shown_rows)])
            truncated_rows += part.truncated_rows

    result, facts = totals.evaluation(), data.facts()
    if abstention:
        result = replace(result, abstention={**abstention.to_dict(), **totals.above_threshold()})
    if model.validation and count_overlap(facts.keys, model.validation_keys) > len(data) / 2:
        result = replace(result, used_for=[*model.validation["used_for"], *(["the threshold"] if abstention else [])])
    # A test set with few rows of a class is no fault of the data.
    findings = [item for item in describe_faults(find_faults(facts), data.place) if item.code != "tiny_classes"]
    findings += check_overlap(facts.keys, model.training_keys, data.about.source, "the training data")
    findings += [*model.findings(), *scorer.truncation_findings(truncated_rows, len(data)), *baseline_findings(result)]
    if shown is None:
        return result.with_warnings(findings), None
    if len(shown) < len(data):
        message = (
            f"The scores are those of all {len(data):,} rows. The report's interval, matrix, plots and examples come "
            f"from a random {len(shown):,} of them."
        )
        findings.append(Finding("report_sampled", message))
    return result.with_warnings(findings), ScoredRows(shown, labels.subset(shown_rows), np.concatenate(kept))


def stored_evaluation(model: StoredModel, min_precision: float | None = None) -> Evaluation | None:
    """The validation report that was saved with the model, if it had validation rows."""
    if model.validation is None:
        return None
    result = Evaluation.from_dict(model.validation, model.task.classes)
    result = result.with_warnings([*model.findings(), *baseline_findings(result)])
    if min_precision is None or model.precision_curve is None:
        return result
    abstention = model.abstention(min_precision)
    figures = {**abstention.to_dict(), **model.precision_curve.at(abstention.threshold)}
    return replace(result, abstention=figures, used_for=[*result.used_for, "the threshold"])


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
