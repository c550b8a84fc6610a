"""Checks the texts and labels that a Python caller passes, and gives them one plain form."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers import Text, label_key
from textclf.readers.corpus import Source
from textclf.readers.labels.keys import visible

Label = str | int | bool | float
# What a caller may pass as texts: a list, an array or a Series; or a DataFrame, or its rows as dicts.
Texts = Iterable[Text] | Iterable[Mapping[str, Any]] | ArrayLike


@dataclass(frozen=True)
class Labels:
    """One label for each row, or one list of labels for each row."""

    values: list[Any]
    are_lists: bool = False
    # Where the labels came as a 0/1 array: the label of each column, which is its name or else its number.
    indicator_columns: list[Label] | None = None
    # The NumPy type of numeric labels, which predictions get too.
    dtype: str | None = None
    # Where names stand for numbers, as in a file or among a frame's columns: the number of each name.
    numbers: Mapping[Label, Label] = field(default_factory=dict)
    # Whether a caller's lists, or rows of 0 and 1, are only a way to write one label each.
    one_in_every_row: bool = False
    # With several targets: the form of each one's labels, without values. A row's value is then a dict by target.
    targets: "Mapping[str, Labels]" = field(default_factory=dict)


def as_texts(texts: Any, name: str = "X") -> list[Text]:
    if isinstance(texts, str | bytes):
        raise InputError(f"{name} is a single string, which would be read as one text per character. Pass [text].")
    rows = as_list(texts, name)
    if _is_table(texts):
        if texts.shape[1] != 1:
            raise InputError(
                f"{name} has {texts.shape[1]} columns. Pass the column of texts, or a list of (text, pair) tuples."
            )
        rows = [row[0] for row in rows]
    if set(map(type, rows)) == {str}:
        return rows
    for index, text in enumerate(rows):
        if isinstance(text, tuple) != isinstance(rows[0], tuple):
            raise InputError(
                f"{name}[{index}] is {text!r:.60}, unlike the first row. Give all texts, or all (text, pair) tuples."
            )
        if not (
            isinstance(text, str)
            or (isinstance(text, tuple) and [isinstance(part, str) for part in text] == [True, True])
        ):
            raise InputError(
                f"{name}[{index}] is {text!r:.60}, not a string or a tuple of two. Remove the row, or make it ''."
            )
    return rows


def as_labels(labels: Any, row_count: int, name: str = "y") -> Labels:
    if labels is None or isinstance(labels, str | bytes):
        raise InputError(f"{name} must hold one label, or one list of labels, for each text (got {labels!r:.60}).")
    if hasattr(labels, "toarray"):
        labels = labels.toarray()
    rows = as_list(labels, name)
    if len(rows) != row_count:
        raise InputError(f"There are {row_count} texts but {len(rows)} labels in {name}. Give each text its label.")
    dtype = getattr(labels, "dtype", None)
    dtype = dtype.name if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else None
    if _is_table(labels) and labels.shape[1] == 1:
        rows = [row[0] for row in rows]
    elif (indicators := _indicators(labels, rows, name)) is not None:
        columns = _column_labels(labels, indicators.shape[1], name)
        values = [[columns[index] for index in np.flatnonzero(row)] for row in indicators]
        numbers: dict[Label, Label] = {column: number for number, column in enumerate(columns)}
        return Labels(values, True, columns, dtype, numbers, one_in_every_row=set(map(len, values)) == {1})
    if not any(isinstance(row, list | tuple | Set | np.ndarray) for row in rows):
        return Labels([_label(label, name, index) for index, label in enumerate(rows)], dtype=dtype)
    for index, row in enumerate(rows):
        if not isinstance(row, list | tuple | Set | np.ndarray):
            raise InputError(f"{name}[{index}] is {row!r:.60}, but other rows are lists. Make every row a list.")
    # Splitting an empty cell gives [""].
    lists = [[_label(label, name, index) for label in row if not is_blank(label)] for index, row in enumerate(rows)]
    return Labels(lists, are_lists=True, one_in_every_row=set(map(len, lists)) == {1})


def is_blank(label: object) -> bool:
    return isinstance(label, str) and not visible(label)


def as_type_of(example: Label, label: Label, dtype: str | None) -> Label:
    """A further label in the type of a model's others, with which it shares an array."""
    if isinstance(example, str):
        return str(label)
    try:
        if not isinstance(example, bool):
            return np.array(int(label_key(label)), dtype).item()
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"The model's labels are of type {dtype or type(example).__name__}, and {label!r:.60} is no further value of "
        "that type. Give one that is, or train afresh with labels that are strings."
    )


def as_weights(weights: ArrayLike, row_count: int) -> np.ndarray:
    try:
        values = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("sample_weight must hold numbers, one for each text.") from None
    if values.shape != (row_count,):
        raise InputError(f"sample_weight has shape {values.shape}, but there are {row_count} texts. Give one each.")
    bad = np.flatnonzero(~np.isfinite(values) | (values < 0))
    if len(bad):
        raise InputError(f"sample_weight[{bad[0]}] is {values[bad[0]]}. Weights must be finite and at least 0.")
    return values


def as_groups(groups: ArrayLike, row_count: int) -> np.ndarray:
    return np.array([str(group) for group in one_for_each_text(groups, row_count, "groups")], object)


def as_times(times: ArrayLike, row_count: int) -> tuple[np.ndarray, list[Finding]]:
    from textclf.readers.columns.dates import read_dates

    # In a list, NumPy's nanoseconds would become integers.
    if isinstance(times, np.ndarray) and times.dtype.kind == "M":
        times = times.astype("datetime64[s]")
    return read_dates(one_for_each_text(times, row_count, "times"), "times[{}]".format)


def as_sources(sources: ArrayLike, row_count: int) -> np.ndarray:
    values = one_for_each_text(sources, row_count, "sources")
    for index, source in enumerate(values):
        if source not in get_args(Source):
            raise InputError(f"sources[{index}] is {source!r:.60}. Give one of {', '.join(get_args(Source))}.")
    return np.array(values, object)


def one_for_each_text(given: ArrayLike, row_count: int, name: str) -> list[Any]:
    if len(values := as_list(given, name)) != row_count:
        raise InputError(f"There are {row_count} texts but {len(values)} {name}. Give one for each text.")
    return values


def as_list(values: Any, name: str) -> list[Any]:
    """Plain Python values, from a sequence or from a container of NumPy, pandas, Arrow, polars or TensorFlow."""
    if type(values) is list:
        return list(values)
    if _is_table(values) and not hasattr(values, "ndim"):
        # An Arrow table or a polars frame. As one array, their columns would be given one type.
        named = values.column_names if hasattr(values, "column_names") else getattr(values, "columns", None)
        if named is not None:
            return [list(row) for row in zip(*(as_list(values[column], name) for column in named), strict=True)]
    if isinstance(values, Mapping | Set) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        raise InputError(f"{name} must be a list, an array or a Series (got {type(values).__name__}).")
    if hasattr(values, "ndim"):
        # Iterating over a DataFrame would give its column names.
        rows = np.asarray(values, dtype=object).tolist()
        is_tensor = getattr(getattr(values, "dtype", None), "name", None) == "string" and hasattr(values, "numpy")
        return np.vectorize(bytes.decode, otypes=[object])(rows).tolist() if is_tensor and rows else rows
    convert = getattr(values, "to_pylist", None) or getattr(values, "to_list", None)
    return convert() if convert else list(values)


def _is_table(values: object) -> bool:
    return len(getattr(values, "shape", ())) == 2


def _column_labels(frame: object, width: int, name: str) -> list[Label]:
    """A frame's column names, if they can be labels. Otherwise the columns' numbers."""
    given = getattr(frame, "column_names", None) or list(getattr(frame, "columns", ()))
    names = [column.item() if isinstance(column, np.generic) else column for column in given]
    if len(names) != width or {type(column) for column in names} not in ({str}, {int}, {bool}):
        return list(range(width))
    if repeated := [column for column, count in Counter(names).items() if count > 1]:
        raise InputError(f"{name} has several columns named {repeated[0]!r}. Give each label one column.")
    return names


def _indicators(labels: Any, rows: list[Any], name: str) -> np.ndarray | None:
    if _is_table(labels):
        if all(isinstance(value, str) for row in rows[:1] for value in row):
            return None
        array = np.array(rows, dtype=object).reshape(tuple(labels.shape))
        if not all(isinstance(value, int | float) and value in (0, 1) for value in array.flat):
            raise InputError(f"{name} is a 2-D array with values other than 0 and 1. Pass lists of labels instead.")
        return array.astype(bool)
    # Equally long lists of only 0 and 1 are an indicator array: as lists of labels they would say nothing.
    if not rows or not all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) for row in rows):
        return None
    if not all(
        isinstance(value, int | float | np.number | np.bool_) and value in (0, 1) for row in rows for value in row
    ):
        return None
    return np.array(rows, dtype=bool) if len(rows[0]) > 1 else None


def _label(label: object, name: str, index: int) -> Label:
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float) and math.isfinite(label) and not label.is_integer():
        raise InputError(f"{name}[{index}] is {label}, a fraction. Labels are strings, integers or booleans.")
    if isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label)):
        return label
    raise InputError(
        f"{name}[{index}] is {label!r:.60}, so the label is missing or unusable. "
        "Give a string, an integer or a boolean, or remove the row."
    )
