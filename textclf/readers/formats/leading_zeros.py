"""Finds the cells of an .xlsx workbook whose number format adds zeros, so that 7 is shown as 007."""

import re
import zipfile

_STYLES = "xl/styles.xml"
_FORMAT = re.compile(rb"<(?:\w+:)?numFmt [^>]*>")
_CELL_STYLES = re.compile(rb"<(?:\w+:)?cellXfs\b.*?</(?:\w+:)?cellXfs>", re.DOTALL)
_STYLE = re.compile(rb"<(?:\w+:)?xf\b[^>]*>")
_FORMAT_ID = re.compile(rb'\bnumFmtId="(\d+)"')
_ZEROS = re.compile(rb'\bformatCode="(0{2,30})"')
_WHOLE_NUMBER = re.compile(
    rb'(?P<tag><(?:\w+:)?c [^>]*?\bs="(?P<style>\d{1,9})"[^>/]*)>'
    rb"(?P<before>(?:<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</(?:\w+:)?f>))?<(?:\w+:)?v>)(?P<digits>\d+)(?=<)"
)


def padded_widths(archive: zipfile.ZipFile) -> dict[int, int]:
    """For each cell style that pads with zeros, the number of digits that it shows."""
    styles = archive.read(_STYLES) if _STYLES in archive.namelist() else b""
    widths = {
        number[1]: len(zeros[1])
        for tag in _FORMAT.findall(styles)
        if (number := _FORMAT_ID.search(tag)) and (zeros := _ZEROS.search(tag))
    }
    numbers = map(_FORMAT_ID.search, _STYLE.findall(b"".join(_CELL_STYLES.findall(styles))))
    return {style: widths[number[1]] for style, number in enumerate(numbers) if number and number[1] in widths}


def with_leading_zeros(sheet: bytes, widths: dict[int, int]) -> bytes:
    """The sheet's XML, with the whole numbers of those styles as the texts that Excel shows."""

    def as_shown(cell: re.Match[bytes]) -> bytes:
        tag, width = cell["tag"].replace(b' t="n"', b""), widths.get(int(cell["style"]))
        if width is None or b' t="' in tag:
            return cell[0]
        return tag + b' t="str">' + cell["before"] + cell["digits"].zfill(width)

    return _WHOLE_NUMBER.sub(as_shown, sheet) if widths else sheet
