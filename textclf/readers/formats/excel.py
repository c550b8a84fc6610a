"""Reads one sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib
from typing import TYPE_CHECKING

from textclf.errors import InputError, TextclfError
from textclf.readers.columns.grid import build_table, in_blocks
from textclf.readers.corpus import Cell
from textclf.readers.files import Source
from textclf.readers.formats.sizes import check_workbook_size, xml_blocks
from textclf.readers.options import Request
from textclf.readers.packing import ZIP_SIGNATURE
from textclf.readers.table import Table, counted, listed

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_ERROR_CELL = re.compile(rb'(<(?:\w+:)?c [^>]*?\bt=)"e"')
_ERRORS = {"#N/A", "#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}


def is_workbook(source: Source, request: Request) -> bool:
    return source.data.startswith((ZIP_SIGNATURE, _OLE_SIGNATURE))


def read_excel(source: Source, request: Request) -> Table:
    from python_calamine import CalamineWorkbook, PasswordError

    data, name = source.data, source.name
    try:
        if data.startswith(ZIP_SIGNATURE):
            data = _checked_archive(data, name)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            sheet, named = _choose_sheet(workbook, name, request)
            # Keeping the empty margin makes row numbers and column positions those that Excel shows.
            rows = sheet.to_python(skip_empty_area=False)
            merged = sheet.merged_cell_ranges or []
    except (TextclfError, KeyboardInterrupt, SystemExit):
        raise
    except PasswordError as error:
        raise InputError(f"{name}: the workbook has a password. Save a copy without one.") from error
    except BaseException as error:
        # A panic in calamine's Rust is a BaseException.
        raise InputError(f"{name}: not a readable workbook ({error}). Open it and save it again as .xlsx.") from error
    for (top, left), (bottom, right) in merged:
        # A label merged down over several rows is stored in the first of them only.
        for row in rows[top + 1 : bottom + 1] if left == right else []:
            if row.count("") < len(row):
                row[left : left + 1] = rows[top][left : left + 1]
    cells = [list(map(_as_typed, row)) if row.count("") < len(row) else [] for row in rows]
    place = f"{name}, sheet {sheet.name!r}" if named else name
    table = build_table(in_blocks(range(1, len(cells) + 1), cells), place, "excel", request, unit="row", typed=True)
    if failed := [number for number, row in enumerate(cells, 1) if not _ERRORS.isdisjoint(row)]:
        message = f"Formula errors such as #N/A in {counted(len(failed), 'row')} are read as they are shown "
        message += f"(first: {table.origin.at(failed[0])}). Repair those that stand for a text or a label."
        table.warn("error_cells", message)
    return table


def _as_typed(cell: Cell) -> Cell:
    """A workbook stores the 1 that was typed as 1.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16 else cell


def _choose_sheet(workbook: "CalamineWorkbook", name: str, request: Request) -> tuple["CalamineSheet", bool]:
    """The sheet to read, and whether messages need to name it."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = workbook.sheet_names
    if request.sheet is not None:
        wanted = str(request.sheet)
        matches = [n for n in names if n == wanted] or [n for n in names if n.strip().lower() == wanted.strip().lower()]
        if not matches and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            matches = [names[int(wanted) - 1]]
        if not matches:
            raise InputError(f"{name}: it has no sheet {wanted!r}. Give --sheet one of {listed(names, 20)}.")
        return workbook.get_sheet_by_name(matches[0]), len(names) > 1
    worksheets = [about for about in workbook.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
    sheets = [
        (about.visible == SheetVisibleEnum.Visible, workbook.get_sheet_by_name(about.name)) for about in worksheets
    ]
    # Hidden sheets hold the lists behind drop-down menus.
    filled = [sheet for shown, sheet in sheets if shown and sheet.end] or [sheet for _, sheet in sheets if sheet.end]
    if not filled:
        raise InputError(f"{name}: the workbook is empty. Give a file with one text per row.")
    if len(filled) > 1:
        found = ", ".join(f"{sheet.name!r} ({sheet.height:,} rows)" for sheet in filled[:20])
        largest = max(filled, key=lambda sheet: sheet.height).name
        raise InputError(f"{name}: several sheets are filled: {found}. Choose one, as in --sheet {largest!r}.")
    return filled[0], len(names) > 1


def _checked_archive(data: bytes, name: str) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_workbook_size(archive, name, len(data))
            sheets = [member for member in archive.infolist() if "worksheets/" in member.filename]
            with_errors = [
                sheet for sheet in sheets if any(b' t="e"' in block for block in xml_blocks(archive, sheet.filename))
            ]
            return _errors_as_text(archive, with_errors) if with_errors else data
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{name}: the workbook is damaged or cut short ({error}). Save or fetch it again.") from error


def _errors_as_text(archive: zipfile.ZipFile, sheets: list[zipfile.ZipInfo]) -> bytes:
    """python-calamine gives an error cell as empty. In this copy of the workbook it is the text that Excel shows."""
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as target:
        for member in archive.infolist():
            content = archive.read(member)
            target.writestr(member.filename, _ERROR_CELL.sub(rb'\1"str"', content) if member in sheets else content)
    return copy.getvalue()
