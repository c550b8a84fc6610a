"""`Stage`: one step of a head, from the `Scores` so far to the next."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.model.labels.decision import Decision
from textclf.model.labels.label_map import LabelMap


class MemberOutputs(NamedTuple):
    logits: list[np.ndarray]
    # As `Prototypes.remoteness` gives it, averaged over the encoders among the members. None if there are none.
    remoteness: np.ndarray | None


#: Runs the members with the given numbers on the rows at the given positions.
Members = Callable[[list[int], np.ndarray | slice], MemberOutputs]


@dataclass(frozen=True)
class KnownOutputs:
    """The `Members` of rows whose outputs have been computed already."""

    logits: list[np.ndarray]
    remoteness: np.ndarray | None = None

    def __call__(self, numbers: list[int], positions: np.ndarray | slice) -> MemberOutputs:
        remoteness = None if self.remoteness is None else self.remoteness[positions]
        return MemberOutputs([self.logits[number][positions] for number in numbers], remoteness)


@dataclass(frozen=True)
class Batch:
    """What a stage may read besides the scores."""

    rows: Rows
    members: Members
    decision: Decision


@dataclass(frozen=True)
class Scores:
    """Each array has an entry for each row. The blend gives the logits, and the activation the probabilities."""

    logits: np.ndarray = field(default_factory=lambda: np.zeros(0))
    probabilities: np.ndarray = field(default_factory=lambda: np.zeros(0))
    # What one stage leaves for a later one, by name. "doubt", from 0 to nearly 1, is how far a text is out of scope.
    signals: Mapping[str, np.ndarray] = field(default_factory=dict)

    def signal(self, name: str, default: float = 0.0) -> np.ndarray:
        return self.signals[name] if name in self.signals else np.full_like(self.logits[:, 0], default, float)

    def with_signals(self, **signals: np.ndarray) -> Self:
        return replace(self, signals={**self.signals, **signals})

    def take(self, rows: np.ndarray) -> Self:
        """Some rows of scores that have no probabilities yet."""
        return type(self)(self.logits[rows], signals={name: values[rows] for name, values in self.signals.items()})


@dataclass(frozen=True)
class Stage(ABC):
    """A stage is data: its fields are what the manifest stores. Annotate a large array as `parts.Array`."""

    # Its name in the manifest.
    kind: ClassVar[str]
    # Whether a decision without a rule gives the same labels with the stage and without it.
    keeps_labels: ClassVar[bool] = False
    # Whether an export can trace `apply`: it reads no row, and only does what a `Traced` array can.
    is_traceable: ClassVar[bool] = False

    @abstractmethod
    def apply(self, scores: Scores, batch: Batch) -> Scores: ...

    def with_labels(self, labels: LabelMap) -> Self:
        """The stage for a model that goes on from this one, with more classes."""
        if len(labels.new_columns) and not self.keeps_labels:
            raise InputError(f"The model's {self.kind} stage cannot take new labels. Leave them out, or train afresh.")
        return self
