"""Takes the texts, and any feature columns, out of a caller's frame or list of dicts."""

import logging
import sys
from collections.abc import Mapping, Sequence
from typing import Any, cast

from textclf.data.arguments import as_list, as_texts
from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.readers import Layout, Text
from textclf.readers.columns.feature_columns import feature_values
from textclf.readers.corpus import Cell, Column, Origin, TableRow, column_name
from textclf.readers.labels.keys import clean_label
from textclf.readers.table import DATAFRAME, Table, cell_text, listed

_NamedCells = dict[str, Sequence[Cell]]
_ABOUT_COLUMNS = ("text_columns", "pair_column", "feature_columns")


def as_rows(given: Any, layout: Layout, name: str = "X") -> Rows:
    """`layout` is that of the model's training data. No column is guessed, and no error quotes a cell."""
    features = layout.get("feature_columns", [])
    is_table = features or _are_dicts(given) or ("text_columns" in layout and _has_several_columns(given))
    if (columns := _named_cells(given, name) if is_table else None) is None:
        return Rows(as_texts(given, name))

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
    values, _ = feature_values(features, [cells(item["column"]) for item in features], lambda row: f"{name}[{row}]")
    return Rows(texts, values)


def layout_of(given: Any, text_column: str | Sequence[str] | None, feature_columns: Sequence[str] | None) -> Layout:
    """That of the `X` of `fit`. By default a table's text is detected, and its other columns are all features."""
    # The readers are imported late, since predicting on plain texts needs none.
    from textclf.readers.read import as_columns, make_request, to_corpus

    if (read_as := layout_from_read(given)) and feature_columns is None:
        return cast(Layout, {key: value for key, value in read_as.items() if key in _ABOUT_COLUMNS})
    columns = _named_cells(given, "X")
    if columns is None and feature_columns:
        raise InputError("feature_columns names columns, but X has none. Pass a DataFrame or a list of dicts.")
    if columns is None or (len(columns) == 1 and not (feature_columns or _are_dicts(given))):
        return Layout()

    def read(features: Sequence[Column]) -> Layout:
        origin = Origin("X", range(len(next(iter(columns.values())))), "position")
        table = Table(DATAFRAME, origin, list(columns.values()), list(columns), typed=True)
        request = make_request(text_column=text_column, feature_column=features, labels="ignore", from_fit=True)
        corpus = to_corpus([table], request)
        if features:
            logging.getLogger("textclf").info("Read %s", corpus.describe())
        found = corpus.layout
        return Layout(text_columns=found["text_columns"], feature_columns=found.get("feature_columns", []))

    if feature_columns is not None:
        return read(as_columns(feature_columns))
    text_columns = read(())["text_columns"]
    return read([column for column in columns if column not in text_columns])


def layout_from_read(given: Any) -> Layout:
    """That of rows which `read` gave with the feature columns that it was asked for. Empty for any others."""
    return row.layout if isinstance(row := _first_row(given), TableRow) else Layout()


def as_parents(given: Any, row_count: int) -> tuple[list[Column], list[tuple[str, ...]]]:
    """The names of the levels, and each row's parents: from one column, or from a table with the coarsest first."""
    named = _named_cells(given, "parents")
    rows = list(zip(*named.values(), strict=True)) if named else as_list(given, "parents")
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
    return isinstance(_first_row(given), Mapping)


def _first_row(given: Any) -> object:
    """Of a sequence, an array or a Series."""
    is_column = isinstance(given, list | tuple) or getattr(given, "ndim", 0) == 1
    return next(iter(given), None) if is_column else None


def _named_cells(given: Any, name: str) -> _NamedCells | None:
    """The columns of a pandas, polars or Arrow table, or of a list of dicts. None for anything else."""
    from textclf.readers.formats.frames import is_dataframe, read_dataframe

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
    cells = read_dataframe(given).columns if is_dataframe(given) else [as_list(given[item], name) for item in names]
    return dict(zip(map(str, names), cells, strict=True))


def _cell(value: Any) -> Cell:
    from textclf.readers.formats.frames import as_cell

    # A dict from a DataFrame may hold pandas's own missing value, which cannot be compared.
    return None if value is getattr(sys.modules.get("pandas"), "NA", None) else as_cell(value)
