"""`Operators`: the few operations that a graph must have, from which `Traced` makes up the rest of NumPy's."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

#: What a graph calls one of its tensors.
Value = Any


class Operators(Protocol):
    """Each does what NumPy's function of that name does. Operands have one type already, and axes are not negative."""

    def constant(self, array: np.ndarray) -> Value: ...

    def astype(self, value: Value, dtype: np.dtype) -> Value: ...

    def elementwise(self, name: str, *values: Value) -> Value:
        """One of NumPy's ufuncs, `matmul` among them, or `where`."""

    def reduce(self, name: str, value: Value, axis: int) -> Value:
        """`sum`, `max`, `min`, `argmax` or `cumsum`."""

    def take(self, value: Value, indices: Value, axis: int) -> Value: ...

    def expand_dims(self, value: Value, axis: int) -> Value: ...

    def concatenate(self, values: Sequence[Value], axis: int) -> Value: ...


class SequenceOperators(Operators, Protocol):
    """Those that read text also need arrays whose length depends on the data."""

    def length(self, value: Value) -> Value: ...

    def arange(self, stop: Value) -> Value: ...

    def rows(self, value: Value, start: int | None, stop: int | None) -> Value:
        """`value[start:stop]`."""

    def ravel(self, value: Value) -> Value: ...

    def flatnonzero(self, mask: Value) -> Value: ...

    def unique(self, values: Value) -> tuple[Value, Value]:
        """The distinct values in rising order, and the place of each value among them."""

    def searchsorted(self, table: np.ndarray, values: Value) -> Value: ...

    def segment_sum(self, values: Value, segments: Value, count: Value, shape: Sequence[int | None]) -> Value:
        """For each number below `count`, the sum of the rows that have it as their segment. `shape` is the values'."""
