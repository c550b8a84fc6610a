"""Writes a table as an Excel workbook that is fit to hand over. A text never becomes a formula."""

import datetime
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from rich.cells import cell_len

from textclf.errors import InputError

from .display.terminal import to_json

EXCEL_CELL = 32_767
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384
# In characters. The first rows decide a column's width.
_WIDTHS, _MEASURED_ROWS = (8, 70), 500
_DATE_FORMATS = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)([.][0-9]+)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2})?)?")
# Excel keeps this many, so a longer id is written as text.
_DIGITS = 15


def write_workbook(
    file: BinaryIO, rows: Iterable[Sequence[object]], out: Path, choices: Mapping[str, list[str]], sheet_name: str
) -> None:
    """The first row is the header. The columns named in `choices` are drop-down lists."""
    import xlsxwriter

    from textclf.readers.columns.own_files import PREDICTED_FROM

    # Built in memory, so that a full disk fails in our own write, as an OSError.
    buffer, row = io.BytesIO(), 0
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet, bold = workbook.add_worksheet(sheet_name), workbook.add_format({"bold": 1})
        shown_as = cache(lambda pattern: pattern and workbook.add_format({"num_format": pattern}))
        header, widths = list[object](), list[int]()
        for row, values in enumerate(rows):
            if row >= _EXCEL_ROWS or len(values) > _EXCEL_COLUMNS:
                raise InputError(f"{out}: the rows or the columns do not fit a sheet. Use .csv or .jsonl.")
            if not row:
                # A filter's button takes some room.
                header, widths = list(values), [cell_len(str(name)) + 3 for name in values]
            for column, value in enumerate(values):
                if len(shown := f"{value:.6g}" if isinstance(value, float) else cell_text(value)) > EXCEL_CELL:
                    raise InputError(
                        f"{out}, row {row + 1}: {header[column]!r} has {len(shown):,} characters, and a cell holds "
                        f"{EXCEL_CELL:,}. Use .csv or .jsonl."
                    )
                _write_cell(sheet, row, column, value, bold if not row else shown_as(_pattern(value)))
                if row < _MEASURED_ROWS:
                    widths[column] = max(widths[column], cell_len(shown[: _WIDTHS[1]]))
        for name, options in choices.items():
            widths[header.index(name)] = max(map(cell_len, options)) + 2
            _add_drop_down(workbook, sheet, header.index(name), row, options)
        # Whoever labels a text must see all of it. A label such as 007 must stay as it is typed.
        style = workbook.add_format({"text_wrap": 1, "valign": "top"}) if choices else None
        as_text = workbook.add_format({"num_format": "@", "valign": "top", "bg_color": "#FFF8DC"})
        for column, width in enumerate(widths):
            width = min(max(width + 1, _WIDTHS[0]), _WIDTHS[1])
            sheet.set_column(column, column, width, as_text if header[column] in choices else style)
        if PREDICTED_FROM in header:
            column = header.index(PREDICTED_FROM)
            sheet.set_column(column, column, options={"hidden": True})
        sheet.freeze_panes(1, 0)
        if header:
            sheet.autofilter(0, 0, row, len(header) - 1)
    file.write(buffer.getvalue())


def cell_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return to_json(value) if isinstance(value, list | tuple | dict) else str(value)


def as_number(label: object) -> object:
    """A label as a number if it reads back the same: 3, but neither 007 nor 1.10."""
    if not (isinstance(label, str) and _NUMBER.fullmatch(label) and len(label) <= _DIGITS):
        return label
    number = float(label) if "." in label and not label.endswith("0") else int(float(label))
    return number if str(number) == label else label


def as_typed_column(cells: Sequence[object]) -> Sequence[object]:
    """Strings as numbers or ISO dates, if all that are filled are such. So a column of codes with an 007 stays text."""
    filled = {cell for cell in cells if cell}
    if not all(isinstance(cell, str) for cell in filled):
        return cells
    if all(_NUMBER.fullmatch(str(cell)) and len(str(cell)) <= _DIGITS for cell in filled):
        return [Decimal(str(cell)) if cell else None for cell in cells]
    if all(_DATE.fullmatch(str(cell)) for cell in filled):
        kind = datetime.datetime if any(":" in str(cell) for cell in filled) else datetime.date
        with suppress(ValueError):
            return [kind.fromisoformat(str(cell)) if cell else None for cell in cells]
    return cells


def _pattern(value: object) -> str | None:
    """How Excel is to show the value. A price of 3.50 keeps its last digit."""
    if isinstance(value, Decimal) and "." in (digits := f"{value:f}"):
        return "0." + "0" * len(digits.partition(".")[2])
    return _DATE_FORMATS.get(type(value))


def _write_cell(sheet: Any, row: int, column: int, value: object, style: object) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int | float) and abs(value) < 10**_DIGITS:
        sheet.write_number(row, column, value)
    elif isinstance(value, Decimal) and value.is_finite() and len(value.as_tuple().digits) <= _DIGITS:
        sheet.write_number(row, column, float(value), style)
    # Excel has no time zones, and no dates before 1900.
    elif type(value) in _DATE_FORMATS and not getattr(value, "tzinfo", None) and getattr(value, "year", 1901) > 1900:
        sheet.write_datetime(row, column, value, style)
    elif text := cell_text(value):
        sheet.write_string(row, column, text.encode("utf-8", "replace").decode(), None if row else style)


def _add_drop_down(workbook: Any, sheet: Any, column: int, last_row: int, options: list[str]) -> None:
    """A list in the rule itself may have only 255 characters, so the options go on a hidden sheet."""
    hidden = workbook.add_worksheet(f"options{column}")
    for row, option in enumerate(options):
        _write_cell(hidden, row, 0, option, None)
    hidden.hide()
    rule = {"validate": "list", "source": f"={hidden.name}!$A$1:$A${len(options)}", "error_type": "warning"}
    sheet.data_validation(1, column, last_row, column, rule | {"error_message": "That is a new label. Keep it?"})
