"""Turns the cells of a label column, or of several 0/1 columns, into a label or a list of labels per row."""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

from textclf.errors import InputError
from textclf.readers.labels.keys import BITS, label_key, spelling
from textclf.readers.options import Request
from textclf.readers.table import DATAFRAME, HALF_CHARACTER, Table, cell_text, shorten

_LIST_CELL = re.compile(r"""\[[^\[\]]*\]|\[\s*['"].*\]|\(\s*(['"].*)?\)|\{\s*(['"].*)?\}|set\(\)""", re.DOTALL)
# Brackets around one bare word, as in "[bug]", may just be how the label is written.
_SURELY_A_LIST = re.compile(r"""[\[({]['"\])}]|.*,|\[[\d. ]*[\d.] +\d""", re.DOTALL)
_MARKS = {**BITS, "yes": True, "x": True, "no": False, "": False}


def read_labels(table: Table, columns: list[int], request: Request) -> tuple[list[Any], bool]:
    """A label, a list of labels or None for each row, and whether they are lists."""
    if len(columns) > 1:
        return _marked_labels(table, columns), True
    cells = table.columns[columns[0]]
    separator = request.label_separator or request.like.get("label_separator")
    separator = "\t" if separator == "\\t" else separator
    as_given = table.format == DATAFRAME
    if not table.typed:
        distinct = set(cells)
        lists = _are_written_lists(distinct)
        meanings = {cell: _label(_parse_list(cell) if lists else cell, separator, False) for cell in distinct}
        labels = list(map(meanings.__getitem__, cells))
        listed = any(isinstance(label, list) for label in meanings.values())
    else:
        if not as_given and _are_written_lists({cell for cell in cells if isinstance(cell, str)}):
            cells = [_parse_list(cell) if isinstance(cell, str) else cell for cell in cells]
        json_words = {True: "true", False: "false"} if table.encoding else {}
        labels = [_label(json_words.get(c, c) if isinstance(c, bool) else c, separator, as_given) for c in cells]
        listed = any(isinstance(label, list) for label in labels)
    if listed:
        labels = [label if label is None or isinstance(label, list) else [label] for label in labels]
        labels = _from_indicators(table, labels) or labels
    return labels, listed


def _from_indicators(table: Table, labels: list[Any]) -> list[Any] | None:
    """Read lists such as [0, 1, 1], all of one length, as marking the labels 1 and 2. None for any other lists."""
    rows = [row for row in labels if row is not None]
    if len(lengths := set(map(len, rows))) != 1 or min(lengths) < 2:
        return None
    bits = {mark: BITS.get(label_key(mark)) for mark in {mark for row in rows for mark in row}}
    if None in bits.values():
        return None
    message = f"{table.name}: each row's labels are {min(lengths):,} marks of 0 or 1, so a label is a position from 0."
    table.warn("indicator_labels", f"{message} To name the positions, add --label-names FILE.")
    return [row and [str(position) for position, mark in enumerate(row) if bits[mark]] for row in labels]


def _label(cell: Any, separator: str | None, as_given: bool) -> Any:
    if isinstance(cell, dict):
        if "choices" in cell:
            cell = cell["choices"]
        elif all(isinstance(score, int | float | None) for score in cell.values()):
            cell = [name for name, score in cell.items() if score and score >= 0.5]
    if isinstance(cell, str) and separator:
        cell, as_given = cell.split(separator), False
    if isinstance(cell, list):
        return [label for item in cell if (label := _one_label(item, as_given)) is not None]
    return _one_label(cell, as_given)


def _one_label(cell: Any, as_given: bool) -> Any:
    if isinstance(cell, dict):
        cell = next((cell[key] for key in ("label", "name", "value") if key in cell), cell)
    text = cell_text(cell)
    label = spelling(text if text.isascii() else HALF_CHARACTER.sub("\ufffd", text))
    if label and as_given and isinstance(cell, str | int | float):
        return cell
    return label or None


def _are_written_lists(cells: set[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    return all(map(_LIST_CELL.fullmatch, filled)) and any(map(_SURELY_A_LIST.match, filled))


def _parse_list(cell: str) -> Any:
    """pandas saves a list, tuple or set as Python spells it, an array without commas; people leave out the quotes."""
    written = cell.strip()
    if written in ("()", "{}", "set()"):
        return []
    if re.fullmatch(r"\[[-\d.\s]*\]", written):
        # NumPy writes 1.0 as "1.".
        return [number.removesuffix(".") for number in written[1:-1].split()]
    if "'" in written or '"' in written:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            with warnings.catch_warnings(action="ignore"):
                parsed = ast.literal_eval(re.sub(r"(?<=')\s+(?=')", ",", written))
            if isinstance(parsed, set):
                return sorted(parsed, key=str)
            return list(parsed) if isinstance(parsed, tuple) else parsed
    return written[1:-1].split(",") if written.startswith("[") else cell


def _marked_labels(table: Table, columns: list[int]) -> list[list[str]]:
    labels: list[list[str]] = [[] for _ in range(len(table))]
    for column in columns:
        name, cells = str(table.reference(column)), table.strings(column)
        marks = {cell: _MARKS.get(label_key(cell).lower()) for cell in set(cells)}
        for row, cell in enumerate(cells):
            if marks[cell] is None:
                raise InputError(
                    f"{table.place(row)}: {table.title(column)} holds {shorten(cell)!r}. With several label columns, "
                    "each cell must be 0 or 1. Correct it, or give --label-column one column."
                )
            if marks[cell]:
                labels[row].append(name)
    return labels
