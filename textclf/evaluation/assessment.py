"""Evaluates a trained model on labelled texts, and warns of whatever makes its score misleading."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from textclf.data.checks import describe_faults, find_faults
from textclf.data.dataset import Dataset, LabelSource
from textclf.data.examples import Examples
from textclf.data.label_matrix import LabelMatrix
from textclf.data.opening import representative
from textclf.data.row_facts import RowFacts
from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.evaluation.goal_checks import check_rule
from textclf.evaluation.leaks import LEAKS
from textclf.evaluation.metrics import Evaluation, MetricTotals, label_scores
from textclf.evaluation.ranking import top_k_hits, with_average_precision
from textclf.evaluation.seen_rows import rows_to_judge, seen_by, trained_on, validated_on
from textclf.findings import Finding
from textclf.model.abstention import Abstention, withheld_label_findings
from textclf.model.goals import RuleGoals
from textclf.model.labels.decision import Answers
from textclf.model.labels.space import LabelSpace
from textclf.model.model import Model
from textclf.model.scorer import Scorer, require_top_k
from textclf.readers.table import listed
from textclf.support.progress import working

_ROWS_TO_JUDGE = 10
# Of data that is too large for memory, a report shows single rows from a sample of this size.
_REPORT_ROWS, _REPORT_MEGABYTES = 20_000, 16
# The report and average precision need every score of their rows, so with thousands of labels they take fewer.
_KEPT_SCORES = 2**23


@dataclass(frozen=True)
class ScoredRows:
    """The rows that a report is drawn from, with their true labels and the model's answers."""

    data: Examples
    truth: LabelMatrix
    answers: Answers


def assess(
    scorer: Scorer,
    data: Dataset,
    min_precision: float | None = None,
    *,
    top_k: int | None = None,
    for_report: bool = False,
) -> tuple[Evaluation, ScoredRows | None]:
    """The scores of all rows, with those of the rows that are new to the model. Rows are kept only `for_report`."""
    if top_k is not None:
        require_top_k(top_k)
    head, (data, left_out) = scorer.model.head, representative(data, "measure")
    abstention = head.decision.abstention if min_precision is None else head.abstention(min_precision)
    facts = data.facts()
    # Of texts that are all out of scope, one may still ask how many are answered.
    if not abstention:
        require_known_labels(data, facts, [head.space])
    is_seen, is_trained = seen_by([scorer.model], facts), trained_on(scorer.model, facts)
    sample = _ReportSample(data, rows_to_judge(is_seen), len(head.space.classes)) if for_report else None
    result = measure(scorer, data, facts, is_seen, abstention, sample.add if sample else None, top_k)
    if head.validation and (validated_on(scorer.model, facts) & ~is_trained).mean() > 0.5:
        used_for = [*head.validation["used_for"], *["the decision rule"] * bool(head.calibration)]
        used_for += ["the threshold"] * bool(abstention)
        result = result.after_choosing(used_for, head.validation.get("models_compared", 1))
    overlap = _overlap_findings(result, int(is_trained.sum()), data.about.source)
    result = replace(result, warnings=[*overlap, *left_out, *result.warnings])
    if sample is None:
        return result, None
    return result.with_warnings(sample.findings()), sample.scored_rows(head.space)


def measure(
    scorer: Scorer,
    data: Dataset,
    facts: RowFacts,
    is_seen: np.ndarray,
    abstention: Abstention | None,
    observe: Callable[[np.ndarray, Rows, Answers], None] | None = None,
    top_k: int | None = None,
) -> Evaluation:
    """Score every row, a part at a time, and show each part's row numbers, rows and answers to `observe`."""
    model, space = scorer.model, scorer.model.head.space.with_layout(data.about.layout)
    labels, is_mixed = data.encode_labels(model.head.space), is_seen.any() and not is_seen.all()
    selections = [np.ones(len(data), bool), ~is_seen] if is_mixed else [np.ones(len(data), bool)]
    tallies = [_Tally(space, labels, is_counted, abstention, top_k) for is_counted in selections]
    truncated_rows = np.zeros(len(model.members), int)
    with working("Evaluating", len(data)) as advance:
        for numbers, rows in data.parts():
            for part in scorer.parts(rows):
                for tally in tallies:
                    tally.add(numbers[part.positions], part.answers)
                truncated_rows += part.truncated_rows
                if observe:
                    observe(numbers[part.positions], part.rows, part.answers)
                advance(len(part.rows))

    result = replace(tallies[0].evaluation(), seen_rows=int(is_seen.sum()))
    judged = tallies[-1].evaluation() if is_mixed else result
    # Rows that the model has seen would hide a missed target.
    findings = _abstention_findings(judged, tallies[-1].totals.unwithheld.hits)
    findings += [*missed_goals(model.head.goals, judged), *baseline_findings(judged)]
    if is_mixed:
        result = replace(result, unseen=judged.with_warnings(findings))
    # A test set with few rows of a class is no fault of the data.
    findings += [item for item in describe_faults(find_faults(facts), data.place) if item.code != "tiny_classes"]
    findings += [*model.findings(), *scorer.truncation_findings(truncated_rows, len(data))]
    if validation := model.head.validation:
        findings += [Finding(**item) for item in validation["warnings"] if item["code"] in LEAKS]
    return result.with_warnings(findings)


def require_known_labels(data: Dataset, facts: RowFacts, spaces: list[LabelSpace]) -> None:
    """Refuse data whose labels are in none of the spaces, since a score of 0 would not be the model's fault."""
    for space in spaces:
        unknown = data.encode_labels(space).names[len(space.classes) :]
        if not unknown or len(unknown) < len(facts.label_counts):
            return
    raise InputError(
        f"The labels of {data.about.source} are {listed(unknown)}, and the model knows none of them: it has "
        f"{listed(space.classes)}. Give the labels that the model was trained to predict, under the same names."
    )


class _Tally:
    """Adds up the scores of the rows that are flagged in `is_counted`."""

    def __init__(
        self,
        space: LabelSpace,
        labels: LabelSource,
        is_counted: np.ndarray,
        abstention: Abstention | None,
        top_k: int | None,
    ) -> None:
        self._labels, self._is_counted, self._abstention = labels, is_counted, abstention
        self.totals = MetricTotals(space, labels.names, abstention)
        self._ranked_rows = _some_of(is_counted, _KEPT_SCORES // len(space.classes))
        self._ranked_scores: list[np.ndarray] = []
        self._top_k, self._top_k_hits, self._true_labels = top_k, 0, 0

    def add(self, numbers: np.ndarray, answers: Answers) -> None:
        self._ranked_scores.append(answers.probabilities[np.isin(numbers, self._ranked_rows)])
        counted = np.flatnonzero(self._is_counted[numbers])
        if len(counted) < len(numbers):
            if not len(counted):
                return
            numbers, answers = numbers[counted], answers.take(counted)
        truth = self._labels.subset(numbers)
        self.totals.add(truth, answers, answers.with_abstention(self._abstention))
        if self._top_k:
            self._top_k_hits += top_k_hits(truth, answers.probabilities, self._top_k)
            self._true_labels += len(truth.labels)

    def evaluation(self) -> Evaluation:
        truth = self._labels.subset(self._ranked_rows)
        result = with_average_precision(self.totals.evaluation(), truth, np.concatenate(self._ranked_scores))
        if not (self._top_k and self._true_labels):
            return result
        return replace(result, top_k=int(self._top_k), top_k_accuracy=self._top_k_hits / self._true_labels)


class _ReportSample:
    """Keeps the rows that are flagged in `is_judged` with their answers, or a sample if they are too many."""

    def __init__(self, data: Dataset, is_judged: np.ndarray, label_count: int) -> None:
        rows_in_memory = len(data.sample(_REPORT_MEGABYTES, _REPORT_ROWS)[0])
        self._data, self._judged_count = data, int(is_judged.sum())
        self._numbers = _some_of(is_judged, min(rows_in_memory, _KEPT_SCORES // label_count))
        self._rows: list[Rows] = []
        self._answers: list[Answers] = []

    def add(self, numbers: np.ndarray, rows: Rows, answers: Answers) -> None:
        kept = np.flatnonzero(np.isin(numbers, self._numbers))
        self._rows.append(rows.take(kept))
        self._answers.append(answers.take(kept))

    def scored_rows(self, space: LabelSpace) -> ScoredRows:
        data, numbers = self._data, self._numbers
        examples = Examples.unlabelled(Rows.concat(self._rows), data.about.source)
        examples = replace(examples, place=lambda row: data.place(int(numbers[row])))
        return ScoredRows(examples, data.encode_labels(space).subset(numbers), Answers.concat(self._answers))

    def findings(self) -> list[Finding]:
        if len(self._numbers) == self._judged_count:
            return []
        message = (
            f"The scores are those of {self._judged_count:,} rows. The report's matrix, plots and examples "
            f"come from a random {len(self._numbers):,} of them."
        )
        return [Finding("report_sampled", message)]


def _some_of(is_wanted: np.ndarray, most: int) -> np.ndarray:
    """The numbers of the flagged rows, or of a sample of them."""
    rows = np.flatnonzero(is_wanted)
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _overlap_findings(result: Evaluation, trained_rows: int, source: str) -> list[Finding]:
    if not trained_rows:
        return []
    message = f"{trained_rows:,} of the {result.rows:,} rows of {source} are also in the training data. "
    if result.unseen:
        message += f"The score to go by is that of the {result.unseen.rows:,} unseen rows."
    else:
        message += "No row is new to the model, so every score is too high. Evaluate on other rows."
    return [Finding("overlap", message)]


def stored_evaluation(model: Model, min_precision: float | None = None) -> Evaluation | None:
    """The validation report that was saved with the model, if it had validation rows."""
    head, curve = model.head, model.head.precision_curve
    if head.validation is None:
        return None
    result = Evaluation.from_dict(head.validation, head.space.classes)
    result = result.with_warnings([*model.findings(), *baseline_findings(result)])
    if min_precision is None or curve is None:
        return result
    abstention, names = head.abstention(min_precision), list(result.per_label)
    before, after = (curve.label_counts(threshold, len(names)) for threshold in (0, abstention.threshold))
    support = np.array([scores["support"] for scores in result.per_label.values()])
    figures = {**abstention.to_dict(), "accuracy_if_all_answered": result.accuracy_if_all_answered}
    result = replace(
        result,
        used_for=[*result.used_for, "the threshold"],
        abstention=figures | curve.at(abstention.threshold),
        per_label_answered=after and label_scores(names, *after, support),
    )
    return result.with_warnings(_abstention_findings(result, before[0] if before else support))


def _abstention_findings(result: Evaluation, right_if_all_answered: np.ndarray) -> list[Finding]:
    """Warn if abstaining missed its precision, or wiped out a label."""
    if result.abstention is None:
        return []
    findings, precision, wanted = [], result.abstention["precision"], result.abstention["min_precision"] or 0
    if precision is None or precision < wanted:
        found = "no row is answered" if precision is None else f"{precision:.1%} of the answers are right"
        message = (
            f"The target of {wanted:.1%} precision is missed: {found}. The threshold was chosen on "
            "the validation rows, and holds only for texts like them. Calibrate the model on rows like these."
        )
        findings.append(Finding("precision_missed", message))
    if per_label := result.per_label_answered:
        right = np.array([round((scores["recall"] or 0) * scores["support"]) for scores in per_label.values()])
        findings += withheld_label_findings(list(per_label), right_if_all_answered, right, "these rows")
    return findings


def missed_goals(goals: RuleGoals, result: Evaluation) -> list[Finding]:
    """Warn where the stored rule misses a target on these rows by more than two standard errors."""
    messages = (
        f"The {check.name} is {check.value:.1%}, and the model's rule aims at {check.wanted:.1%}."
        for check in check_rule(goals, result)
        if check.is_clearly_missed
    )
    return [Finding("target_missed", f"{message} Calibrate it on rows like these.") for message in messages]


def baseline_findings(result: Evaluation) -> list[Finding]:
    """Warn unless accuracy, or else mean recall, is two standard errors above what a constant answer gets."""
    present = [scores for scores in result.per_label.values() if scores["support"]]
    if result.rows < _ROWS_TO_JUDGE or len(present) < 2:
        return []
    baseline, chance = result.majority_baseline, 1 / len(present)
    accuracy = result.accuracy_if_all_answered
    if accuracy == 1 or accuracy > baseline + 2 * math.sqrt(baseline * (1 - baseline) / result.rows):
        return []
    # A model that trades accuracy for the recall of a rare class is doing what it was asked to.
    recall_error = chance * math.sqrt(sum(chance * (1 - chance) / scores["support"] for scores in present))
    if accuracy > chance and np.mean([scores["recall"] for scores in present]) > chance + 2 * recall_error:
        return []
    message = (
        f"The model is no better than the majority baseline, beyond chance: its accuracy on {result.rows:,} rows is "
        f"{accuracy:.1%}, and always giving the commonest answer gets {baseline:.1%}. Check that the labels "
        "belong to the texts, add rows, or try class_weight=balanced if one class is rare."
    )
    return [Finding("no_better_than_baseline", message)]
