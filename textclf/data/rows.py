"""`Rows`: the texts that a model reads, with all else that is known of each one but its label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from textclf.readers.corpus import Source, Text, Value

#: In place of a column's value: one that says nothing about the label.
NO_INFORMATION = "\0"
# Only these stand for the texts that a model will meet, so only they validate, calibrate or measure.
REPRESENTATIVE: tuple[Source, ...] = ("given", "random")
# What a row has in each optional array, if only the rows that it is joined with have that array.
_DEFAULTS = {"weights": np.float32(1), "groups": None, "times": np.datetime64("NaT", "s"), "sources": "given"}


@dataclass(frozen=True)
class Rows:
    # All strings, or all pairs of them.
    texts: list[Text]
    # The values of each feature column, by its name.
    columns: Mapping[str, Sequence[Value]] = field(default_factory=dict)
    weights: np.ndarray | None = None
    # Rows of one group stay on one side of a split.
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    # Each row's `Source`. None if all are "given".
    sources: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self), np.float32) if self.weights is None else self.weights

    @property
    def is_representative(self) -> np.ndarray:
        return self.are_from(*REPRESENTATIVE)

    def are_from(self, *sources: Source) -> np.ndarray:
        return np.full(len(self), "given" in sources) if self.sources is None else np.isin(self.sources, sources)

    def take(self, positions: np.ndarray | slice) -> Self:
        numbers = positions if isinstance(positions, slice) else positions.tolist()

        def some(values: Sequence) -> list:
            return list(values[numbers]) if isinstance(numbers, slice) else [values[row] for row in numbers]

        arrays = {name: array[positions] for name in _DEFAULTS if (array := getattr(self, name)) is not None}
        return type(self)(some(self.texts), {name: some(values) for name, values in self.columns.items()}, **arrays)

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> Self:
        """A part that lacks a column gets `NO_INFORMATION` in it."""

        def array(part: Rows, name: str) -> np.ndarray:
            return np.full(len(part), _DEFAULTS[name]) if getattr(part, name) is None else getattr(part, name)

        columns = {
            name: [value for part in parts for value in part.columns.get(name, [NO_INFORMATION] * len(part))]
            for name in dict.fromkeys(name for part in parts for name in part.columns)
        }
        arrays = {
            name: np.concatenate([array(part, name) for part in parts])
            for name in _DEFAULTS
            if any(getattr(part, name) is not None for part in parts)
        }
        return cls([text for part in parts for text in part.texts], columns, **arrays)
