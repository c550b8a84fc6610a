"""Reads back the tables that the commands write, so that they need no flag."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, cast

from textclf.errors import InputError, option
from textclf.readers.columns.feature_columns import split_kind
from textclf.readers.columns.names import BY_A_MODEL, LABELLED_BY, PREDICTED_BY, SUGGESTED_AS, label_rank
from textclf.readers.corpus import Cell, Column, Layout, column_name
from textclf.readers.labels.keys import label_key
from textclf.readers.labels.parse import RowLabels, is_written_list, read_labels
from textclf.readers.options import Request
from textclf.readers.table import Table, cell_text
from textclf.support.spreadsheets import original

#: The column that says which others the model read, as a `Layout` in JSON. A plain text needs none.
PREDICTED_FROM = "predicted_from"
#: What a person types between the labels of one row.
LABEL_SEPARATORS = re.compile("[,;|，、]")
NOT_FILLED_IN = "the label is not filled in"

# The columns that hold a model's answer. If a file has several, the last is the newest.
_ANSWER = re.compile(r"predicted_label(_\d+)?|new_label|suggested")
_ABOUT_THE_ANSWER = re.compile(r"predicted_.+|old_label|new_label|suggested")
_LEAST_SHARE_OF_LABELS = 0.25
# Each command's file has one of these sets of columns.
_SIGNATURES = (
    {SUGGESTED_AS},
    {LABELLED_BY, "label"},
    {"predicted_score"},
    {PREDICTED_FROM},
    {"old_label", "new_label", "place"},
    {"suggested", "score", "place"},
)


def is_own_file(table: Table) -> bool:
    return any(names <= {*(table.names or ())} for names in _SIGNATURES)


def unfilled_error(table: Table) -> InputError:
    return InputError(f"{table.name}: no row has a label yet. Fill in the column of labels, and save the file.")


def read_back(table: Table, request: Request) -> Request:
    """Undo what writing did to the table's cells, and give the request for the columns that they came from."""
    if request.from_fit or not is_own_file(table):
        return request
    _unescape(table)
    if request.predicting and not request.earlier and LABELLED_BY not in (table.names or ()):
        return request
    written = _written_layout(table)
    request = replace(request, earlier=_joined_layout(request.earlier, written, table.names or []))
    return request if request.predicting else _with_labels(table, request, written)


def _unescape(table: Table) -> None:
    """Only delimited text is escaped. But it may have been saved as a workbook since, and its labels must survive."""
    is_delimited = table.format in ("csv", "tsv")
    table.names = [original(name) if is_delimited else name for name in table.names or ()]
    for column, name in enumerate(table.names):
        if is_delimited or label_rank(name) is not None or _ANSWER.fullmatch(name):
            table.columns[column] = [
                original(cell) if type(cell) is str and cell.startswith("'") else cell for cell in table.columns[column]
            ]


def _written_layout(table: Table) -> Layout:
    """Every row has it, so that any may be deleted, but only the first has the hierarchy."""
    names, layout = table.names or [], Layout()
    cells = table.strings(names.index(PREDICTED_FROM)) if PREDICTED_FROM in names else []
    for cell in dict.fromkeys(cell for cell in cells if cell.startswith('{"text_columns"')):
        try:
            layout.update(json.loads(cell))
        except ValueError:
            raise InputError(
                f"{table.place(cells.index(cell))}: {PREDICTED_FROM!r} was edited, and no longer says which columns "
                "the model read. Empty that cell."
            ) from None
    return layout


def _joined_layout(earlier: Layout, written: Layout, names: list[str]) -> Layout:
    """A model or an earlier file decides which roles there are, and this file says what it calls their columns."""
    if not earlier:
        return written
    layout: dict[str, Any] = dict(earlier)
    for role in layout.keys() & written.keys() & {"text_columns", "pair_column", "parent_columns"}:
        if not {*([layout[role]] if role == "pair_column" else layout[role])} <= {*names}:
            layout[role] = written.get(role)
    if features := earlier.get("feature_columns"):
        layout["feature_columns"] = [{**feature, "column": column_name(feature["column"])} for feature in features]
    return cast(Layout, layout)


def _with_labels(table: Table, request: Request, written: Layout) -> Request:
    names, asked = table.names or [], request.label_column
    answer = next((name for name in reversed(names) if _ANSWER.fullmatch(name)), None)
    if request.other_targets:
        answer = f"predicted_{asked}" if f"predicted_{asked}" in names else None
    answers, are_lists = read_labels(table, [names.index(answer)], Request()) if answer else ([], False)
    known = {label_key(label) for row in answers for label in (row if isinstance(row, list) else [row]) if label}
    known |= {label_key(path[-1]) for path in written.get("label_paths", {}).values()}
    is_elsewhere = str(asked) not in names and not str(asked).isdecimal() and not request.other_targets
    is_for_labelling = SUGGESTED_AS in names or LABELLED_BY in names
    if LABELLED_BY in names and "label" in names:
        table.model_answers = _model_answers(table, answers)
        _mark_corrections(table)
    if is_for_labelling and "label" in names and is_elsewhere:
        # A flag that names another column is meant for the files beside this one.
        candidates = ["label"]
    else:
        candidates = _true_label_columns(table, request, known) if asked is None else [str(asked)]
    if not candidates and answer and not is_for_labelling:
        # Where labels are optional, as for `compare`, a model's answers are none.
        label: str | None = answer
        if request.labels == "required":
            if not (request.earlier or written):
                _refuse_rival(table, answer)
            candidates = [answer]
            message = f"{table.name}: the labels are a model's answers, in {answer!r}."
            table.warn("predicted_labels", f"{message} Unless someone has corrected them, they repeat its mistakes.")
    else:
        label = candidates[0] if len(candidates) == 1 and candidates[0] in names else None
    if label or asked is None:
        _blank_answers(table, [*candidates, *(name for name in request.expected_names if name != answer)])
    if label is None:
        return request
    column = names.index(label)
    if are_lists and not request.label_separator:
        table.columns[column] = [_as_list(cell, known) for cell in table.columns[column]]
    if request.labels == "required":
        empty = (row for row, cell in enumerate(table.strings(column)) if not cell.strip())
        table.unanswered = dict.fromkeys(empty, NOT_FILLED_IN) | table.unanswered
    if parents := request.parent_columns or request.earlier.get("parent_columns"):
        paths = written.get("label_paths", {}) | request.earlier.get("label_paths", {})
        _fill_in_parents(table, column, parents, paths, always=label == answer)
    return replace(request, label_column=table.reference(column))


def by_a_model(table: Table) -> list[bool]:
    """For each row, whether a model gave its label."""
    names = table.names or []
    cells = table.strings(names.index(LABELLED_BY)) if LABELLED_BY in names else [""] * len(table)
    return [cell.strip().lower().startswith(BY_A_MODEL) for cell in cells]


def _model_answers(table: Table, predicted: list[RowLabels]) -> tuple[Table, list[RowLabels]]:
    """The rows that a model was asked about, and its answers. They count even if they are none, or were corrected."""
    asked, names = table.copy(), table.names or []
    if predicted and PREDICTED_BY in names:
        rows = [row for row, model in enumerate(table.strings(names.index(PREDICTED_BY))) if model.strip()]
    else:
        predicted = read_labels(table, [names.index("label")], Request())[0]
        rows = list(compress(range(len(table)), by_a_model(table)))
    asked.take(rows)
    return asked, [predicted[row] for row in rows]


def _mark_corrections(table: Table) -> None:
    """Whoever corrects a model's label seldom changes `labelled_by`. The label is theirs, but no fair sample."""
    names = table.names or []
    if not {PREDICTED_BY, "predicted_label"} <= {*names}:
        return
    cells = zip(
        by_a_model(table), *(table.strings(names.index(name)) for name in ("label", "predicted_label")), strict=True
    )
    corrected = {
        row
        for row, (is_models, label, answer) in enumerate(cells)
        if is_models and label.strip() not in ("", answer.strip())
    }
    if corrected and SUGGESTED_AS not in names:
        names.append(SUGGESTED_AS)
        table.columns.append([""] * len(table))
    for name, value in {LABELLED_BY: "", SUGGESTED_AS: "reviewed"}.items() if corrected else ():
        column = names.index(name)
        table.columns[column] = [value if row in corrected else cell for row, cell in enumerate(table.columns[column])]


def _refuse_rival(table: Table, answer: str) -> None:
    """Another program may have written the answers, in other words than the true labels."""
    others = (name for name in table.names or () if not _ABOUT_THE_ANSWER.fullmatch(name))
    if rival := next((name for name in others if label_rank(name) is not None), None):
        raise InputError(
            f"{table.name}: the labels could be those in {rival!r}, or a model's answers in {answer!r}. "
            f"Name one with {option('label_column')}."
        )


def _true_label_columns(table: Table, request: Request, known: set[str]) -> list[str]:
    """Those that hold the labels which the input came with, and not a model's answers."""
    taken = {*request.parent_columns, *request.earlier.get("parent_columns", ())}
    others = [name for name in table.names or () if name not in taken and not _ABOUT_THE_ANSWER.fullmatch(name)]
    remembered = list(map(column_name, request.earlier.get("label_columns", ())))
    if remembered and {*remembered} <= {*others}:
        return remembered

    def holds_labels(name: str) -> bool:
        cells = [cell for cell in table.strings((table.names or []).index(name)) if cell.strip()]
        firsts = {cell: LABEL_SEPARATORS.split(cell, maxsplit=1)[0].strip("['\"]") for cell in set(cells)}
        found = {cell for cell, first in firsts.items() if label_key(cell) in known or label_key(first) in known}
        # A poor model gives few of the labels. But an id or a text may be a label by chance.
        share = 0 if label_rank(name) is not None else _LEAST_SHARE_OF_LABELS
        return sum(cell in found for cell in cells) > share * len(cells)

    named = [name for name in others if label_rank(name) == 0]
    # A column that is named after a label marks its rows with 0 or 1.
    return named or [name for name in others if label_key(name) in known or holds_labels(name)]


def _blank_answers(table: Table, wanted: list[str]) -> None:
    """So that no column of the model's own is guessed to be the text or the label."""
    kept = {split_kind(name)[0] for name in wanted}
    for column, name in enumerate(table.names or ()):
        if _ABOUT_THE_ANSWER.fullmatch(name) and name not in kept:
            table.columns[column] = [""] * len(table)


def _as_list(cell: Cell, known: set[str]) -> Cell:
    """textclf writes several labels as a JSON list, and a person types them with commas."""
    if not isinstance(cell, str) or not cell.strip() or cell.strip() == "[]" or is_written_list(cell):
        return cell
    return json.dumps([cell] if label_key(cell) in known else LABEL_SEPARATORS.split(cell.strip("[]")))


def _fill_in_parents(
    table: Table, label_column: int, parents: Sequence[Column], paths: dict[str, list[str]], *, always: bool
) -> None:
    """Whoever labels a row gives its parents only if the label is new."""
    names = table.names or []
    if any(str(parent).isdecimal() for parent in parents):
        return
    for parent in parents:
        if parent not in names:
            names.append(str(parent))
            table.columns.append([""] * len(table))
    numbers = [*(names.index(str(parent)) for parent in parents), label_column]
    levels = [list(table.columns[number]) for number in numbers]
    by_key = {label_key(label): path for label, path in paths.items() if len(path) == len(levels)}
    for row, cell in enumerate(levels[-1]):
        label = cell[0] if isinstance(cell, list) and len(cell) == 1 else cell
        if path := by_key.get(label_key(cell_text(label))):
            for level, name in zip(levels, path, strict=True):
                # A label that occurs under several parents is known by its whole path, and read by its last name.
                if always or level is levels[-1] or not cell_text(level[row]).strip():
                    level[row] = name
    for number, level in zip(numbers, levels, strict=True):
        table.columns[number] = level
