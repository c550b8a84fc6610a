"""All that differs between single-label and multi-label: targets, activation and decision."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from textclf.errors import InputError
from textclf.readers import label_key
from textclf.runtime.arguments import Label, Labels


@dataclass(frozen=True)
class Assignments:
    """Which rows have which labels, as pairs sorted by row. A label's number is its place in `names`."""

    rows: np.ndarray
    labels: np.ndarray
    row_count: int
    # The task's classes, then any labels that it does not know.
    names: list[Label]

    def counts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.names))

    def subset(self, rows: np.ndarray) -> "Assignments":
        """The given rows, which must be in rising order, numbered afresh."""
        kept = np.isin(self.rows, rows)
        return Assignments(np.searchsorted(rows, self.rows[kept]), self.labels[kept], len(rows), self.names)


@dataclass(frozen=True)
class Task(ABC):
    """The sorted classes of a model, and the form in which its labels were given."""

    classes: list[Label]
    dtype: str | None = None
    indicator: bool = False
    # Where labels are independent: the score from which each is given. Without them, 0.5.
    thresholds: list[float] | None = None
    name: ClassVar[str]
    labels_are_independent: ClassVar[bool]

    @staticmethod
    def from_labels(labels: Labels) -> "Task":
        if labels.indicator_width is not None:
            return MultiLabel(list(range(labels.indicator_width)), labels.dtype, indicator=True)
        values = [label for row in labels.values for label in row] if labels.multi_label else labels.values
        examples = {"number" if type(label) in (int, float) else isinstance(label, str): label for label in values}
        if len(examples) > 1:
            raise InputError(
                f"The labels mix types, as in {' and '.join(map(repr, examples.values()))}. Convert them to one type."
            )
        return (MultiLabel if labels.multi_label else SingleLabel)(sorted(set(values)), labels.dtype)

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> "Task":
        kind = {SingleLabel.name: SingleLabel, MultiLabel.name: MultiLabel}[stored["name"]]
        return kind(stored["classes"], stored["dtype"], stored["indicator"], stored["thresholds"])

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}

    def class_array(self) -> np.ndarray:
        if isinstance(self.classes[0], str):
            return np.array(self.classes, dtype=object)
        return np.array(self.classes, dtype=None if self.indicator else self.dtype)

    def assign(self, labels: Labels) -> Assignments:
        """Match labels to classes: exactly, or else as a file would spell them, so that "1" matches 1."""
        self._check_form(labels)
        names = list(self.classes)
        numbers: dict[Label, int] = {name: number for number, name in enumerate(names)}
        by_key = {label_key(name): number for number, name in enumerate(names)}

        def number_of(label: Label) -> int:
            if label not in numbers:
                numbers[label] = by_key.get(label_key(label), len(names))
                if numbers[label] == len(names):
                    names.append(label)
            return numbers[label]

        if labels.multi_label:
            match = number_of if labels.indicator_width is None else int
            per_row = [sorted({match(label) for label in row}) for row in labels.values]
            rows = np.repeat(np.arange(len(per_row)), [len(row) for row in per_row])
            flat = [number for row in per_row for number in row]
        else:
            rows, flat = np.arange(len(labels.values)), [number_of(label) for label in labels.values]
        return Assignments(rows, np.array(flat, dtype=np.int64), len(labels.values), names)

    def records(
        self, probabilities: np.ndarray, top_k: int | None, floors: np.ndarray | None = None
    ) -> list[dict[str, Any]]:
        """One JSON-ready record for each row, with its `top_k` likeliest labels if that is given.

        Labels under their row's floor are withheld, and a row that is left with none has None in their place.
        """
        records = [self._record(row, None if floors is None else floors[at]) for at, row in enumerate(probabilities)]
        if top_k:
            for record, row in zip(records, probabilities, strict=True):
                best = np.argsort(-row, kind="stable")[:top_k]
                record["top"] = [{"label": self.classes[index], "score": float(row[index])} for index in best]
        return records

    @abstractmethod
    def targets(self, truth: Assignments) -> np.ndarray:
        """What the loss compares logits with. A label outside the classes gives no target."""

    @abstractmethod
    def initial_logits(self, targets: np.ndarray) -> np.ndarray:
        """What an untrained network should answer."""

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        """Of each label, against its not applying."""

    @abstractmethod
    def log_partition(self, logits: np.ndarray) -> float:
        """The part of the summed log loss that does not depend on the targets."""

    @abstractmethod
    def soft_targets(self, truth: Assignments) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have targets, and those as probabilities just off 0 and 1.

        With Platt's offset, rows that were all answered rightly do not justify unlimited confidence.
        """

    @abstractmethod
    def undecided(self, probabilities: np.ndarray) -> np.ndarray | float:
        """The least sure scores that still lead to the same labels."""

    @abstractmethod
    def decide(self, probabilities: np.ndarray) -> Assignments: ...

    @abstractmethod
    def predictions(self, probabilities: np.ndarray) -> Any:
        """The decided labels, in the form in which training labels were given."""

    @abstractmethod
    def outcomes(self, truth: Assignments, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The probabilities given to what was true; then each claim's confidence, and whether it was right."""

    @abstractmethod
    def _record(self, probabilities: np.ndarray, floor: float | None) -> dict[str, Any]: ...

    @abstractmethod
    def _check_form(self, labels: Labels) -> None: ...


class SingleLabel(Task):
    name = "single_label"
    labels_are_independent = False

    def undecided(self, probabilities: np.ndarray) -> float:
        return 1 / len(self.classes)

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        lowest = np.full((len(logits), 1), -np.inf)
        before = np.logaddexp.accumulate(np.hstack([lowest, logits[:, :-1]]), axis=1)
        after = np.logaddexp.accumulate(np.hstack([lowest, logits[:, :0:-1]]), axis=1)[:, ::-1]
        return logits - np.logaddexp(before, after)

    def log_partition(self, logits: np.ndarray) -> float:
        top = logits.max(axis=1, keepdims=True)
        return float(top.sum() + np.log(np.exp(logits - top).sum(axis=1)).sum())

    def soft_targets(self, truth: Assignments) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(truth.labels < len(self.classes))
        offset = 1 / (len(rows) + 2)
        targets = np.full((len(rows), len(self.classes)), offset / len(self.classes), np.float32)
        targets[np.arange(len(rows)), truth.labels[rows]] += 1 - offset
        return rows, targets

    def targets(self, truth: Assignments) -> np.ndarray:
        return np.where(truth.labels < len(self.classes), truth.labels, -1).astype(np.int32)

    def initial_logits(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(len(self.classes))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            powers = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def decide(self, probabilities: np.ndarray) -> Assignments:
        count = len(probabilities)
        return Assignments(np.arange(count), probabilities.argmax(axis=1), count, self.classes)

    def predictions(self, probabilities: np.ndarray) -> np.ndarray:
        return self.class_array()[probabilities.argmax(axis=1)]

    def outcomes(self, truth: Assignments, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        known = truth.labels < len(self.classes)
        right = probabilities.argmax(axis=1) == truth.labels
        return probabilities[truth.rows[known], truth.labels[known]], probabilities.max(axis=1), right

    def _record(self, probabilities: np.ndarray, floor: float | None) -> dict[str, Any]:
        best = int(probabilities.argmax())
        score = float(probabilities[best])
        return {"label": self.classes[best] if score >= (floor or 0) else None, "score": score}

    def _check_form(self, labels: Labels) -> None:
        if labels.multi_label and any(len(row) != 1 for row in labels.values):
            raise InputError(
                "The model gives each text one label, but some of these rows have several or none. "
                "Use data with one label a row, or train on multi-label data."
            )


class MultiLabel(Task):
    name = "multi_label"
    labels_are_independent = True

    @cached_property
    def threshold(self) -> np.ndarray:
        return np.array(self.thresholds or 0.5)

    def undecided(self, probabilities: np.ndarray) -> np.ndarray:
        return np.minimum(probabilities, self.threshold)

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def log_partition(self, logits: np.ndarray) -> float:
        return float(np.logaddexp(0, logits).sum())

    def soft_targets(self, truth: Assignments) -> tuple[np.ndarray, np.ndarray]:
        targets = self.targets(truth)
        return np.arange(len(targets)), np.where(targets, 1 - 1 / (targets.sum() + 2), 1 / ((~targets).sum() + 2))

    def targets(self, truth: Assignments) -> np.ndarray:
        known = truth.labels < len(self.classes)
        targets = np.zeros((truth.row_count, len(self.classes)), dtype=bool)
        targets[truth.rows[known], truth.labels[known]] = True
        return targets

    def initial_logits(self, targets: np.ndarray) -> np.ndarray:
        # From zero, the first epochs would go into learning that most labels are rare.
        present = targets.sum(axis=0) + 0.5
        return np.log(present / (len(targets) + 1 - present))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))

    def decide(self, probabilities: np.ndarray) -> Assignments:
        rows, labels = np.nonzero(probabilities >= self.threshold)
        return Assignments(rows, labels, len(probabilities), self.classes)

    def predictions(self, probabilities: np.ndarray) -> np.ndarray | list[list[Label]]:
        chosen = probabilities >= self.threshold
        if self.indicator:
            return chosen.astype(self.dtype or int)
        return [[self.classes[index] for index in np.flatnonzero(row)] for row in chosen]

    def outcomes(self, truth: Assignments, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        targets = self.targets(truth)
        return np.where(targets, probabilities, 1 - probabilities).ravel(), probabilities.ravel(), targets.ravel()

    def _record(self, probabilities: np.ndarray, floor: float | None) -> dict[str, Any]:
        given = np.flatnonzero(probabilities >= np.maximum(self.threshold, floor or 0))
        chosen: Sequence[int] = sorted(given, key=lambda index: -probabilities[index])
        if floor is not None and not chosen:
            return {"labels": None, "scores": []}
        return {"labels": [self.classes[i] for i in chosen], "scores": [float(probabilities[i]) for i in chosen]}

    def _check_form(self, labels: Labels) -> None:
        if labels.indicator_width not in (None, len(self.classes)):
            raise InputError(
                f"The indicator array has {labels.indicator_width} columns, but the model has {len(self.classes)} "
                "labels. Give one column for each entry of classes_."
            )
