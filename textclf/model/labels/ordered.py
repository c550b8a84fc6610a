"""Labels such as ratings, of which 4 is nearer to 5 than 1 is. The answer is the median."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from textclf.data.arguments import Label
from textclf.errors import InputError
from textclf.model.labels.decision import Answers
from textclf.model.labels.single import Argmax, SingleLabel
from textclf.model.labels.space import AnswerCounts, LabelSpace
from textclf.model.records import Prediction
from textclf.readers import Layout
from textclf.readers.columns.numbers import is_number, read_numbers
from textclf.readers.labels.keys import label_key, spelling_key
from textclf.readers.table import listed

_UNDER_HALF = 0.4999
# A solver fits one problem for each step between two labels.
_MOST_LABELS = 101


@dataclass(frozen=True)
class Ordered(SingleLabel):
    """The classes are in their order, from the lowest up."""

    # The number that each class stands for. None if they are words.
    values: list[float] | None = None

    kind = "ordered"
    # A solver's logits are sums over the steps between labels, and no one temperature suits them all.
    calibrates_bias = True

    @classmethod
    def of(cls, space: LabelSpace, layout: Layout, order: list[Label] | None) -> Self:
        """Without an `order`, it is that of the data's label names, or else of the labels' numbers."""
        if len(space.classes) > _MOST_LABELS:
            raise InputError(
                f"There are {len(space.classes):,} different labels, and at most {_MOST_LABELS} can be ordered. "
                "Round them, or group them into ranges."
            )
        if known_order := order or layout.get("label_order"):
            places = {key(label): n for key in (spelling_key, label_key) for n, label in enumerate(known_order)}
            ranks: dict[Label, float | None] = {
                label: places.get(label_key(label), places.get(spelling_key(label))) for label in space.classes
            }
            numbers = dict[Label, float | None].fromkeys(space.classes)
            # With an order, labels that are no clear numbers are steps.
            with suppress(InputError):
                numbers = _numbers(space.classes, layout)
        else:
            ranks = numbers = _numbers(space.classes, layout)
        if unplaced := [label for label, rank in ranks.items() if rank is None]:
            raise InputError(
                f"The order of the labels is unknown for {listed(unplaced)}. List all labels from the lowest up: one a "
                "line in a file for --label-names, or in Python as ordered=[...]."
            )
        classes = sorted(space.classes, key=lambda label: ranks[label] or 0)
        if space.indicator and classes != space.classes:
            raise InputError("The columns of y are not in the labels' order. Put them in it, or pass one label a row.")
        values = [value for label in classes if (value := numbers[label]) is not None]
        form = space.dtype, space.indicator, space.listed, space.released_arrays
        return cls(classes, *form, values if len(values) == len(classes) else None)

    @property
    def scale(self) -> np.ndarray:
        return self.class_array()

    def python_columns(self) -> np.ndarray | slice:
        """scikit-learn's scorers take the columns to be those of the sorted labels."""
        return super().python_columns() if self.indicator or self.released_arrays else np.argsort(self.class_array())

    def with_classes(self, added: list[Label]) -> Self:
        if added:
            raise InputError(f"{added[0]!r} is not on the model's scale, which cannot be extended. Train afresh.")
        return self

    def with_fallback(self, label: Label) -> tuple[Self, int]:
        if spelling_key(label) not in map(spelling_key, self.classes):
            raise InputError(f"The labels are ordered, and {label!r} has no place among them. Use a least precision.")
        return super().with_fallback(label)

    def solver_problems(self, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each label, whether a row is at least that (Frank and Hall 2001). So every row informs every step."""
        present = np.unique(targets)
        for step in range(1, len(present)):
            yield targets >= present[step], present[step:]

    def own_metrics(self, counts: AnswerCounts) -> dict[str, Any]:
        """The error and kappa are those of the answered rows whose true label is on the scale."""
        steps = np.arange(len(self.classes))
        positions, matrix = np.array(self.values or steps), np.zeros((len(steps), len(steps)))
        for (true, given), rows in self._confusion(counts).items():
            matrix[true : true + 1, given] = rows
        if not matrix.any():
            return super().own_metrics(counts)
        shares, distances = matrix / matrix.sum(), np.square(steps[:, None] - steps)
        by_chance = shares.sum(axis=1) @ distances @ shares.sum(axis=0)
        return super().own_metrics(counts) | {
            "mean_absolute_error": float((shares * np.abs(positions[:, None] - positions)).sum()),
            "quadratic_weighted_kappa": float(1 - (shares * distances).sum() / by_chance) if by_chance else None,
        }


class Median(Argmax):
    """The median has the least expected absolute error."""

    space: Ordered
    pick = "median"

    def undecided(self, probabilities: np.ndarray) -> np.ndarray:
        """As even as scores can be with the same median. Even ones would pull every answer to the middle."""
        count, median = len(self.space.classes), self._usual_labels(probabilities)[:, None]
        is_below = np.arange(count) < median
        on_its_side = np.where(is_below, median, count - 1 - median)
        others = np.minimum(1 / count, _UNDER_HALF / np.maximum(on_its_side, 1)) * (np.arange(count) != median)
        return others + (np.arange(count) == median) * (1 - others.sum(axis=1, keepdims=True))

    def records(self, answers: Answers) -> list[Prediction]:
        records = super().records(answers)
        if self.space.values is not None:
            for record, mean in zip(records, (answers.probabilities @ self.space.values).tolist(), strict=True):
                record["expected"] = mean
        return records

    def _usual_labels(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities.cumsum(axis=1) >= 0.5).argmax(axis=1)

    def _graph_outputs(self, probabilities: np.ndarray, in_scope: np.ndarray) -> dict[str, np.ndarray]:
        outputs, values = super()._graph_outputs(probabilities, in_scope), self.space.values
        return outputs if values is None else outputs | {"expected": probabilities @ values}


def _numbers(classes: list[Label], layout: Layout) -> dict[Label, float | None]:
    """The number that each label stands for, or None for a word."""
    named = {label_key(name): number for number, name in layout.get("label_names", {}).items()}
    written = {label: cell for label in classes if is_number(cell := named.get(label_key(label), label))}
    labels, cells = list(written), list(written.values())
    if layout.get("as_released"):
        # That release took either mark for the decimal one.
        cells = [str(cell).replace(",", ".") for cell in cells]
    mark = "." if layout.get("as_released") else layout.get("decimal_mark")
    values, _ = read_numbers(cells, mark, lambda row: f"The label {labels[row]!r}")
    if not layout.get("as_released") and len(set(values)) < len(values):
        same = [label for label, value in zip(labels, values, strict=True) if values.count(value) > 1]
        raise InputError(f"The labels {listed(same)} repeat a number, so they have no order. Write each in one way.")
    return dict.fromkeys(classes) | dict(zip(labels, values, strict=True))
