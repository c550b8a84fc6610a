"""Scores a model's answers against the true labels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any, Final, Self, cast

import numpy as np

from textclf.data.arguments import Label
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import InputError
from textclf.evaluation import intervals
from textclf.findings import Finding
from textclf.model.abstention import Abstention
from textclf.model.labels.decision import Answers
from textclf.model.labels.space import AnswerCounts, LabelSpace
from textclf.model.records import ConfusionCell, Estimate, EvaluationRecord, LabelScores, LevelScores
from textclf.readers.labels.hierarchy import LEVEL_SEPARATOR

if TYPE_CHECKING:
    import pandas

_CALIBRATION_BINS = 15
RATES: Final = ("precision", "recall", "f1")
_LABELS_SHOWN = 100


@dataclass(frozen=True)
class Evaluation(Mapping[str, Any]):
    """A model's scores on some rows, as attributes or by key. Scores are fractions of 1, or None if undefined.

    They are those of the answers that `predict` gives, so one that a stored rule withholds counts as wrong. For
    multi-label data `accuracy` counts rows whose whole set of labels is right, and `confusion` is empty.
    """

    rows: int
    accuracy: float
    macro_f1: float | None
    micro_f1: float | None
    log_loss: float | None
    calibration_error: float | None
    # The accuracy of always giving the commonest answer among these rows.
    majority_baseline: float
    multi_label: bool
    per_label: dict[Label, LabelScores] = field(repr=False)
    confusion: list[ConfusionCell] = field(repr=False)
    warnings: list[Finding]
    # For a validation report, what these rows also served to choose. The scores then lean high.
    used_for: list[str] = field(default_factory=list)
    # With a minimum precision: the fields of `Abstention`, and on these rows the `coverage`, the `precision` and the
    # `accuracy_if_all_answered`.
    abstention: dict[str, float | None] | None = None
    # With a minimum precision: the scores of each label when a withheld answer counts as missed.
    per_label_answered: dict[Label, LabelScores] | None = field(default=None, repr=False)
    # For a validation report: how many of `rows` could not be validated, and count as wrong.
    unvalidated_rows: int = 0
    # For a hierarchy: each level's scores, the coarsest first; and the parents of each label, by the label as a string.
    levels: list[LevelScores] | None = field(default=None, repr=False)
    parents: dict[str, list[str]] | None = field(default=None, repr=False)
    # For ordered labels. The error is in the labels' own numbers, or else in steps.
    mean_absolute_error: float | None = None
    quadratic_weighted_kappa: float | None = None
    # How many of `rows` have a text that trained, validated or calibrated the model, and the scores of the others.
    # `unseen` is None if it has seen no row, or every row.
    seen_rows: int = 0
    unseen: "Evaluation | None" = None
    # The 95% interval of the headline score. It reaches lower if these rows chose the best of several models.
    interval: list[float] | None = None
    models_compared: int = 1
    # For a validation report, which is of new texts: what to expect if texts go on repeating as the data's do.
    with_repeats: Estimate | None = None
    # For one on the latest rows: their first day, and the score of earlier rows that were held out at random.
    since: str | None = None
    random_split: Estimate | None = None
    # If asked for: the share of the true labels that are among their row's `top_k` likeliest, whatever any rule says.
    top_k: int | None = None
    top_k_accuracy: float | None = None

    def __getitem__(self, key: str) -> Any:
        if key not in self.__dataclass_fields__:
            raise KeyError(key)
        # An older pickle lacks the newer fields, for which the class has defaults.
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return (item.name for item in fields(self))

    def __len__(self) -> int:
        return len(fields(self))

    @property
    def accuracy_name(self) -> str:
        return "Exact match" if self.multi_label else "Accuracy"

    @property
    def accuracy_if_all_answered(self) -> float:
        return (self.abstention or {}).get("accuracy_if_all_answered") or self.accuracy

    @property
    def headline(self) -> tuple[str, float | None]:
        """The name and the value of the score to lead with."""
        return ("Micro-F1", self.micro_f1) if self.multi_label else (self.accuracy_name, self.accuracy)

    def after_choosing(self, used_for: list[str], models_compared: int) -> "Evaluation":
        """The report on rows that also chose these things."""
        score = self.headline[1] or 0.0
        interval = self.interval and intervals.after_choosing(score, self.interval, models_compared)
        return replace(self, used_for=used_for, interval=interval, models_compared=models_compared)

    def changed_by_abstention(self) -> dict[Label, LabelScores]:
        """`per_label_answered`, unless it only repeats `per_label`, as it does under a stored rule."""
        answered = self.per_label_answered or {}
        return answered if any(answered[label]["f1"] != self.per_label[label]["f1"] for label in answered) else {}

    def with_warnings(self, warnings: Iterable[Finding]) -> "Evaluation":
        return replace(self, warnings=[*self.warnings, *warnings])

    def by_parent(self) -> list[Label]:
        """The labels in the order for a table: in a hierarchy, those of one parent together."""
        return sorted(self.per_label, key=lambda label: (self.parents or {}).get(str(label), []))

    def per_parent(self, depth: int) -> dict[Label, LabelScores]:
        """The scores of the parents at a level above the finest. The coarsest level has a `depth` of 1."""
        assert self.levels and self.parents
        hits, given, support = Counter[Label](), Counter[Label](), Counter[Label]()
        for label, scores in self.per_label.items():
            support[LEVEL_SEPARATOR.join(self.parents[str(label)][:depth])] += scores["support"]
        for cell in self.levels[depth - 1]["confusion"]:
            given[cell["predicted"]] += cell["count"]
            hits[cell["true"]] += cell["count"] * (cell["true"] == cell["predicted"])
        names = sorted(support, key=str)
        return label_scores(names, *(np.array([counts[name] for name in names]) for counts in (hits, given, support)))

    def to_frame(self) -> "pandas.DataFrame":
        """The scores of each label, as a pandas DataFrame."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_frame needs pandas. Run: pip install pandas") from None
        return pandas.DataFrame.from_dict(self.per_label, orient="index").rename_axis("label")

    def _repr_html_(self) -> str:
        """What a notebook shows."""

        def share(value: float | None) -> str:
            return "–" if value is None else f"{value:.1%}"

        if self.unseen:
            whole = (
                f"On all {self.rows:,} rows, of which it has seen {self.seen_rows:,}: accuracy {share(self.accuracy)}"
            )
            table = replace(self.unseen, warnings=self.warnings)._repr_html_()
            return f"<p>On the rows that the model has not seen:</p>{table}<p>{whole}</p>"
        seen = "<p>The model has seen every row, so the scores are too high.</p>" if self.seen_rows else ""
        rows = "".join(
            f"<tr><th>{escape(str(label))}</th>{''.join(f'<td>{share(scores[key])}</td>' for key in RATES)}"
            f"<td>{scores['support']:,}</td></tr>"
            for label, scores in islice(self.per_label.items(), _LABELS_SHOWN)
        )
        more = f"<p>to_frame() has all {len(self.per_label):,} labels.</p>" * (len(self.per_label) > _LABELS_SHOWN)
        name, (low, high) = self.headline[0], self.interval or (None, None)
        return (
            f"{seen}<p><b>Accuracy {share(self.accuracy)}</b> on {self.rows:,} rows (majority baseline "
            f"{share(self.majority_baseline)}), macro-F1 {share(self.macro_f1)}, micro-F1 {share(self.micro_f1)}</p>"
            f"<p>{name}, 95% interval: {share(low)} to {share(high)}</p>"
            f"{f'<p>Top-{self.top_k} accuracy {share(self.top_k_accuracy)}</p>' if self.top_k else ''}"
            f"<table><tr><th></th><th>Precision</th><th>Recall</th><th>F1</th><th>Rows</th></tr>{rows}</table>{more}"
            + "".join(f"<p>Warning: {escape(finding.message)}</p>" for finding in self.warnings)
        )

    def to_dict(self) -> EvaluationRecord:
        """The form that JSON can hold, in which the keys of `per_label` are strings."""
        tables = {
            name: self[name] and {str(label): scores for label, scores in self[name].items()}
            for name in ("per_label", "per_label_answered")
        }
        nested = {
            "warnings": [item.to_dict() for item in self.warnings],
            "unseen": self.unseen and self.unseen.to_dict(),
        }
        return cast(EvaluationRecord, {**self, **tables, **nested})

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], classes: list[Label]) -> "Evaluation":
        by_text = {str(label): label for label in classes}
        tables = {
            name: {by_text.get(text, text): scores for text, scores in stored[name].items()}
            for name in ("per_label", "per_label_answered")
            if stored.get(name)
        }
        warnings = [Finding(**item) for item in stored["warnings"]]
        unseen = stored.get("unseen") and cls.from_dict(stored["unseen"], classes)
        result = cls(**{**stored, **tables, "warnings": warnings, "unseen": unseen})
        # Formats 1 and 2 stored no interval.
        if "interval" not in stored and (score := result.headline[1]) is not None:
            return replace(result, interval=intervals.wilson(score, result.rows))
        return result


def score(truth: LabelMatrix, answers: Answers) -> Evaluation:
    decision = answers.decision
    return MetricTotals(decision.space, truth.names, decision.abstention).add(truth, answers).evaluation()


class _Counts:
    """How some answers compare with the truth."""

    def __init__(self, width: int) -> None:
        # For each label: its right answers, and all its answers.
        self.hits, self.given = np.zeros((2, width), np.int64)
        self.right_rows = self.answered_rows = 0
        self.cells: Counter[tuple[int, int, int]] = Counter()

    def add(self, truth: LabelMatrix, answers: Answers) -> None:
        width, given = len(self.hits), answers.labels
        self.right_rows += int(correct_rows(truth, given).sum())
        self.answered_rows += len(np.unique(given.rows))
        self.hits += np.bincount(np.intersect1d(truth.cells(width), given.cells(width)) % width, minlength=width)
        self.given += np.bincount(given.labels, minlength=width)
        self.cells.update(answers.decision.confusion_cells(answers, truth))


class MetricTotals:
    """The sums behind an `Evaluation`, to which rows can be added a part at a time.

    A label that the model does not know counts as a miss. Macro-F1 spans labels that are true or predicted.
    `abstention` is the one to report on: the model's own, or one that the user asks about.
    """

    def __init__(self, space: LabelSpace, names: list[Label], abstention: Abstention | None = None) -> None:
        self._space, self._names, self._abstention = space, names, abstention
        self.rows, self._support = 0, np.zeros(len(names), np.int64)
        # Of the model's answers; and with an abstention, of those under it and of those with none withheld.
        self._own, self._abstaining, self.unwithheld = (_Counts(len(names)) for _ in range(3))
        # In each bin of equal width, confidence less accuracy.
        self._gaps = np.zeros(_CALIBRATION_BINS)
        self._sums: Counter[str] = Counter()
        self._label_sets: Counter[tuple[int, ...]] = Counter()
        self._headline = intervals.HeadlineSums()

    def add(
        self,
        truth: LabelMatrix,
        answers: Answers,
        abstaining: Answers | None = None,
        *,
        groups: np.ndarray | None = None,
    ) -> Self:
        """`abstaining` are the answers under the abstention that is reported on, if that is not the model's own."""
        self._add_truth(truth, answers.labels, groups)
        self._own.add(truth, answers)
        if self._abstention:
            self._abstaining.add(truth, abstaining or answers)
            self.unwithheld.add(truth, answers.with_abstention(None))
        confidences, correct = answers.decision.confidences(answers, truth)
        bins = np.minimum(np.nan_to_num(confidences) * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
        self._gaps += np.bincount(bins, confidences - correct, _CALIBRATION_BINS)
        likelihoods = self._space.likelihoods(truth, answers.probabilities)
        loss = -np.log(np.maximum(likelihoods, np.finfo(float).eps)).sum()
        self._sums.update(loss=loss, losses=likelihoods.size, confidences=len(confidences))
        self._sums.update(unknown=_rows_with_unknown_labels(self._space, truth))
        return self

    def add_unvalidated(self, truth: LabelMatrix) -> Self:
        """Rows without a prediction. They count as wrong, and log loss and calibration error leave them out."""
        self._add_truth(truth, replace(truth, rows=truth.rows[:0], labels=truth.labels[:0]))
        self._sums.update(unvalidated=truth.row_count)
        return self

    def evaluation(self) -> Evaluation:
        names, sums, own = self._names, self._sums, self._own
        per_label = label_scores(names, own.hits, own.given, self._support)
        f1_scores = [scores["f1"] for scores in per_label.values() if scores["f1"] is not None]
        result = Evaluation(
            rows=self.rows,
            accuracy=own.right_rows / self.rows,
            macro_f1=_ratio(sum(f1_scores), len(f1_scores)),
            micro_f1=_ratio(2 * own.hits.sum(), own.given.sum() + self._support.sum()),
            log_loss=_ratio(sums["loss"], sums["losses"]),
            calibration_error=_ratio(np.abs(self._gaps).sum(), sums["confidences"]),
            majority_baseline=max(self._label_sets.values()) / self.rows,
            per_label=per_label,
            warnings=_unknown_labels(names[len(self._space.classes) :], sums["unknown"], self.rows),
            unvalidated_rows=sums["unvalidated"],
            interval=self._headline.interval(),
            **self._space.own_metrics(AnswerCounts(names, self._support, own.cells, abstains=False)),
        )
        return self._with_abstention(result, self._abstention) if self._abstention else result

    def _add_truth(self, truth: LabelMatrix, given: LabelMatrix, groups: np.ndarray | None = None) -> None:
        width = len(self._names)
        right = np.intersect1d(truth.cells(width), given.cells(width)) // width
        hits, true, answered = (
            np.bincount(rows, minlength=truth.row_count) for rows in (right, truth.rows, given.rows)
        )
        self._headline.add(hits, true if self._space.labels_compete else (true + answered) / 2, groups)
        self.rows += truth.row_count
        self._support += truth.counts()
        self._label_sets.update(map(tuple, truth.by_row()))

    def _with_abstention(self, result: Evaluation, abstention: Abstention) -> Evaluation:
        sure = self._abstaining
        figures = {
            "coverage": sure.answered_rows / self.rows,
            "precision": _ratio(sure.hits.sum(), sure.given.sum()),
            "accuracy_if_all_answered": self.unwithheld.right_rows / self.rows,
        }
        sure_levels = self._space.own_metrics(AnswerCounts(self._names, self._support, sure.cells, True)).get("levels")
        return replace(
            result,
            abstention={**abstention.to_dict(), **figures},
            per_label_answered=label_scores(self._names, sure.hits, sure.given, self._support),
            levels=result.levels and [under | own for under, own in zip(sure_levels or (), result.levels, strict=True)],
        )


def label_scores(
    names: list[Label], hits: np.ndarray, predicted: np.ndarray, support: np.ndarray
) -> dict[Label, LabelScores]:
    """The arrays count, for each label, its right answers, all its answers, and its true rows."""
    return {
        name: LabelScores(
            precision=_ratio(right, given), recall=_ratio(right, rows), f1=_ratio(2 * right, given + rows), support=rows
        )
        for name, right, given, rows in zip(names, hits.tolist(), predicted.tolist(), support.tolist(), strict=True)
    }


def correct_rows(truth: LabelMatrix, predicted: LabelMatrix) -> np.ndarray:
    """For each row, whether exactly its labels were predicted."""
    if not truth.row_count:
        raise InputError("There are no rows to evaluate. Pass at least one text with its label.")
    width = len(truth.names)
    wrong = np.setxor1d(truth.cells(width), predicted.cells(width)) // width
    return np.bincount(wrong, minlength=truth.row_count) == 0


def unknown_label_findings(space: LabelSpace, truth: LabelMatrix) -> list[Finding]:
    return _unknown_labels(truth.names[len(space.classes) :], _rows_with_unknown_labels(space, truth), truth.row_count)


def _rows_with_unknown_labels(space: LabelSpace, truth: LabelMatrix) -> int:
    return len(np.unique(truth.rows[truth.labels >= len(space.classes)]))


def _unknown_labels(unknown: list[Label], rows: int, total: int) -> list[Finding]:
    if not unknown:
        return []
    named = ", ".join(repr(name)[:60] for name in unknown[:10])
    more = f" and {len(unknown) - 10:,} more" if len(unknown) > 10 else ""
    message = (
        f"{rows:,} of {total:,} rows have a label that training never saw: {named}{more}. They count as "
        "wrong, and log loss leaves those labels out. Check the spelling, or add training rows for them."
    )
    return [Finding("unknown_labels", message)]


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole and np.isfinite(part) else None
