"""Scores probabilities against true labels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any, Final, Self, cast

import numpy as np

from textclf.errors import InputError
from textclf.evaluation.structure_scores import level_scores, order_scores
from textclf.findings import Finding
from textclf.runtime.arguments import Label
from textclf.runtime.hierarchy import Hierarchy
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.ordered import Ordered
from textclf.runtime.records import ConfusionCell, EvaluationRecord, LabelScores, LevelScores
from textclf.runtime.tasks import Task

if TYPE_CHECKING:
    import pandas

_CALIBRATION_BINS = 15
RATES: Final = ("precision", "recall", "f1")
_LABELS_SHOWN = 100


@dataclass(frozen=True)
class Evaluation(Mapping[str, Any]):
    """A model's scores on some rows, as attributes or by key. Scores are fractions of 1, or None if undefined.

    For multi-label data `accuracy` counts rows whose whole set of labels is right, and `confusion` is empty.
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
    # With a minimum precision: the fields of `Abstention`, and the `coverage` and `precision` on these rows.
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

    def __getitem__(self, key: str) -> Any:
        if key not in self.__dataclass_fields__:
            raise KeyError(key)
        # An older pickle lacks the newer fields, for which the class has defaults.
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return (item.name for item in fields(self))

    def __len__(self) -> int:
        return len(fields(self))

    def with_warnings(self, warnings: Iterable[Finding]) -> "Evaluation":
        return replace(self, warnings=[*self.warnings, *warnings])

    def by_parent(self) -> list[Label]:
        """The labels in the order for a table: in a hierarchy, those of one parent together."""
        return sorted(self.per_label, key=lambda label: (self.parents or {}).get(str(label), []))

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

        rows = "".join(
            f"<tr><th>{escape(str(label))}</th>{''.join(f'<td>{share(scores[key])}</td>' for key in RATES)}"
            f"<td>{scores['support']:,}</td></tr>"
            for label, scores in islice(self.per_label.items(), _LABELS_SHOWN)
        )
        more = f"<p>to_frame() has all {len(self.per_label):,} labels.</p>" * (len(self.per_label) > _LABELS_SHOWN)
        return (
            f"<p><b>Accuracy {share(self.accuracy)}</b> on {self.rows:,} rows (majority baseline "
            f"{share(self.majority_baseline)}), macro-F1 {share(self.macro_f1)}, micro-F1 {share(self.micro_f1)}</p>"
            f"<table><tr><th></th><th>Precision</th><th>Recall</th><th>F1</th><th>Rows</th></tr>{rows}</table>{more}"
            + "".join(f"<p>Warning: {escape(finding.message)}</p>" for finding in self.warnings)
        )

    def to_dict(self) -> EvaluationRecord:
        """The form that JSON can hold, in which the keys of `per_label` are strings."""
        tables = {
            name: self[name] and {str(label): scores for label, scores in self[name].items()}
            for name in ("per_label", "per_label_answered")
        }
        return cast(EvaluationRecord, {**self, **tables, "warnings": [item.to_dict() for item in self.warnings]})

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], classes: list[Label]) -> "Evaluation":
        by_text = {str(label): label for label in classes}
        tables = {
            name: {by_text.get(text, text): scores for text, scores in stored[name].items()}
            for name in ("per_label", "per_label_answered")
            if stored.get(name)
        }
        return cls(**{**stored, **tables, "warnings": [Finding(**item) for item in stored["warnings"]]})


def score(task: Task, truth: LabelMatrix, probabilities: np.ndarray) -> Evaluation:
    return MetricTotals(task, truth.names).add(truth, probabilities).evaluation()


class MetricTotals:
    """The sums behind an `Evaluation`, to which rows can be added a part at a time.

    A label that the model does not know counts as a miss. Macro-F1 spans labels that are true or predicted.
    """

    def __init__(self, task: Task, names: list[Label]) -> None:
        self._task, self._names = task, names
        self.rows = 0
        self._hits, self._predicted, self._support = np.zeros((3, len(names)), np.int64)
        self._sure_hits, self._sure = np.zeros((2, len(names)), np.int64)
        # In each bin of equal width, confidence less accuracy.
        self._gaps = np.zeros(_CALIBRATION_BINS)
        self._sums: Counter[str] = Counter()
        self._answers: Counter[tuple[int, ...]] = Counter()
        self._confusion: Counter[tuple[int, int]] = Counter()
        self._answers_by_depth: Counter[tuple[int, int, int]] = Counter()

    def add(
        self,
        truth: LabelMatrix,
        probabilities: np.ndarray,
        min_scores: np.ndarray | None = None,
        *,
        task: Task | None = None,
        depths: np.ndarray | None = None,
    ) -> Self:
        """`min_scores` are the lowest scores that count as answers, one for each row. `task` has another rule.

        With those, `depths` are the levels of a hierarchy that each row is answered at.
        """
        task = task or self._task
        width, predicted = len(self._names), task.decide(probabilities)
        right = correct_rows(truth, predicted)
        self.rows += truth.row_count
        hits = np.intersect1d(truth.cells(width), predicted.cells(width)) % width
        self._hits += np.bincount(hits, minlength=width)
        self._predicted += np.bincount(predicted.labels, minlength=width)
        self._support += truth.counts()
        likelihoods, confidences, correct = task.outcomes(truth, probabilities)
        bins = np.minimum(np.nan_to_num(confidences) * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
        self._gaps += np.bincount(bins, confidences - correct, _CALIBRATION_BINS)
        loss = -np.log(np.maximum(likelihoods, np.finfo(float).eps)).sum()
        self._sums.update(right=int(right.sum()), loss=loss, losses=len(likelihoods), confidences=len(confidences))
        self._sums.update(unknown=_rows_with_unknown_labels(task, truth))
        self._answers.update(map(tuple, truth.by_row()))
        if not task.multi_label:
            self._confusion.update(zip(truth.labels.tolist(), predicted.labels.tolist(), strict=True))
        if isinstance(task, Hierarchy):
            answered = [0] * truth.row_count if depths is None else depths.tolist()
            self._answers_by_depth.update(zip(truth.labels.tolist(), predicted.labels.tolist(), answered, strict=True))
            self._sums.update(with_depths=depths is not None and min_scores is not None)
        if min_scores is not None:
            sure = task.answered(probabilities, min_scores)
            self._sums.update(answered=len(np.unique(sure.rows)))
            self._sure += np.bincount(sure.labels, minlength=width)
            self._sure_hits += np.bincount(sure.labels[np.isin(sure.cells(width), truth.cells(width))], minlength=width)
        return self

    def add_unvalidated(self, truth: LabelMatrix) -> Self:
        """Rows without a prediction. They count as wrong, and log loss and calibration error leave them out."""
        self.rows += truth.row_count
        self._support += truth.counts()
        self._answers.update(map(tuple, truth.by_row()))
        self._sums.update(unvalidated=truth.row_count)
        return self

    def above_threshold(self) -> dict[str, float | None]:
        precision = _ratio(self._sure_hits.sum(), self._sure.sum())
        return {"coverage": self._sums["answered"] / self.rows, "precision": precision}

    def per_label_answered(self) -> dict[Label, LabelScores]:
        return label_scores(self._names, self._sure_hits, self._sure, self._support)

    def evaluation(self) -> Evaluation:
        names, sums = self._names, self._sums
        per_label = label_scores(names, self._hits, self._predicted, self._support)
        f1_scores = [scores["f1"] for scores in per_label.values() if scores["f1"] is not None]
        return Evaluation(
            rows=self.rows,
            accuracy=sums["right"] / self.rows,
            macro_f1=_ratio(sum(f1_scores), len(f1_scores)),
            micro_f1=_ratio(2 * self._hits.sum(), self._predicted.sum() + self._support.sum()),
            log_loss=_ratio(sums["loss"], sums["losses"]),
            calibration_error=_ratio(np.abs(self._gaps).sum(), sums["confidences"]),
            majority_baseline=max(self._answers.values()) / self.rows,
            multi_label=self._task.multi_label,
            per_label=per_label,
            confusion=[
                {"true": names[true], "predicted": names[guess], "count": count}
                for (true, guess), count in sorted(self._confusion.items())
            ],
            warnings=_unknown_labels(names[len(self._task.classes) :], sums["unknown"], self.rows),
            unvalidated_rows=sums["unvalidated"],
            **self._structure_scores(),
        )

    def _structure_scores(self) -> dict[str, Any]:
        task, names = self._task, self._names
        if isinstance(task, Ordered):
            error, kappa = order_scores(task, self._confusion)
            return {"mean_absolute_error": error, "quadratic_weighted_kappa": kappa}
        if isinstance(task, Hierarchy):
            abstains = bool(self._sums["with_depths"])
            return {
                "levels": level_scores(task, names, self._support, self._answers_by_depth, abstains=abstains),
                "parents": {str(name): task.path(name)[:-1] for name in names},
            }
        return {}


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


def unknown_label_findings(task: Task, truth: LabelMatrix) -> list[Finding]:
    return _unknown_labels(truth.names[len(task.classes) :], _rows_with_unknown_labels(task, truth), truth.row_count)


def _rows_with_unknown_labels(task: Task, truth: LabelMatrix) -> int:
    return len(np.unique(truth.rows[truth.labels >= len(task.classes)]))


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
