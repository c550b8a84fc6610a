"""Skips or refuses the rows from which nothing can be learned: totals, blank answers and failed formulas."""

import re

from textclf.errors import InputError, option
from textclf.readers.columns.choose import Choice
from textclf.readers.options import Request
from textclf.readers.table import DATAFRAME, Table, counted

_TOTAL = re.compile(r"(?i)\s*((grand )?totals?|sum|summe|gesamt|totale|итого|合计|总计|合計|총계):?\s*")
_FORMULA_ERRORS = {"#N/A", "#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}


def drop_unusable_rows(table: Table, choice: Choice, request: Request) -> None:
    if table.format == "excel":
        _drop_formula_errors(table, choice, request)
    if request.predicting or not choice.label:
        return
    undecided = table.questions.get(choice.label[0])
    if undecided:
        table.drop({row: undecided[line] for row, line in enumerate(table.origin.lines) if line in undecided})
    is_file = not table.fixed and table.format != DATAFRAME
    if request.labels == "required" and is_file and not all(table.columns[choice.label[0]]):
        _drop_blank_rows(table, choice)


def _drop_blank_rows(table: Table, choice: Choice) -> None:
    """Those without a label that have no text either, as a survey that was broken off, or that end in a total."""
    columns = [table.strings(column) for column in (*choice.text, *choice.label)]
    contents = ["".join(cells).strip() for cells in zip(*columns, strict=True)]
    reasons = {row: "it has neither text nor label" for row, content in enumerate(contents) if not content}
    if contents and _TOTAL.fullmatch(contents[-1]):
        reasons[len(table) - 1] = "a row of totals"
    table.drop(reasons)


def _drop_formula_errors(table: Table, choice: Choice, request: Request) -> None:
    def failed(columns: list[int]) -> dict[int, str]:
        cells = (enumerate(table.strings(column)) for column in columns)
        return {row: cell for column in cells for row, cell in column if cell in _FORMULA_ERRORS}

    texts, labels = failed(choice.text), failed(choice.label)
    if request.predicting:
        if texts:
            message = f"The text is a formula's error, such as #NAME?, in {counted(len(texts), 'row')} "
            table.warn("error_cells", f"{message}(first: {table.place(min(texts))}). Repair those cells.")
        return
    if labels and request.labels == "required" and not request.skips_nan_labels:
        row = min(labels)
        remedy = f"Repair it, or add {option('nan_labels', 'skip')} if such rows have no label."
        raise InputError(f"{table.place(row)}: the label is {labels[row]}, a formula's error. {remedy}")
    table.drop(dict.fromkeys(texts | labels, "its text or label is a formula's error"))
