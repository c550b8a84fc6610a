"""Evaluates a trained model on labelled texts, and warns of whatever makes its score misleading."""

import math
from dataclasses import dataclass, replace

import numpy as np

from textclf.datasets.in_memory import Examples
from textclf.datasets.protocol import Dataset
from textclf.evaluation.data_checks import check_overlap, count_overlap, describe_faults, find_faults
from textclf.evaluation.leaks import LEAKS
from textclf.evaluation.metrics import Evaluation, MetricTotals, label_scores
from textclf.findings import Finding
from textclf.runtime.abstention import Abstention, withheld_label_findings
from textclf.runtime.arguments import Label
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.records import LabelScores
from textclf.runtime.scorer import Scorer
from textclf.runtime.stored_model import StoredModel

_ROWS_TO_JUDGE = 10
# Of data that is too large for memory, a report shows single rows from a sample of this size.
_REPORT_ROWS, _REPORT_MEGABYTES = 20_000, 16
# It keeps every score of those rows, so with thousands of labels it shows fewer.
_REPORT_SCORES = 2**23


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
    shown_rows, shown = _report_rows(data, len(model.task.classes)) if for_report else (np.arange(0), None)
    totals, kept, truncated_rows = MetricTotals(model.task, labels.names), [], np.zeros(len(model.members), int)
    for rows, texts in data.parts():
        for part in scorer.score_in_parts(texts):
            totals.add(labels.subset(rows[part.rows]), part.probabilities, model.min_scores(abstention, part.texts))
            kept.append(part.probabilities[np.isin(rows[part.rows], shown_rows)])
            truncated_rows += part.truncated_rows

    result, facts = totals.evaluation(), data.facts()
    if abstention:
        result = _with_abstention(result, abstention, totals.above_threshold(), totals.per_label_answered())
    if model.validation and count_overlap(facts.keys, model.validation_keys) > len(data) / 2:
        result = replace(result, used_for=[*model.validation["used_for"], *(["the threshold"] if abstention else [])])
    # A test set with few rows of a class is no fault of the data.
    findings = [item for item in describe_faults(find_faults(facts), data.place) if item.code != "tiny_classes"]
    findings += check_overlap(facts.keys, model.training_keys, data.about.source, "the training data")
    findings += [*model.findings(), *scorer.truncation_findings(truncated_rows, len(data)), *baseline_findings(result)]
    if model.validation:
        findings += [Finding(**item) for item in model.validation["warnings"] if item["code"] in LEAKS]
    if shown is None:
        return result.with_warnings(findings), None
    if len(shown) < len(data):
        message = (
            f"The scores are those of all {len(data):,} rows. The report's interval, matrix, plots and examples come "
            f"from a random {len(shown):,} of them."
        )
        findings.append(Finding("report_sampled", message))
    return result.with_warnings(findings), ScoredRows(shown, labels.subset(shown_rows), np.concatenate(kept))


def _report_rows(data: Dataset, label_count: int) -> tuple[np.ndarray, Examples]:
    rows, sample = data.sample(_REPORT_MEGABYTES, _REPORT_ROWS)
    if len(rows) * label_count <= _REPORT_SCORES:
        return rows, sample
    kept = np.sort(np.random.default_rng(0).choice(len(rows), _REPORT_SCORES // label_count, replace=False))
    return rows[kept], sample.take(kept)


def stored_evaluation(model: StoredModel, min_precision: float | None = None) -> Evaluation | None:
    """The validation report that was saved with the model, if it had validation rows."""
    if model.validation is None:
        return None
    result = Evaluation.from_dict(model.validation, model.task.classes)
    result = result.with_warnings([*model.findings(), *baseline_findings(result)])
    if min_precision is None or model.precision_curve is None:
        return result
    abstention = model.abstention(min_precision)
    curve, names = model.precision_curve, list(result.per_label)
    figures, counts = curve.at(abstention.threshold), curve.label_counts(abstention.threshold, len(names))
    support = np.array([scores["support"] for scores in result.per_label.values()])
    result = replace(result, used_for=[*result.used_for, "the threshold"])
    return _with_abstention(result, abstention, figures, label_scores(names, *counts, support) if counts else None)


def _with_abstention(
    result: Evaluation,
    abstention: Abstention,
    figures: dict[str, float | None],
    per_label: dict[Label, LabelScores] | None,
) -> Evaluation:
    """The result with what abstaining gave, and a warning if it missed its target or wiped out a label."""
    findings, precision = [], figures["precision"]
    if precision is None or precision < abstention.min_precision:
        found = "no row is answered" if precision is None else f"{precision:.1%} of the answers are right"
        message = (
            f"The target of {abstention.min_precision:.1%} precision is missed: {found}. The threshold was chosen on "
            "the validation rows, and holds only for texts like them. Train with --validation rows like these."
        )
        findings.append(Finding("precision_missed", message))
    if per_label:
        before, after = (
            np.array([round((scores["recall"] or 0) * scores["support"]) for scores in table.values()])
            for table in (result.per_label, per_label)
        )
        findings += withheld_label_findings(list(per_label), before, after, "these rows")
    result = replace(result, abstention={**abstention.to_dict(), **figures}, per_label_answered=per_label)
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
