"""`LabelSpace`: a model's classes, and what follows from their kind: targets, likelihood and metrics."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from textclf.data.arguments import Label, Labels
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import InputError
from textclf.readers import Layout, label_key

Activation = Literal["softmax", "sigmoid"]
# The logit of a label that a solver never saw, or saw on every row, is this far from 0.
CERTAIN_LOGIT = 3.0


class AnswerCounts(NamedTuple):
    """What `LabelSpace.own_metrics` computes from."""

    # The classes, then any other true labels; and how many rows have each.
    names: list[Label]
    support: np.ndarray
    # Rows, by the number of the true label, that of the chosen one, and the number of levels at which that was given.
    cells: Counter[tuple[int, int, int]]
    abstains: bool


def activate(activation: Activation, logits: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        if activation == "sigmoid":
            return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
        powers = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class LabelSpace(ABC):
    """The classes, in the order of the model's columns, and the form in which the labels were given."""

    classes: list[Label]
    dtype: str | None = None
    # Whether they came as a 0/1 array.
    indicator: bool = False
    # Whether each row's one label came in a list of its own.
    listed: bool = False
    # Whether Python gets the arrays that release 0.1.0 gave: a scale's columns in its order, and None for no answer.
    released_arrays: bool = False

    kind: ClassVar[str]
    activation: ClassVar[Activation]
    # Whether evidence for one label is evidence against the others.
    labels_compete: ClassVar[bool]
    # Whether calibration fits a bias for each label, and not only a temperature.
    calibrates_bias: ClassVar[bool]
    # The figure by which models are compared on screen.
    main_metric: ClassVar[Literal["accuracy", "macro_f1"]]

    @property
    def level_count(self) -> int:
        return 1

    @property
    def is_binary(self) -> bool:
        return self.labels_compete and len(self.classes) == 2

    def class_array(self) -> np.ndarray:
        if isinstance(self.classes[0], str):
            return np.array(self.classes, dtype=object)
        return np.array(self.classes, dtype=None if self.indicator else self.dtype)

    def python_columns(self) -> np.ndarray | slice:
        """The index that puts the classes, or the columns of their scores, in the order of `classes_`."""
        return slice(None)

    def python_classes(self) -> np.ndarray:
        """The `classes_` of the Python API."""
        return self.class_array()[self.python_columns()]

    @property
    def scale(self) -> np.ndarray | None:
        """The classes from the lowest up, if they have an order."""
        return None

    @property
    def no_answer(self) -> Label | None:
        """Stands for a withheld label in an array. It has the labels' type, since scikit-learn sorts them together."""
        if self.released_arrays:
            return None
        return "" if isinstance(self.classes[0], str) else min(0, *map(int, self.classes)) - 1

    def encode(self, labels: Labels) -> LabelMatrix:
        """Match labels to classes: exactly, or else as a file would spell them, so that "1" matches 1."""
        if labels.are_lists and any(len(row) != 1 for row in labels.values):
            self.require_lists_allowed()
        names, other_names = list(self.classes), self._other_names(labels)
        numbers: dict[Label, int] = {} if other_names else {name: number for number, name in enumerate(names)}
        by_key = {label_key(name): number for number, name in enumerate(names)}

        def number_of(label: Label) -> int:
            if label not in numbers:
                numbers[label] = by_key.get(label_key(other_names.get(label, label)), len(names))
                if numbers[label] == len(names):
                    names.append(label)
            return numbers[label]

        if labels.are_lists:
            per_row = [sorted({number_of(label) for label in row}) for row in labels.values]
            rows = np.repeat(np.arange(len(per_row)), [len(row) for row in per_row])
            flat = [number for row in per_row for number in row]
        else:
            rows, flat = np.arange(len(labels.values)), [number_of(label) for label in labels.values]
        return LabelMatrix(rows, np.array(flat, dtype=np.int64), len(labels.values), names)

    def renumbered(self, truth: LabelMatrix) -> LabelMatrix:
        """Labels that were numbered for another space, numbered for this one."""
        names = self.encode(Labels(truth.names))
        return replace(truth, labels=names.labels[truth.labels], names=names.names)

    def with_layout(self, layout: Layout) -> Self:
        """The space with whatever some data knows of labels that are not among the classes."""
        return self

    def with_classes(self, added: list[Label]) -> Self:
        return replace(self, classes=[*self.classes, *added] if self.indicator else sorted([*self.classes, *added]))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return activate(self.activation, logits)

    def log_losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each row's log loss. `targets` are probabilities."""
        return self._log_partitions(logits) - (targets * logits).sum(axis=1)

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
                return dict(zip(columns, self.python_classes().tolist(), strict=True))
        by_name, by_number = (
            len(known & set(map(label_key, side))) for side in (labels.numbers, labels.numbers.values())
        )
        return labels.numbers if by_number > by_name and (columns is None or self.indicator) else {}

    @abstractmethod
    def require_lists_allowed(self) -> None:
        """Refuse rows with several labels or none, unless that is what the space is for."""

    @abstractmethod
    def with_fallback(self, label: Label) -> tuple[Self, int]:
        """The space with this label among its classes, and its number there."""

    @abstractmethod
    def targets(self, truth: LabelMatrix) -> np.ndarray:
        """What the loss compares logits with. A label outside the classes gives no target."""

    @abstractmethod
    def soft_targets(self, truth: LabelMatrix) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have targets, and their targets as probabilities just off 0 and 1.

        With Platt's offset, validation rows that were all answered correctly do not justify unlimited confidence.
        """

    @abstractmethod
    def initial_logits(self, targets: np.ndarray) -> np.ndarray:
        """What an untrained network should answer."""

    @abstractmethod
    def prior_logits(self, indicators: np.ndarray) -> np.ndarray:
        """Those of each label's share of these 0/1 rows."""

    @abstractmethod
    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        """The log of p / (1 - p) for each label, computed without rounding p to 1."""

    @abstractmethod
    def likelihoods(self, truth: LabelMatrix, probabilities: np.ndarray) -> np.ndarray:
        """The probabilities that were given to the truth: a row of them for each row that has a target."""

    @abstractmethod
    def disagreements(self, targets: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """For each row, the log-odds of the likeliest change to its labels. Above 0, the model disagrees with them."""

    @abstractmethod
    def solver_problems(self, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The `y` of each scikit-learn fit that these targets need, and the labels to whose logits that fit adds."""

    @abstractmethod
    def unsolved_logits(self, targets: np.ndarray) -> np.ndarray:
        """A constant logit for each label that `solver_problems` leaves out, and 0 for the others."""

    @abstractmethod
    def own_metrics(self, counts: AnswerCounts) -> dict[str, Any]:
        """The fields of an `Evaluation` that depend on the kind of label."""

    @abstractmethod
    def _log_partitions(self, logits: np.ndarray) -> np.ndarray:
        """For each row, the part of its log loss that does not depend on the targets."""
