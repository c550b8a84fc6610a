"""`Traced`: an array that takes part in NumPy's arithmetic, and adds each step to a graph in place of computing it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from textclf.export.tracing.operators import SequenceOperators, Value

#: A length that is known only when the graph runs is None.
Shape = tuple[int | None, ...]
#: A `Traced`, which type checkers do not take for an argument of NumPy's functions.
Array = Any

_ON_BOOLEANS = {"bitwise_and": "logical_and", "multiply": "logical_and", "bitwise_or": "logical_or"}
_ON_BOOLEANS |= {"invert": "logical_not"}


@dataclass(frozen=True, eq=False)
class Traced(NDArrayOperatorsMixin):
    """It cannot be changed in place, and has no `len` and no truth, since those would fix one batch in the graph."""

    operators: SequenceOperators
    value: Value
    dtype: np.dtype
    shape: Shape

    def __bool__(self) -> bool:
        raise TypeError("A graph cannot branch on its values. Use np.where.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Array:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in _COMPOSED:
            return _COMPOSED[ufunc](*operands)
        *dtypes, result = ufunc.resolve_dtypes((*map(_promoted_as, operands), None))
        arrays = [self.lifted(operand, dtype) for operand, dtype in zip(operands, dtypes, strict=True)]
        name = _ON_BOOLEANS.get(ufunc.__name__, ufunc.__name__) if dtypes[0].kind == "b" else ufunc.__name__
        shapes = [array.shape for array in arrays]
        shape = (*shapes[0][:-1], *shapes[1][1:]) if ufunc is np.matmul else _broadcast(shapes)
        return self.derived(self.operators.elementwise(name, *(array.value for array in arrays)), shape, result)

    def __array_function__(self, function: Callable, types: Any, arguments: Sequence, options: dict) -> Array:
        if function not in _FUNCTIONS:
            return NotImplemented
        return _FUNCTIONS[function](self, *arguments, **options)

    def __getitem__(self, key: Any) -> Array:
        """Unlike NumPy, it takes several index arrays each by itself."""
        array, axis = self, 0
        for index in key if isinstance(key, tuple) else (key,):
            rest = array.shape[axis:]
            if index is None:
                expanded = self.operators.expand_dims(array.value, axis)
                array = array.derived(expanded, (*array.shape[:axis], 1, *rest))
            elif isinstance(index, slice) and index != slice(None) and axis == 0:
                array = array.derived(self.operators.rows(array.value, index.start, index.stop), (None, *rest[1:]))
            elif not (isinstance(index, slice) and index == slice(None)):
                places = array._places(index, axis)
                taken = self.operators.take(array.value, places.value, axis)
                array = array.derived(taken, (*array.shape[:axis], *places.shape, *rest[1:]))
                axis += len(places.shape) - 1
            axis += 1
        return array

    @cached_property
    def length(self) -> Array:
        """That of the first axis."""
        return self.derived(self.operators.length(self.value), (), np.int64)

    def derived(self, value: Value, shape: Shape, dtype: DTypeLike | None = None) -> Array:
        """Another tensor of the same graph."""
        return Traced(self.operators, value, np.dtype(dtype or self.dtype), shape)

    def lifted(self, operand: Any, dtype: DTypeLike | None = None) -> Array:
        """A number or an array as a constant of the same graph."""
        if isinstance(operand, Traced):
            return operand.astype(dtype or operand.dtype)
        array = np.asarray(operand, dtype)
        return self.derived(self.operators.constant(array), array.shape, array.dtype)

    def astype(self, dtype: DTypeLike) -> Array:
        if self.dtype == dtype:
            return self
        return self.derived(self.operators.astype(self.value, np.dtype(dtype)), self.shape, dtype)

    def ravel(self) -> Array:
        return self.derived(self.operators.ravel(self.value), (None,))

    def sum(self, axis: int = 0, keepdims: bool = False) -> Array:
        return self._as_numbers()._reduced("sum", axis, keepdims)

    def mean(self, axis: int, keepdims: bool = False) -> Array:
        return self.sum(axis, keepdims) / self.shape[axis]

    def max(self, axis: int = 0, keepdims: bool = False) -> Array:
        return self._reduced("max", axis, keepdims)

    def min(self, axis: int = 0, keepdims: bool = False) -> Array:
        return self._reduced("min", axis, keepdims)

    def any(self, axis: int, keepdims: bool = False) -> Array:
        return self.astype(bool).sum(axis, keepdims) > 0

    def argmax(self, axis: int) -> Array:
        return self._as_numbers()._reduced("argmax", axis, False, np.int64)

    def cumsum(self, axis: int = 0) -> Array:
        numbers = self._as_numbers()
        return numbers.derived(self.operators.reduce("cumsum", numbers.value, axis), self.shape)

    def _as_numbers(self) -> "Traced":
        return self.astype(np.int64) if self.dtype.kind == "b" else self

    def _reduced(self, name: str, axis: int, keepdims: bool, dtype: DTypeLike | None = None) -> Array:
        shape = (*self.shape[:axis], *self.shape[axis + 1 :])
        result = self.derived(self.operators.reduce(name, self.value, axis), shape, dtype)
        return result[(*[slice(None)] * axis, None)] if keepdims else result

    def _places(self, index: Any, axis: int) -> "Traced":
        if (size := self.shape[axis]) is not None and isinstance(index, slice | int):
            return self.lifted(np.arange(size)[index])
        places = self.lifted(index)
        return _flatnonzero(self, places) if places.dtype.kind == "b" else places


def arange(stop: Traced) -> Array:
    return stop.derived(stop.operators.arange(stop.value), (None,))


def take(table: np.ndarray, indices: Array) -> Array:
    """`table[indices]`, which NumPy does not hand over to the indices."""
    return indices.lifted(table)[indices]


def unique(values: Array) -> tuple[Array, Array]:
    """As `np.unique` with `return_inverse`, for int64."""
    distinct, places = values.operators.unique(values.value)
    return values.derived(distinct, (None,)), values.derived(places, (None,))


def segment_sum(values: Array, segments: Array, count: Array) -> Array:
    """For each number below `count`, the sum of the rows of `values` that have it in `segments`."""
    numbers = values._as_numbers()
    sums = values.operators.segment_sum(numbers.value, segments.value, count.value, values.shape)
    return numbers.derived(sums, (None, *values.shape[1:]))


def _promoted_as(operand: Any) -> Any:
    """A Python number takes the precision of the array that it meets."""
    if type(operand) in (int, float):
        return type(operand)
    return operand.dtype if isinstance(operand, Traced) else np.asarray(operand).dtype


def _common_type(operands: Sequence[Any]) -> np.dtype:
    return np.result_type(*(item if type(item) in (int, float) else _promoted_as(item) for item in operands))


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    axes = [set(sizes) - {1} for sizes in zip_longest(*map(reversed, shapes), fillvalue=1)]
    return tuple(next(iter(sizes - {None}), None if sizes else 1) for sizes in reversed(axes))


def _where(graph: Traced, condition: Any, chosen: Any, other: Any) -> Array:
    if (dtype := _common_type([chosen, other])).kind == "b":
        # ONNX Runtime has no Where for booleans.
        return (condition & chosen) | (~condition & other)
    arrays = [graph.lifted(condition), graph.lifted(chosen, dtype), graph.lifted(other, dtype)]
    value = graph.operators.elementwise("where", *(array.value for array in arrays))
    return graph.derived(value, _broadcast([array.shape for array in arrays]), dtype)


def _full_like(graph: Traced, like: Traced, filler: Any, dtype: DTypeLike | None = None) -> Array:
    constant = np.asarray(filler, dtype or like.dtype)
    return _where(graph, like.astype(bool), constant, constant)


def _concatenate(graph: Traced, operands: Sequence[Any], axis: int = 0) -> Array:
    arrays = [graph.lifted(operand, _common_type(operands)) for operand in operands]
    sizes, shape = [array.shape[axis] for array in arrays], arrays[-1].shape
    joined = graph.operators.concatenate([array.value for array in arrays], axis)
    return arrays[0].derived(joined, (*shape[:axis], None if None in sizes else sum(sizes), *shape[axis + 1 :]))


def _stack(graph: Traced, operands: Sequence[Traced], axis: int = 0) -> Array:
    return _concatenate(graph, [operand[(*[slice(None)] * axis, None)] for operand in operands], axis)


def _flatnonzero(graph: Traced, mask: Traced) -> Array:
    return graph.derived(graph.operators.flatnonzero(mask.value), (None,), np.int64)


def _searchsorted(graph: Traced, table: np.ndarray, values: Traced) -> Array:
    """For a constant table of integers."""
    return values.derived(graph.operators.searchsorted(table.astype(np.int64), values.value), values.shape)


_FUNCTIONS: dict[Callable, Callable[..., Array]] = {
    np.concatenate: _concatenate,
    np.cumsum: lambda graph, values, axis=0: values.cumsum(axis),
    np.flatnonzero: _flatnonzero,
    np.full_like: _full_like,
    np.searchsorted: _searchsorted,
    np.stack: _stack,
    np.where: _where,
}
_COMPOSED: dict[np.ufunc, Callable[..., Array]] = {
    np.logaddexp: lambda left, right: np.maximum(left, right) + np.log(1 + np.exp(-np.abs(left - right))),
    np.not_equal: lambda left, right: ~(left == right),
}
