"""Reads numbers as people type them: with a decimal comma, a thousands separator, a currency sign or a percent sign."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple

from textclf.errors import InputError, option
from textclf.readers.corpus import Cell
from textclf.readers.labels.keys import visible
from textclf.readers.table import cell_text

_MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"}
_LONGEST_NUMBER = 60
#: In place of a decimal mark, for a run that began under release 0.1.0: the guess that it made.
RELEASED_GUESS = "released"
_CELLS_TO_SHOW_THOUSANDS = 5
_NUMBER = re.compile(r"(?P<sign>[-+]?) ?(?P<digits>[0-9.,' ]*[0-9][.]?)(?P<exponent>[eE][-+]?[0-9]+)? ?(?P<percent>%?)")
# By the decimal mark. Groups have three digits, or in India two before the last.
_DIGITS = {
    mark: re.compile(rf"([0-9]*|[1-9][0-9]{{0,2}}([{other}' ])([0-9]{{2,3}}\2)*[0-9]{{3}})([{mark}][0-9]*)?")
    for mark, other in ((".", ","), (",", "."))
}


class _ParsedNumber(NamedTuple):
    # Its value under each decimal mark that fits it.
    readings: dict[str, float]
    currency: str


def is_missing(cell: Cell) -> bool:
    return visible(cell_text(cell)).lower() in _MISSING


def is_number(cell: Cell) -> bool:
    return bool(_parse_number(cell).readings)


def read_numbers(
    cells: Sequence[Cell], usual_mark: str | None, place: Callable[[int], str]
) -> tuple[list[float | None], str | None]:
    """The values, and the decimal mark if it is known. `usual_mark` is the user's, or that of earlier data.

    Errors do not quote a cell, since a server would send them on.
    """
    rows = {row: _parse_number(cell) for row, cell in enumerate(cells) if not is_missing(cell)}
    marks, currencies = dict[str, int](), dict[str, int]()
    for row, (readings, currency) in rows.items():
        if not readings:
            raise InputError(
                f"{place(row)} is not a number. Correct it or leave it empty. To train on such values as categories, "
                "add :category to the column's name."
            )
        if len(readings) == 1:
            marks.setdefault(next(iter(readings)), row)
        if currency and currencies.setdefault(currency, row) == row and len(currencies) > 1:
            raise InputError(f"{place(row)} is in another currency than the rows before it. Convert them to one.")
    unclear = [row for row, typed in rows.items() if len(set(typed.readings.values())) > 1]
    mark = next(iter(marks)) if len(marks) == 1 else None if marks else usual_mark
    if mark == RELEASED_GUESS:
        mark = (
            _released_guess([cell_text(cells[row]) for row in rows], cell_text(cells[unclear[0]])) if unclear else None
        )
    if unclear and not (mark or marks):
        mark = _mark_of_whole_numbers([cell for row in rows if isinstance(cell := cells[row], str)])
    if unclear and not mark:
        remedy = f"Read the file with {option('decimal_mark', '.')} or ',', or write no thousands separator."
        raise InputError(
            f"{place(unclear[0])} has a mark before three digits, which could be decimals or thousands. "
            + ("Use one decimal mark throughout." if marks else remedy)
        )
    values = {row: readings.get(mark or ".", next(iter(readings.values()))) for row, (readings, _) in rows.items()}
    return [values.get(row) for row in range(len(cells))], mark


def _mark_of_whole_numbers(cells: list[str]) -> str | None:
    """The decimal mark, if every mark stands before three digits and the cells show that it separates thousands.

    Whoever writes 850 leaves out needless decimals. They would not write 1,000 for one, nor three decimals every time.
    """
    numbers = {re.sub("[^0-9.,]", "", unicodedata.normalize("NFKC", cell)) for cell in cells} - {"0"}
    bare = set(filter(str.isdigit, numbers))
    marked = numbers - bare
    separators = set(re.findall("[.,]", "".join(marked)))
    if not bare or len(separators) != 1 or any(len(number) > 3 for number in bare):
        return None
    if min(len(bare), len(marked)) >= _CELLS_TO_SHOW_THOUSANDS or any(number.endswith("000") for number in marked):
        return "." if separators == {","} else ","
    return None


def _released_guess(cells: list[str], unclear: str) -> str | None:
    has_comma = "," in unclear
    if any(re.fullmatch(r"[^0-9.,]*[1-9][0-9]{2}[^0-9.,]*", cell) for cell in cells):
        return "." if has_comma else ","
    return None if has_comma else "."


def _parse_number(cell: Cell) -> _ParsedNumber:
    if isinstance(cell, int | float | Decimal):
        value = float(Decimal(cell))
        return _ParsedNumber(dict.fromkeys(_DIGITS, value) if math.isfinite(value) else {}, "")
    text = visible(cell_text(cell))[: _LONGEST_NUMBER + 1]
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    currency = "".join(sign for sign in text if not sign.isalnum() and unicodedata.category(sign) == "Sc")
    text = text.replace(currency, "").strip() if currency else text
    # Accountants put a negative number in brackets, or its sign last.
    text = f"-{text[:-1].strip()}" if text.endswith("-") and text[-2:-1].isdigit() else text
    text = f"-{text[1:-1].strip()}" if text[:1] + text[-1:] == "()" else text
    if len(text) > _LONGEST_NUMBER or not (parts := _NUMBER.fullmatch(text)):
        return _ParsedNumber({}, "")
    readings = dict[str, float]()
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(parts["digits"]):
            digits = re.sub(f"[^0-9{mark}]", "", parts["digits"]).replace(mark, ".")
            value = float(parts["sign"] + digits + (parts["exponent"] or "")) / (100 if parts["percent"] else 1)
            readings |= {mark: value} if math.isfinite(value) else {}
    return _ParsedNumber(readings, currency)
