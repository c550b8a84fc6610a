"""What a model's answers were asked to achieve, and the rule that picks a single label to that end."""

from dataclasses import dataclass, field

import numpy as np

from textclf.runtime.arguments import Label


@dataclass(frozen=True)
class Targets:
    """The arguments of `calibrate`."""

    min_precision: float | None = None
    # Pairs of a label and its target. JSON would turn the keys of a dict into strings.
    label_precision: list[tuple[Label, float]] = field(default_factory=list)
    label_recall: list[tuple[Label, float]] = field(default_factory=list)
    fallback: Label | None = None

    def __bool__(self) -> bool:
        return self != Targets()

    def describe(self) -> str:
        parts = [] if self.min_precision is None else [f"a precision of {self.min_precision:.1%}"]
        parts += [f"a precision of {value:.1%} for {label!r}" for label, value in self.label_precision]
        parts += [f"a recall of {value:.1%} for {label!r}" for label, value in self.label_recall]
        return ", ".join(parts + ([] if self.fallback is None else [f"the fallback {self.fallback!r}"]))


@dataclass(frozen=True)
class DecisionRule:
    """Departures from giving the likeliest label. The lists have an entry for each class."""

    # From this score on, a label is given although another is likelier. None is never.
    given_from: list[float | None]
    # Below this score it gives way: to the fallback, or else to the likeliest label that reaches its own.
    withheld_below: list[float]
    # The number of the label for texts that belong to no other.
    fallback: int | None = None

    def labels(self, probabilities: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """The number of each row's label. `usual` is what it would be without the rule."""
        # Nothing is as large as NaN.
        is_favoured = probabilities >= np.array(self.given_from, float)
        first = np.where(is_favoured.any(axis=1), (probabilities + is_favoured).argmax(axis=1), usual)
        is_allowed = probabilities >= np.array(self.withheld_below)
        second = (probabilities + is_allowed).argmax(axis=1)
        if self.fallback is not None:
            second[is_allowed[:, self.fallback]] = self.fallback
        return np.where(is_allowed[np.arange(len(first)), first], first, second)
