"""Reads one sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib
from typing import TYPE_CHECKING

from textclf.errors import InputError, TextclfError, option
from textclf.readers.columns.grid import build_table, in_blocks
from textclf.readers.corpus import Cell
from textclf.readers.files import Source
from textclf.readers.formats.leading_zeros import padded_widths, with_leading_zeros
from textclf.readers.formats.sizes import check_workbook_size, xml_blocks
from textclf.readers.options import Request
from textclf.readers.packing import ZIP_SIGNATURE
from textclf.readers.table import Table, listed

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_ERROR_CELL = re.compile(rb'(<(?:\w+:)?c [^>]*?\bt=)"e"')


def is_workbook(source: Source, request: Request) -> bool:
    return source.data.startswith((ZIP_SIGNATURE, _OLE_SIGNATURE))


def read_excel(source: Source, request: Request) -> Table:
    from python_calamine import CalamineWorkbook, PasswordError

    data, name = source.data, source.name
    try:
        if data.startswith(ZIP_SIGNATURE):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                check_workbook_size(archive, name, len(data))
                data = _as_shown(archive, {} if request.as_released else padded_widths(archive)) or data
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            sheet = _choose_sheet(workbook, name, request)
            place = f"{name}, sheet {sheet.name!r}" if len(workbook.sheet_names) > 1 else name
            # Keeping the empty margin makes row numbers and column positions those that Excel shows.
            rows = sheet.to_python(skip_empty_area=False)
            merged = sheet.merged_cell_ranges or []
    except (TextclfError, KeyboardInterrupt, SystemExit):
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{name}: the workbook is damaged or cut short ({error}). Save or fetch it again.") from error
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
    cells = [list(map(_whole_as_int, row)) if row.count("") < len(row) else [] for row in rows]
    return build_table(in_blocks(enumerate(cells, 1)), place, "excel", request, unit="row", typed=True)


def _whole_as_int(cell: Cell) -> Cell:
    """A workbook stores the 1 that was typed as 1.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16 else cell


def _choose_sheet(workbook: "CalamineWorkbook", name: str, request: Request) -> "CalamineSheet":
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    if request.sheet is not None:
        names, wanted = workbook.sheet_names, str(request.sheet)
        matches = [n for n in names if n == wanted] or [n for n in names if n.strip().lower() == wanted.strip().lower()]
        if not matches and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            matches = [names[int(wanted) - 1]]
        if not matches:
            raise InputError(f"{name}: it has no sheet {wanted!r}. Give {option('sheet')} one of {listed(names, 20)}.")
        return workbook.get_sheet_by_name(matches[0])
    worksheets = [about for about in workbook.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
    visible = {about.name for about in worksheets if about.visible == SheetVisibleEnum.Visible}
    filled = [sheet for about in worksheets if (sheet := workbook.get_sheet_by_name(about.name)).end]
    # Hidden sheets hold the lists behind drop-down menus.
    filled = [sheet for sheet in filled if sheet.name in visible] or filled
    if not filled:
        raise InputError(f"{name}: the workbook is empty. Give a file with one text per row.")
    if len(filled) > 1:
        found = ", ".join(f"{sheet.name!r} ({sheet.height:,} rows)" for sheet in filled[:20])
        largest = option("sheet", max(filled, key=lambda sheet: sheet.height).name)
        raise InputError(f"{name}: several sheets are filled: {found}. Choose one, as in {largest}.")
    return filled[0]


def _as_shown(archive: zipfile.ZipFile, widths: dict[int, int]) -> bytes | None:
    """python-calamine gives an error cell as empty, and 007 as 7. In this copy, made if needed, they are as shown."""
    sheets = [member for member in archive.namelist() if "worksheets/" in member]
    if not widths and not any(b' t="e"' in block for sheet in sheets for block in xml_blocks(archive, sheet)):
        return None
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as target:
        for member in archive.namelist():
            content = archive.read(member)
            if member in sheets:
                content = with_leading_zeros(_ERROR_CELL.sub(rb'\1"str"', content), widths)
            target.writestr(member, content)
    return copy.getvalue()
