"""Turns the cells of a label column, or of several 0/1 columns, into a label or a list of labels per row."""

import ast
import json
import re
import warnings
from contextlib import suppress

from textclf.errors import InputError, option
from textclf.readers.corpus import Cell
from textclf.readers.labels.keys import INDICATORS, Label, clean_label, label_key
from textclf.readers.labels.missing import NoneApplies
from textclf.readers.options import Request
from textclf.readers.table import DATAFRAME, SURROGATE, Table, cell_text, shorten

#: A row's label, its list of labels, or None if the cell is empty.
RowLabels = Label | list[Label] | None

_LIST_CELL = re.compile(r"""\[[^\[\]]*\]|\[\s*['"].*\]|\(\s*(['"].*)?\)|\{\s*(['"].*)?\}|set\(\)""", re.DOTALL)
# Brackets around one bare word, as in "[bug]", may just be how the label is written.
_SURELY_A_LIST = re.compile(r"""[\[({]['"\])}]|.*,|\[[\d. ]*[\d.] +\d""", re.DOTALL)
_QUOTED_LIST = re.compile(r"""\s*(\[\s*\{?|\{)\s*['"].*[\]}]\s*$""", re.DOTALL)
_MARKED = {**INDICATORS, "yes": True, "x": True, "no": False, "": False}


def read_labels(table: Table, columns: list[int], request: Request) -> tuple[list[RowLabels], bool]:
    """Each row's labels, and whether they are lists."""
    if len(columns) > 1:
        return [*_from_indicator_columns(table, columns)], True
    cells = table.columns[columns[0]]
    separator = request.label_separator or request.earlier.get("label_separator")
    separator = "\t" if separator == "\\t" else separator
    keep_type = table.format == DATAFRAME
    if table.typed:
        if not keep_type:
            written = _written_lists({cell for cell in cells if isinstance(cell, str)})
            cells = [written.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
        # Of the typed formats only JSON has an encoding, and it spells true and false in lower case.
        cells = [str(cell).lower() if isinstance(cell, bool) and table.encoding else cell for cell in cells]
        labels = [_labels_in(cell, separator, keep_type=keep_type) for cell in cells]
        multi_label = any(isinstance(label, list) for label in labels)
    else:
        distinct = set(strings := table.strings(columns[0]))
        written = _written_lists(distinct)
        parsed = {cell: _labels_in(written.get(cell, cell), separator) for cell in distinct}
        labels = list(map(parsed.__getitem__, strings))
        multi_label = any(isinstance(label, list) for label in parsed.values())
    if multi_label:
        labels = [label if label is None or isinstance(label, list) else [label] for label in labels]
        labels = _from_indicator_lists(table, labels) or labels
    return labels, multi_label


def _from_indicator_lists(table: Table, labels: list[RowLabels]) -> list[RowLabels] | None:
    """Read lists such as [0, 1, 1], all of one length, as marking the labels 1 and 2. None for any other lists."""
    rows = [row for row in labels if isinstance(row, list)]
    if len(lengths := set(map(len, rows))) != 1 or min(lengths) < 2:
        return None
    is_set = {mark: INDICATORS.get(label_key(mark)) for mark in {mark for row in rows for mark in row}}
    if None in is_set.values():
        return None
    message = f"{table.name}: each row's labels are {min(lengths):,} marks of 0 or 1, so a label is a position from 0."
    table.warn("indicator_labels", f"{message} To name the positions, add {option('label_names', 'FILE')}.")
    return [
        ([str(at) for at, mark in enumerate(row) if is_set[mark]] or NoneApplies()) if isinstance(row, list) else row
        for row in labels
    ]


def _labels_in(cell: Cell, separator: str | None, *, keep_type: bool = False) -> RowLabels:
    if isinstance(cell, list) and len(cell) == 1 and isinstance(cell[0], dict) and "taxonomy" in cell[0]:
        cell = cell[0]
    if isinstance(cell, dict):
        if "choices" in cell:
            cell = cell["choices"]
        elif isinstance(paths := cell.get("taxonomy"), list):
            cell = [" > ".join(map(str, path)) if isinstance(path, list) else path for path in paths]
        elif len(cell) == 1 and isinstance(only := next(iter(cell.values())), list):
            cell = only
        elif all(isinstance(score, int | float | None) for score in cell.values()):
            marked = [name for name, score in cell.items() if isinstance(score, int | float) and score >= 0.5]
            if cell and not marked:
                return NoneApplies()
            cell = marked
    if isinstance(cell, str) and separator:
        cell, keep_type = cell.split(separator), False
    if isinstance(cell, list):
        return [label for item in cell if (label := _one_label(item, keep_type)) is not None]
    return _one_label(cell, keep_type)


def _one_label(cell: Cell, keep_type: bool) -> Label | None:
    if isinstance(cell, dict):
        cell = next((cell[key] for key in ("label", "name", "value") if key in cell), cell)
    text = cell_text(cell)
    label = clean_label(text if text.isascii() else SURROGATE.sub("\ufffd", text))
    if label and keep_type and isinstance(cell, str | int | float):
        return cell
    return label or None


def is_written_list(cell: str) -> bool:
    """Whether the cell is a list or an object in JSON's or Python's spelling, whatever the cells around it are."""
    return _QUOTED_LIST.match(cell) is not None and isinstance(_parse_list(cell), list | dict)


def _written_lists(cells: set[str]) -> dict[str, Cell]:
    """What the cells that spell a list stand for. Label Studio writes one label bare, and several as JSON."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    all_lists = all(map(_LIST_CELL.fullmatch, filled)) and any(map(_SURELY_A_LIST.match, filled))
    return {cell: _parse_list(cell) for cell in cells if all_lists or is_written_list(cell)}


def _parse_list(cell: str) -> Cell:
    """pandas saves a list, tuple or set as Python spells it, an array without commas; people leave out the quotes."""
    written = cell.strip()
    if written in ("()", "{}", "set()"):
        return []
    if re.fullmatch(r"\[[-\d.\s]*\]", written):
        # NumPy writes 1.0 as "1.".
        return [number.removesuffix(".") for number in written[1:-1].split()]
    if "'" in written or '"' in written:
        with suppress(ValueError, RecursionError):
            return json.loads(written)
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            with warnings.catch_warnings(action="ignore"):
                parsed = ast.literal_eval(re.sub(r"(?<=')\s+(?=')", ",", written))
            if isinstance(parsed, set):
                return sorted(parsed, key=str)
            return list(parsed) if isinstance(parsed, tuple) else parsed
    return written[1:-1].split(",") if written.startswith("[") else cell


def _from_indicator_columns(table: Table, columns: list[int]) -> list[list[Label]]:
    """Each row's labels, from 0/1 columns that are named after them."""
    labels: list[list[Label]] = [[] for _ in range(len(table))]
    for column in columns:
        name, cells = str(table.reference(column)), table.strings(column)
        marks = {cell: _MARKED.get(label_key(cell).lower()) for cell in set(cells)}
        for row, cell in enumerate(cells):
            if marks[cell] is None:
                raise InputError(
                    f"{table.place(row)}: {table.column_title(column)} holds {shorten(cell)!r}. With several label "
                    f"columns, each cell must be 0 or 1. Correct it, or give {option('label_column')} one column."
                )
            if marks[cell]:
                labels[row].append(name)
    return [row or NoneApplies() for row in labels]
