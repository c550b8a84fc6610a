"""Evaluates a trained model on labelled texts, and warns of whatever makes its score misleading."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from textclf.datasets.in_memory import Examples
from textclf.datasets.protocol import Dataset
from textclf.evaluation.data_checks import check_overlap, count_overlap, describe_faults, find_faults
from textclf.evaluation.leaks import LEAKS
from textclf.evaluation.metrics import Evaluation, MetricTotals, label_scores
from textclf.evaluation.ranking import with_average_precision
from textclf.findings import Finding
from textclf.runtime.abstention import Abstention, withheld_label_findings
from textclf.runtime.arguments import Label
from textclf.runtime.decision_rule import Targets
from textclf.runtime.hierarchy import with_paths
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.records import LabelScores
from textclf.runtime.scorer import Scorer, Scores
from textclf.runtime.stored_model import StoredModel

_ROWS_TO_JUDGE = 10
# Of data that is too large for memory, a report shows single rows from a sample of this size.
_REPORT_ROWS, _REPORT_MEGABYTES = 20_000, 16
# The report and average precision need every score of their rows, so with thousands of labels they take fewer.
_KEPT_SCORES = 2**23


@dataclass(frozen=True)
class ScoredRows:
    """The rows that a report is drawn from, with their true labels and the model's probabilities."""

    data: Examples
    truth: LabelMatrix
    probabilities: np.ndarray
    in_scope: np.ndarray


def assess(
    scorer: Scorer,
    data: Dataset,
    min_precision: float | None = None,
    *,
    for_report: bool = False,
    observe: Callable[[Scores], None] = lambda scores: None,
) -> tuple[Evaluation, ScoredRows | None]:
    """Score every row, a part at a time, and show each part to `observe`. Rows are kept only `for_report`."""
    model = scorer.model
    abstention, label_count = model.abstention_for(min_precision), len(model.task.classes)
    labels = data.encode_labels(model.task)
    kept_rows, shown = _report_rows(data, label_count) if for_report else (np.arange(0), None)
    ranked_rows = _some_of(len(data), label_count)
    totals = MetricTotals(with_paths(model.task, data.about.layout), labels.names)
    truncated_rows = np.zeros(len(model.members), int)
    kept, in_scope, ranked = [], [], []
    for rows, texts in data.parts():
        for part in scorer.score_in_parts(texts):
            own = rows[part.rows]
            depths = model.depths(part.probabilities, abstention, part.evidence)
            totals.add(
                labels.subset(own), part.probabilities, model.min_scores(abstention, part.evidence), depths=depths
            )
            kept.append(part.probabilities[is_kept := np.isin(own, kept_rows)])
            in_scope.append(model.in_scope(part.evidence)[is_kept])
            ranked.append(part.probabilities[np.isin(own, ranked_rows)])
            truncated_rows += part.truncated_rows
            observe(part)

    result = with_average_precision(totals.evaluation(), labels.subset(ranked_rows), np.concatenate(ranked))
    facts = data.facts()
    if abstention:
        result = _with_abstention(result, abstention, totals.above_threshold(), totals.per_label_answered())
    if model.validation and count_overlap(facts.keys, model.validation_keys) > len(data) / 2:
        used_for = [*model.validation["used_for"], *["the decision rule"] * bool(model.recalibration)]
        result = replace(result, used_for=[*used_for, *(["the threshold"] if abstention else [])])
    # A test set with few rows of a class is no fault of the data.
    findings = [item for item in describe_faults(find_faults(facts), data.place) if item.code != "tiny_classes"]
    findings += check_overlap(facts.keys, model.training_keys, data.about.source, "the training data")
    findings += _missed_targets(model.targets, result)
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
    scored = ScoredRows(shown, labels.subset(kept_rows), np.concatenate(kept), np.concatenate(in_scope))
    return result.with_warnings(findings), scored


def _report_rows(data: Dataset, label_count: int) -> tuple[np.ndarray, Examples]:
    rows, sample = data.sample(_REPORT_MEGABYTES, _REPORT_ROWS)
    kept = _some_of(len(rows), label_count)
    return rows[kept], sample if len(kept) == len(rows) else sample.take(kept)


def _some_of(row_count: int, label_count: int) -> np.ndarray:
    """All rows, or a sample of those whose scores fit in memory."""
    if row_count * label_count <= _KEPT_SCORES:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, _KEPT_SCORES // label_count, replace=False))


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
            "the validation rows, and holds only for texts like them. Calibrate the model on rows like these."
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


def _missed_targets(targets: Targets, result: Evaluation) -> list[Finding]:
    """Warn where the stored rule misses a target on these rows by more than two standard errors."""
    scores, messages = result.per_label_answered or result.per_label, []
    found = [
        (f"recall of {label!r}", scores[label]["recall"], scores[label]["support"], wanted)
        for label, wanted in targets.label_recall
    ]
    for label, wanted in targets.label_precision:
        precision, right = scores[label]["precision"], (scores[label]["recall"] or 0) * scores[label]["support"]
        found.append((f"precision of {label!r}", precision, round(right / precision) if precision else 1, wanted))
    if targets.min_precision and targets.fallback is not None:
        found.append(("precision", *precision_beside_fallback(result, targets.fallback), targets.min_precision))
    for measure, value, count, wanted in found:
        if value is not None and value < wanted - 2 * math.sqrt(wanted * (1 - wanted) / count):
            messages.append(f"The {measure} is {value:.1%}, and the model's rule aims at {wanted:.1%}.")
    return [Finding("target_missed", f"{message} Calibrate it on rows like these.") for message in messages]


def precision_beside_fallback(result: Evaluation, fallback: Label) -> tuple[float | None, int]:
    """The share of the answers other than the fallback that are right, and their number."""
    cells = [cell for cell in result.confusion if cell["predicted"] != fallback]
    count = sum(cell["count"] for cell in cells)
    return sum(cell["count"] for cell in cells if cell["true"] == cell["predicted"]) / count if count else None, count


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
