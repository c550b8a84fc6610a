"""`Comparison`: how a new model's answers differ from an old one's."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypedDict

from textclf.data.arguments import Label
from textclf.evaluation.metrics import Evaluation
from textclf.findings import Finding

SIGNIFICANCE = 0.05

# A row's labels. None is an answer that the model's stored rule withholds.
Answer = tuple[Label, ...] | None


class LabelChange(TypedDict, total=False):
    """`old_answers` and `new_answers` count the rows that get the label. The rest needs true labels."""

    old_answers: int
    new_answers: int
    support: int
    old_f1: float | None
    new_f1: float | None
    # This label's part of the comparison's fixed and broken rows, and McNemar's test of the two.
    fixed: int
    broken: int
    p_value: float


class Cost(TypedDict):
    megabytes: float
    texts_per_second: float


@dataclass(frozen=True)
class ChangedRow:
    row: int
    old: Answer
    new: Answer
    truth: Answer
    change: Literal["fixed", "broken", "changed"]

    @property
    def changed_labels(self) -> set[Label]:
        """Those that only one of the models gives."""
        return set(self.old or ()) ^ set(self.new or ())

    def counts_for(self, multi_label: bool) -> set[Label]:
        """The labels under which it is counted: its true one, or for multi-label data each one that changed."""
        return self.changed_labels if multi_label else set(self.truth or ())


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """How a new model's answers differ from an old one's. Without true labels, all that needs them is None."""

    verdict: str
    # With true labels, only the rows that neither model has seen are compared, unless there are none.
    rows: int
    changed: int
    old: Evaluation | None = field(default=None, repr=False)
    new: Evaluation | None = field(default=None, repr=False)
    # The share of the rows that the new model gets right, less the old one's, with its 95% interval.
    difference: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    fixed: int | None = None
    broken: int | None = None
    per_label: dict[Label, LabelChange] = field(repr=False)
    old_cost: Cost
    new_cost: Cost
    warnings: list[Finding]
    changed_rows: list[ChangedRow] = field(repr=False)
    # How many rows of the data a model has seen, and how many of those are left out: all of them, or none.
    seen_rows: int = 0
    rows_left_out: int = 0

    def __getitem__(self, key: str) -> Any:
        if key not in self.__dataclass_fields__:
            raise KeyError(key)
        # An older pickle lacks the newer fields, for which the class has defaults.
        return getattr(self, key)

    @property
    def multi_label(self) -> bool:
        return any(result.multi_label for result in (self.old, self.new) if result)

    @property
    def is_worse(self) -> bool:
        """Whether the new model is significantly worse."""
        return self.p_value is not None and self.p_value < SIGNIFICANCE and (self.difference or 0) < 0

    def worse_labels(self) -> list[Label]:
        """Those whose F1 fell, the largest fall first."""
        falls = {label: (row.get("old_f1") or 0) - (row.get("new_f1") or 0) for label, row in self.per_label.items()}
        return sorted((label for label in falls if falls[label] > 0), key=lambda label: -falls[label])

    def is_clearly_worse(self, label: Label) -> bool:
        """Whether its F1 fell, and significantly more of its rows are broken than fixed."""
        row = self.per_label[label]
        has_fallen = (row.get("new_f1") or 0) < (row.get("old_f1") or 0)
        return has_fallen and row["broken"] > row["fixed"] and row["p_value"] < SIGNIFICANCE

    def figures(self) -> dict[str, list[str]]:
        """By name, each figure of the old model and of the new one, as it is shown."""
        results, costs = [result for result in (self.old, self.new) if result], (self.old_cost, self.new_cost)
        shares: dict[str, list[float | None]] = {}
        if self.multi_label:
            shares["Exact match"] = [result.accuracy for result in results]
            shares["Micro-F1"] = [result.micro_f1 for result in results]
        else:
            shares["Accuracy"] = [result.accuracy for result in results]
        shares["Macro-F1"] = [result.macro_f1 for result in results]
        if any(result.abstention for result in results):
            shares["Answered"] = [result.abstention["coverage"] if result.abstention else 1 for result in results]
        columns = [(name, "{:.1%}", values) for name, values in shares.items()]
        columns.append(("Mean absolute error", "{:.3f}", [result.mean_absolute_error for result in results]))
        columns.append(("MB", "{:,.1f}", [cost["megabytes"] for cost in costs]))
        columns.append(("Texts a second", "{:,.0f}", [cost["texts_per_second"] for cost in costs]))
        return {
            name: ["-" if value is None else form.format(value) for value in values]
            for name, form, values in columns
            if any(value is not None for value in values)
        }

    def transitions(self) -> list[tuple[tuple[Answer, Answer], int]]:
        """Each change from one answer to another with its number of rows, the commonest first."""
        return Counter((row.old, row.new) for row in self.changed_rows).most_common()

    def to_dict(self) -> dict[str, object]:
        """The form that JSON can hold, without the single rows."""
        plain = {item.name: self[item.name] for item in fields(self) if item.name != "changed_rows"}
        return plain | {
            "old": self.old and self.old.to_dict(),
            "new": self.new and self.new.to_dict(),
            "per_label": {str(label): row for label, row in self.per_label.items()},
            "transitions": [{"old": old, "new": new, "rows": rows} for (old, new), rows in self.transitions()],
            "warnings": [item.to_dict() for item in self.warnings],
        }


def shown(answer: Answer) -> str:
    return "(not sure)" if answer is None else ", ".join(map(str, answer)) or "(none)"
