"""Takes the texts, and any feature columns, out of a caller's frame or list of dicts."""

import logging
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from textclf.errors import InputError
from textclf.readers import Layout, Text
from textclf.readers.columns.feature_columns import with_feature_values
from textclf.readers.corpus import Cell, Column, FeatureColumn, Origin
from textclf.readers.features import column_name, features_of
from textclf.readers.formats.frames import is_dataframe, plain_cell, read_dataframe
from textclf.readers.labels.keys import clean_label
from textclf.readers.read import as_columns, make_request, to_corpus
from textclf.readers.table import DATAFRAME, Table, cell_text, listed
from textclf.runtime.arguments import as_rows, as_texts

_NamedCells = dict[str, Sequence[Cell]]


def texts_to_predict(given: Any, layout: Layout, name: str = "X") -> list[Text]:
    """`layout` is that of the model's training data. No column is guessed, and no error quotes a cell."""
    features = layout.get("feature_columns", [])
    is_table = features or _are_dicts(given) or ("text_columns" in layout and _has_several_columns(given))
    if (columns := _named_cells(given, name) if is_table else None) is None:
        return as_texts(given, name)

    def cells(column: Column, *other_names: str) -> Sequence[Cell]:
        for key in (column_name(column), *other_names):
            if key in columns:
                return columns[key]
        raise InputError(f"{name} has no column {column_name(column)!r}, which the model reads. Add it.")

    text_columns = layout.get("text_columns") or ["text"]
    if "text" in columns and not columns.keys() >= set(map(column_name, text_columns)):
        text_columns = ["text"]
    parts = zip(*map(cells, text_columns), strict=True)
    texts: list[Text] = [" ".join(filter(None, map(cell_text, row))) for row in parts]
    if "pair_column" in layout:
        pairs = map(cell_text, cells(layout["pair_column"], "pair"))
        texts = [(str(text), pair) for text, pair in zip(texts, pairs, strict=True)]
    if not features:
        return texts
    return with_feature_values(texts, features, [cells(item["column"]) for item in features], f"{name}[{{}}]".format)[0]


def layout_of(given: Any, text_column: str | Sequence[str] | None, feature_columns: Sequence[str] | None) -> Layout:
    """That of the `X` of `fit`. By default a table's text is detected, and its other columns are all features."""
    columns = _named_cells(given, "X")
    if columns is None and isinstance(given, list) and given and (row := features_of(given[0])):
        # These come from `read`, which has made each value a number or a category.
        numbers = {name for text in given for name, value in (features_of(text) or {}).items() if type(value) is float}
        kinds = [FeatureColumn(column=name, kind="number" if name in numbers else "category") for name in row]
        return Layout(feature_columns=kinds)
    if columns is None and feature_columns:
        raise InputError("feature_columns names columns, but X has none. Pass a DataFrame or a list of dicts.")
    if columns is None or (len(columns) == 1 and not (feature_columns or _are_dicts(given))):
        return Layout()

    def read(features: Sequence[Column]) -> Layout:
        origin = Origin("X", range(len(next(iter(columns.values())))), "position")
        table = Table(DATAFRAME, origin, list(columns.values()), list(columns), typed=True)
        try:
            corpus = to_corpus([table], make_request(text_column=text_column, feature_column=features, labels="ignore"))
        except InputError as error:
            advice = " In Python, the parameters are text_column and feature_columns." * ("--" in str(error))
            raise InputError(f"{error}{advice}") from None
        if features:
            logging.getLogger("textclf").info("Read %s", corpus.describe())
        found = corpus.layout
        return Layout(text_columns=found["text_columns"], feature_columns=found.get("feature_columns", []))

    if feature_columns is not None:
        return read(as_columns(feature_columns))
    text_columns = read(())["text_columns"]
    return read([column for column in columns if column not in text_columns])


def as_parents(given: Any, row_count: int) -> tuple[list[Column], list[tuple[str, ...]]]:
    """The names of the levels, and each row's parents: from one column, or from a table with the coarsest first."""
    named = _named_cells(given, "parents")
    rows = list(zip(*named.values(), strict=True)) if named else as_rows(given, "parents")
    rows = [row if isinstance(row, list | tuple) else [row] for row in rows]
    if len(rows) != row_count or len(set(map(len, rows))) != 1 or not rows[0]:
        raise InputError(f"parents must have a row for each of the {row_count} texts, all with as many levels.")
    names: list[Column] = [f"level {number + 1}" for number in range(len(rows[0]))]
    if named or isinstance(getattr(given, "name", None), str):
        names = list(named or [given.name])
    return names, [tuple(clean_label(cell_text(_cell(cell))) for cell in row) for row in rows]


def _has_several_columns(given: Any) -> bool:
    return tuple(getattr(given, "shape", ()))[1:] > (1,)


def _are_dicts(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and isinstance(given[0], Mapping)


def _named_cells(given: Any, name: str) -> _NamedCells | None:
    """The columns of a pandas, polars or Arrow table, or of a list of dicts. None for anything else."""
    if _are_dicts(given):
        for index, row in enumerate(given):
            if not isinstance(row, Mapping):
                raise InputError(f"{name}[{index}] is not a dict, unlike the first row. Give every row as one.")
        keys = dict.fromkeys(key for row in given for key in row)
        return {str(key): [_cell(row.get(key)) for row in given] for key in keys}
    names = getattr(given, "column_names", None) or list(getattr(given, "columns", ()))
    if not names:
        return None
    if repeated := [str(item) for item in dict.fromkeys(names) if names.count(item) > 1]:
        raise InputError(f"{name} has several columns named {listed(repeated)}. Give each a name of its own.")
    cells = read_dataframe(given).columns if is_dataframe(given) else [as_rows(given[item], name) for item in names]
    return dict(zip(map(str, names), cells, strict=True))


def _cell(value: Any) -> Cell:
    # A dict from a DataFrame may hold pandas's own missing value, which cannot be compared.
    return None if value is getattr(sys.modules.get("pandas"), "NA", None) else plain_cell(value)
