"""All that differs between single-label and multi-label classification: targets, activation and decision."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, NotRequired, Self, TypedDict

import numpy as np

from textclf.errors import InputError
from textclf.readers import label_key
from textclf.runtime.arguments import Label, Labels
from textclf.runtime.decision_rule import DecisionRule
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.records import Prediction, RankedLabel

# The logit of a label that a solver never saw, or saw on every row, is this far from 0.
_CERTAIN_LOGIT = 3.0
# A label's own F1 counts as much as the overall one once it has this many rows.
_ROWS_TO_TRUST = 10
_LOWEST_THRESHOLD = 0.1
NOT_ONE_LABEL = (
    "The model gives each text one label, but some of these rows have several or none. "
    "Use data with one label a row, or train on multi-label data."
)


class TaskRecord(TypedDict):
    name: str
    classes: list[Label]
    dtype: str | None
    indicator: bool
    thresholds: list[float] | None
    listed: NotRequired[bool]
    rule: NotRequired[dict[str, Any] | None]
    # Of a hierarchy.
    level_names: NotRequired[list[str]]
    paths: NotRequired[dict[str, list[str]]]
    # Of ordered labels.
    values: NotRequired[list[float] | None]


class Outcomes(NamedTuple):
    """What log loss and calibration error are computed from: one value a row, or for multi-label a row and label."""

    # The probability that was given to the truth.
    likelihoods: np.ndarray
    confidences: np.ndarray
    correct: np.ndarray


@dataclass(frozen=True)
class Task(ABC):
    """The classes of a model, sorted unless they are columns, and the form in which its labels were given."""

    classes: list[Label]
    dtype: str | None = None
    indicator: bool = False
    # For multi-label: the score from which each label is given. None means 0.5 for all.
    thresholds: list[float] | None = None
    # For single-label: whether each label came in a list of its own.
    listed: bool = False
    # For single-label: where the answer is not the likeliest label.
    rule: DecisionRule | None = None
    name: ClassVar[str]
    multi_label: ClassVar[bool]
    activation: ClassVar[Literal["softmax", "sigmoid"]]
    # The figure by which models are compared on screen.
    main_metric: ClassVar[Literal["accuracy", "macro_f1"]]

    @staticmethod
    def from_labels(labels: Labels, multi_label: bool | None = None) -> "Task":
        """Unless `multi_label` says otherwise, lists of labels and 0/1 arrays are multi-label."""
        kind = MultiLabel if (labels.multi_label if multi_label is None else multi_label) else SingleLabel
        if labels.indicator_columns is not None:
            return kind(labels.indicator_columns, labels.dtype, indicator=True)
        values = [label for row in labels.values for label in row] if labels.multi_label else labels.values
        examples = {"number" if type(label) in (int, float) else isinstance(label, str): label for label in values}
        if len(examples) > 1:
            raise InputError(
                f"The labels mix types, as in {' and '.join(map(repr, examples.values()))}. Convert them to one type."
            )
        return kind(sorted(set(values)), labels.dtype, listed=labels.multi_label and kind is SingleLabel)

    @classmethod
    def from_record(cls, stored: TaskRecord) -> Self:
        """The inverse of `to_dict`, which names the class."""
        values: dict[str, Any] = {key: value for key, value in stored.items() if key not in ("name", "rule")}
        return cls(**values, rule=DecisionRule(**rule) if (rule := stored.get("rule")) else None)

    def to_dict(self) -> TaskRecord:
        return TaskRecord(
            name=self.name,
            classes=self.classes,
            dtype=self.dtype,
            indicator=self.indicator,
            thresholds=self.thresholds,
            listed=self.listed,
            rule=vars(self.rule) if self.rule else None,
        )

    def class_array(self) -> np.ndarray:
        if isinstance(self.classes[0], str):
            return np.array(self.classes, dtype=object)
        return np.array(self.classes, dtype=None if self.indicator else self.dtype)

    def encode_labels(self, labels: Labels) -> LabelMatrix:
        """Match labels to classes: exactly, or else as a file would spell them, so that "1" matches 1."""
        if labels.multi_label and not self.multi_label and any(len(row) != 1 for row in labels.values):
            raise InputError(NOT_ONE_LABEL)
        names, other_names = list(self.classes), self._other_names(labels)
        numbers: dict[Label, int] = {} if other_names else {name: number for number, name in enumerate(names)}
        by_key = {label_key(name): number for number, name in enumerate(names)}

        def number_of(label: Label) -> int:
            if label not in numbers:
                numbers[label] = by_key.get(label_key(other_names.get(label, label)), len(names))
                if numbers[label] == len(names):
                    names.append(label)
            return numbers[label]

        if labels.multi_label:
            per_row = [sorted({number_of(label) for label in row}) for row in labels.values]
            rows = np.repeat(np.arange(len(per_row)), [len(row) for row in per_row])
            flat = [number for row in per_row for number in row]
        else:
            rows, flat = np.arange(len(labels.values)), [number_of(label) for label in labels.values]
        return LabelMatrix(rows, np.array(flat, dtype=np.int64), len(labels.values), names)

    def _other_names(self, labels: Labels) -> Mapping[Label, Label]:
        """What the model calls these labels, if one side knows them by name and the other by number."""
        known, columns = set(map(label_key, self.classes)), labels.indicator_columns
        unnamed = columns == list(range(len(columns or ())))
        if columns is not None and (unnamed or known.isdisjoint(map(label_key, columns))):
            if len(columns) != len(self.classes):
                raise InputError(
                    f"The indicator array has {len(columns)} columns, but the model has {len(self.classes)} "
                    "labels. Give one column for each entry of classes_."
                )
            if unnamed or self.classes == list(range(len(columns))):
                return dict(zip(columns, self.classes, strict=True))
        by_name, by_number = (
            len(known & set(map(label_key, side))) for side in (labels.numbers, labels.numbers.values())
        )
        return labels.numbers if by_number > by_name and (columns is None or self.indicator) else {}

    def records(
        self, probabilities: np.ndarray, top_k: int | None, min_scores: np.ndarray | None = None
    ) -> list[Prediction]:
        """One JSON-ready record for each row, with its `top_k` likeliest labels if that is given.

        Labels that score below the row's entry of `min_scores` are withheld. A row that is left with none gets None.
        """
        lowest = [None] * len(probabilities) if min_scores is None else min_scores.tolist()
        records = list(map(self._record, probabilities, self.main_labels(probabilities).tolist(), lowest))
        if top_k:
            for record, row in zip(records, probabilities, strict=True):
                best = np.argsort(-row, kind="stable")[:top_k]
                record["top"] = [self._ranked(index, float(row[index])) for index in best]
        return records

    def answered(self, probabilities: np.ndarray, min_scores: np.ndarray | None) -> LabelMatrix:
        """The decided labels that score at least their row's entry of `min_scores`."""
        given = self.decide(probabilities)
        if min_scores is None:
            return given
        is_sure = probabilities[given.rows, given.labels] >= min_scores[given.rows]
        return replace(given, rows=given.rows[is_sure], labels=given.labels[is_sure])

    def _ranked(self, label: int, score: float) -> RankedLabel:
        return {"label": self.classes[label], "score": score}

    def main_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """For each row, the number of the label that is given first, and explained."""
        usual = self._usual_labels(probabilities)
        return self.rule.labels(probabilities, usual) if self.rule else usual

    def log_losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each row's log loss. `targets` are probabilities."""
        return self.log_partitions(logits) - (targets * logits).sum(axis=1)

    def _usual_labels(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.argmax(axis=1)

    @abstractmethod
    def targets(self, truth: LabelMatrix) -> np.ndarray:
        """What the loss compares logits with. A label outside the classes gives no target."""

    @abstractmethod
    def initial_logits(self, targets: np.ndarray) -> np.ndarray:
        """What an untrained network should answer."""

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        """The log of p / (1 - p) for each label, computed without rounding p to 1."""

    @abstractmethod
    def log_partitions(self, logits: np.ndarray) -> np.ndarray:
        """For each row, the part of its log loss that does not depend on the targets."""

    @abstractmethod
    def soft_targets(self, truth: LabelMatrix) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have targets, and their targets as probabilities just off 0 and 1.

        With Platt's offset, validation rows that were all answered correctly do not justify unlimited confidence.
        """

    @abstractmethod
    def undecided(self, probabilities: np.ndarray) -> np.ndarray | float:
        """The scores towards which an out-of-scope text is moved: the least sure ones that add no label."""

    @abstractmethod
    def sureness(self, logits: np.ndarray) -> np.ndarray:
        """For each row, how far its logits are from those of another answer."""

    @abstractmethod
    def regrets(self, trusted: np.ndarray, other: np.ndarray) -> np.ndarray:
        """For each row, what is lost by answering from `other`, if the `trusted` probabilities are right.

        The mean is the expected loss of accuracy, or for multi-label of micro-F1.
        """

    @abstractmethod
    def decide(self, probabilities: np.ndarray) -> LabelMatrix: ...

    @abstractmethod
    def predictions(
        self, probabilities: np.ndarray, min_scores: np.ndarray | None = None
    ) -> np.ndarray | list[list[Label]]:
        """The decided labels, in the form in which training labels were given. A withheld one is None, or left out."""

    @abstractmethod
    def outcomes(self, truth: LabelMatrix, probabilities: np.ndarray) -> Outcomes:
        """How the probabilities compare with the true labels."""

    @property
    @abstractmethod
    def bias_count(self) -> int:
        """How many biases calibration may fit and add to the logits."""

    @abstractmethod
    def with_thresholds(self, truth: LabelMatrix, probabilities: np.ndarray) -> Self:
        """The task with its decision thresholds, if it has any, fitted to these validation scores."""

    @abstractmethod
    def margins(self, targets: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """For each row, the log-odds of the likeliest change to its labels. Above 0, the model disagrees with them."""

    @abstractmethod
    def solver_problems(self, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The `y` of each scikit-learn fit that these targets need, and the labels to whose logits that fit adds."""

    @abstractmethod
    def unsolved_logits(self, targets: np.ndarray) -> np.ndarray:
        """A constant logit for each label that `solver_problems` leaves out, and 0 for the others."""

    @abstractmethod
    def _record(self, probabilities: np.ndarray, main_label: int, min_score: float | None) -> Prediction: ...


class SingleLabel(Task):
    name = "single_label"
    multi_label = False
    activation = "softmax"
    main_metric = "accuracy"

    @property
    def bias_count(self) -> int:
        # Adding one number to every logit changes no probability, and a bias for each label could change the answer.
        return 0

    def undecided(self, probabilities: np.ndarray) -> np.ndarray | float:
        return 1 / len(self.classes)

    def sureness(self, logits: np.ndarray) -> np.ndarray:
        best = np.partition(logits, -2, axis=1)
        return best[:, -1] - best[:, -2]

    def regrets(self, trusted: np.ndarray, other: np.ndarray) -> np.ndarray:
        return trusted.max(axis=1) - trusted[np.arange(len(other)), other.argmax(axis=1)]

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        lowest = np.full((len(logits), 1), -np.inf)
        before = np.logaddexp.accumulate(np.hstack([lowest, logits[:, :-1]]), axis=1)
        after = np.logaddexp.accumulate(np.hstack([lowest, logits[:, :0:-1]]), axis=1)[:, ::-1]
        return logits - np.logaddexp(before, after)

    def log_partitions(self, logits: np.ndarray) -> np.ndarray:
        top = logits.max(axis=1, keepdims=True)
        return top[:, 0] + np.log(np.exp(logits - top).sum(axis=1))

    def soft_targets(self, truth: LabelMatrix) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(truth.labels < len(self.classes))
        offset = 1 / (len(rows) + 2)
        targets = np.full((len(rows), len(self.classes)), offset / len(self.classes), np.float32)
        targets[np.arange(len(rows)), truth.labels[rows]] += 1 - offset
        return rows, targets

    def targets(self, truth: LabelMatrix) -> np.ndarray:
        return np.where(truth.labels < len(self.classes), truth.labels, -1).astype(np.int32)

    def initial_logits(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(len(self.classes))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            powers = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def decide(self, probabilities: np.ndarray) -> LabelMatrix:
        count = len(probabilities)
        return LabelMatrix(np.arange(count), self.main_labels(probabilities), count, self.classes)

    def predictions(
        self, probabilities: np.ndarray, min_scores: np.ndarray | None = None
    ) -> np.ndarray | list[list[Label]]:
        best = self.main_labels(probabilities)
        is_answered = (
            np.full(len(best), True) if min_scores is None else probabilities[range(len(best)), best] >= min_scores
        )
        if self.indicator:
            return ((best[:, None] == np.arange(len(self.classes))) & is_answered[:, None]).astype(self.dtype or int)
        if self.listed:
            return [
                [self.classes[index]] * answered for index, answered in zip(best, is_answered.tolist(), strict=True)
            ]
        labels = self.class_array()[best]
        return labels if min_scores is None else np.where(is_answered, labels.astype(object), np.array(None))

    def outcomes(self, truth: LabelMatrix, probabilities: np.ndarray) -> Outcomes:
        known = truth.labels < len(self.classes)
        correct = probabilities.argmax(axis=1) == truth.labels
        return Outcomes(probabilities[truth.rows[known], truth.labels[known]], probabilities.max(axis=1), correct)

    def with_thresholds(self, truth: LabelMatrix, probabilities: np.ndarray) -> Self:
        return self

    def margins(self, targets: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return logits.max(axis=1) - logits[np.arange(len(logits)), targets]

    def solver_problems(self, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        present = np.unique(targets)
        if len(present) > 1:
            # For two classes scikit-learn gives only the second one's logit, against 0 for the first.
            yield targets, present[1:] if len(present) == 2 else present

    def unsolved_logits(self, targets: np.ndarray) -> np.ndarray:
        return np.where(np.isin(np.arange(len(self.classes)), targets), 0, -_CERTAIN_LOGIT)

    def _record(self, probabilities: np.ndarray, main_label: int, min_score: float | None) -> Prediction:
        score = float(probabilities[main_label])
        return {"label": self.classes[main_label] if score >= (min_score or 0) else None, "score": score}


class MultiLabel(Task):
    name = "multi_label"
    multi_label = True
    activation = "sigmoid"
    main_metric = "macro_f1"

    @property
    def bias_count(self) -> int:
        return len(self.classes)

    @cached_property
    def threshold(self) -> np.ndarray:
        return np.array(self.thresholds or 0.5)

    def undecided(self, probabilities: np.ndarray) -> np.ndarray:
        return np.minimum(probabilities, self.threshold)

    def sureness(self, logits: np.ndarray) -> np.ndarray:
        return np.abs(logits - np.log(self.threshold / (1 - self.threshold))).min(axis=1)

    def regrets(self, trusted: np.ndarray, other: np.ndarray) -> np.ndarray:
        # Giving a label moves F1 by its probability less the threshold, over the number of true labels.
        differs = (trusted >= self.threshold) != (other >= self.threshold)
        return (differs * np.abs(trusted - self.threshold)).sum(axis=1) / trusted.sum(axis=1).mean()

    def main_labels(self, probabilities: np.ndarray) -> np.ndarray:
        # Thresholds differ, so the likeliest label need not be among those that are given.
        return (probabilities + (probabilities >= self.threshold)).argmax(axis=1)

    def _ranked(self, label: int, score: float) -> RankedLabel:
        return {**super()._ranked(label, score), "threshold": self.thresholds[label] if self.thresholds else 0.5}

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def log_partitions(self, logits: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, logits).sum(axis=1)

    def soft_targets(self, truth: LabelMatrix) -> tuple[np.ndarray, np.ndarray]:
        targets = self.targets(truth)
        return np.arange(len(targets)), np.where(targets, 1 - 1 / (targets.sum() + 2), 1 / ((~targets).sum() + 2))

    def targets(self, truth: LabelMatrix) -> np.ndarray:
        return truth.dense(len(self.classes), bool)

    def initial_logits(self, targets: np.ndarray) -> np.ndarray:
        # From zero, the first epochs would go into learning that most labels are rare.
        present = targets.sum(axis=0) + 0.5
        return np.log(present / (len(targets) + 1 - present))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))

    def decide(self, probabilities: np.ndarray) -> LabelMatrix:
        rows, labels = np.nonzero(probabilities >= self.threshold)
        return LabelMatrix(rows, labels, len(probabilities), self.classes)

    def predictions(
        self, probabilities: np.ndarray, min_scores: np.ndarray | None = None
    ) -> np.ndarray | list[list[Label]]:
        chosen = probabilities >= np.maximum(self.threshold, 0 if min_scores is None else min_scores[:, None])
        if self.indicator:
            return chosen.astype(self.dtype or int)
        return [[self.classes[index] for index in np.flatnonzero(row)] for row in chosen]

    def outcomes(self, truth: LabelMatrix, probabilities: np.ndarray) -> Outcomes:
        targets = self.targets(truth)
        likelihoods = np.where(targets, probabilities, 1 - probabilities)
        return Outcomes(likelihoods.ravel(), probabilities.ravel(), targets.ravel())

    def with_thresholds(self, truth: LabelMatrix, probabilities: np.ndarray) -> Self:
        """For calibrated scores, F1 is highest at a threshold of half that F1 (Lipton, Elkan and Naryanaswamy 2014).

        This varies far less from one sample to the next than the threshold that happens to be best on the sample.
        """
        targets = self.targets(truth)
        overall, rows = _best_f1(targets.ravel(), probabilities.ravel()), targets.sum(axis=0)
        per_label = np.array([_best_f1(*column) for column in zip(targets.T, probabilities.T, strict=True)])
        shrunk = (rows * per_label + _ROWS_TO_TRUST * overall) / (rows + _ROWS_TO_TRUST)
        return replace(self, thresholds=np.maximum(shrunk / 2, _LOWEST_THRESHOLD).round(4).tolist())

    def margins(self, targets: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return np.where(targets, -logits, logits).max(axis=1)

    def solver_problems(self, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for label in np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0)):
            yield targets[:, label], np.array([label])

    def unsolved_logits(self, targets: np.ndarray) -> np.ndarray:
        return np.select([targets.all(axis=0), ~targets.any(axis=0)], [_CERTAIN_LOGIT, -_CERTAIN_LOGIT])

    def _record(self, probabilities: np.ndarray, main_label: int, min_score: float | None) -> Prediction:
        given = np.flatnonzero(probabilities >= np.maximum(self.threshold, min_score or 0))
        chosen = sorted(given, key=lambda index: -probabilities[index])
        if min_score is not None and not chosen:
            return {"labels": None, "scores": []}
        return {"labels": [self.classes[i] for i in chosen], "scores": [float(probabilities[i]) for i in chosen]}


def _best_f1(present: np.ndarray, scores: np.ndarray) -> float:
    """The highest F1 that any threshold on `scores` gives."""
    hits = np.cumsum(present[np.argsort(-scores, kind="stable")])
    return float((2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])).max())
