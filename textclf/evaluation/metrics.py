"""Scores probabilities against true labels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from html import escape
from itertools import islice, pairwise
from typing import Any

import numpy as np

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.runtime.arguments import Label
from textclf.runtime.tasks import Assignments, SingleLabel, Task

_CALIBRATION_BINS = 15
_RATES = ("precision", "recall", "f1")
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
    per_label: dict[Label, dict[str, Any]] = field(repr=False)
    confusion: list[dict[str, Any]] = field(repr=False)
    warnings: list[Finding]
    # For a validation report, what these rows also served to choose. The scores then lean high.
    used_for: list[str] = field(default_factory=list)
    # With a minimum precision: the fields of `Abstention`, and the `coverage` and `precision` on these rows.
    abstention: dict[str, Any] | None = None

    def __getitem__(self, key: str) -> Any:
        return self.__dict__[key]

    def __iter__(self) -> Iterator[str]:
        return (item.name for item in fields(self))

    def __len__(self) -> int:
        return len(fields(self))

    def with_warnings(self, warnings: Iterable[Finding]) -> "Evaluation":
        return replace(self, warnings=[*self.warnings, *warnings])

    def to_frame(self) -> Any:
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
            f"<tr><th>{escape(str(label))}</th>{''.join(f'<td>{share(scores[key])}</td>' for key in _RATES)}"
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

    def to_dict(self) -> dict[str, Any]:
        """The form that JSON can hold, in which the keys of `per_label` are strings."""
        per_label = {str(label): scores for label, scores in self.per_label.items()}
        return {**self, "per_label": per_label, "warnings": [finding.to_dict() for finding in self.warnings]}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], classes: list[Label]) -> "Evaluation":
        by_text = {str(label): label for label in classes}
        per_label = {by_text.get(text, text): scores for text, scores in stored["per_label"].items()}
        return cls(**{**stored, "per_label": per_label, "warnings": [Finding(**item) for item in stored["warnings"]]})


def score(task: Task, truth: Assignments, probabilities: np.ndarray) -> Evaluation:
    """A label that the model does not know counts as a miss. Macro-F1 spans labels that are true or predicted."""
    predicted, width = task.decide(probabilities), len(truth.names)
    accuracy = float(right_rows(truth, predicted).mean())
    hits = np.bincount(np.intersect1d(_cells(truth, width), _cells(predicted, width)) % width, minlength=width)
    support, claimed = truth.counts(), np.bincount(predicted.labels, minlength=width)
    per_label = {
        name: {
            "precision": _ratio(hit, claims),
            "recall": _ratio(hit, count),
            "f1": _ratio(2 * hit, claims + count),
            "support": count,
        }
        for name, hit, claims, count in zip(truth.names, hits.tolist(), claimed.tolist(), support.tolist(), strict=True)
    }
    f1_scores = [scores["f1"] for scores in per_label.values() if scores["f1"] is not None]
    likelihoods, confidences, right = task.outcomes(truth, probabilities)
    single_label = isinstance(task, SingleLabel)
    return Evaluation(
        rows=truth.row_count,
        accuracy=accuracy,
        macro_f1=_ratio(sum(f1_scores), len(f1_scores)),
        micro_f1=_ratio(2 * hits.sum(), claimed.sum() + support.sum()),
        log_loss=_ratio(-np.log(np.maximum(likelihoods, np.finfo(float).eps)).sum(), len(likelihoods)),
        calibration_error=_calibration_error(confidences, right),
        majority_baseline=_majority_share(truth),
        multi_label=not single_label,
        per_label=per_label,
        confusion=_confusion(truth, predicted) if single_label else [],
        warnings=unknown_label_findings(task, truth),
    )


def right_rows(truth: Assignments, predicted: Assignments) -> np.ndarray:
    """For each row, whether exactly its labels were predicted."""
    if not truth.row_count:
        raise InputError("There are no rows to evaluate. Pass at least one text with its label.")
    width = len(truth.names)
    wrong = np.setxor1d(_cells(truth, width), _cells(predicted, width)) // width
    return np.bincount(wrong, minlength=truth.row_count) == 0


def unknown_label_findings(task: Task, truth: Assignments) -> list[Finding]:
    unknown = truth.names[len(task.classes) :]
    if not unknown:
        return []
    rows = len(np.unique(truth.rows[truth.labels >= len(task.classes)]))
    named = ", ".join(repr(name)[:60] for name in unknown[:10])
    more = f" and {len(unknown) - 10:,} more" if len(unknown) > 10 else ""
    message = (
        f"{rows:,} of {truth.row_count:,} rows have a label that training never saw: {named}{more}. They count as "
        "wrong, and log loss leaves those labels out. Check the spelling, or add training rows for them."
    )
    return [Finding("unknown_labels", message)]


def _cells(assignments: Assignments, width: int) -> np.ndarray:
    return assignments.rows * width + assignments.labels


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole and np.isfinite(part) else None


def _calibration_error(confidences: np.ndarray, right: np.ndarray) -> float | None:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum(np.nan_to_num(confidences) * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
    return _ratio(np.abs(np.bincount(bins, weights=confidences - right)).sum(), len(confidences))


def _majority_share(truth: Assignments) -> float:
    bounds, labels = np.searchsorted(truth.rows, np.arange(truth.row_count + 1)).tolist(), truth.labels.tolist()
    return max(Counter(tuple(labels[start:stop]) for start, stop in pairwise(bounds)).values()) / truth.row_count


def _confusion(truth: Assignments, predicted: Assignments) -> list[dict[str, Any]]:
    cells = Counter(zip(truth.labels.tolist(), predicted.labels.tolist(), strict=True))
    return [
        {"true": truth.names[true], "predicted": truth.names[guess], "count": count}
        for (true, guess), count in sorted(cells.items())
    ]
