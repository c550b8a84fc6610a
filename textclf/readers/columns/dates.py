"""Reads dates as people write them. Only a whole column can show whether the day or the month comes first."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

import numpy as np

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.table import counted, shorten

#: For each order in which a date's three numbers may stand: the places of its year, month and day.
ORDERS = {"day first": (2, 1, 0), "month first": (2, 0, 1), "year first": (0, 1, 2)}
# For each row that shows the usual order, at most this many may show the other.
_MOST_STRAYS = 0.1
_REMEDY = "Write dates as 2026-12-31, with any time after that."

_THREE_NUMBERS = re.compile(
    r"(\d{4}|\d\d?) ?(?:[-/.年년]) ?(\d\d?) ?(?:[-/.月월]) ?(\d{4}|\d\d?)(?!\d)[.日일号]?[,T]?(.*)"
)
_YEAR_AND_MONTH = re.compile(r"(\d{4})[-/.年]? ?(\d\d?)月?")
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[-/ ]?(\d{4})", re.IGNORECASE)
_HALF_OF_DAY = re.compile(r"(上午|午前|오전|下午|午後|오후) ?([\d:]+)")
_EXCEL_START, _UNIX_START = datetime(1899, 12, 30), datetime(1970, 1, 1)
# What dateutil takes for the parts that a date lacks.
_NO_DATE = datetime(4, 1, 1)

_Readings = tuple[datetime | None, ...]


def read_dates(cells: Sequence[object], place: Callable[[int], str]) -> tuple[np.ndarray, list[Finding]]:
    """A `datetime64` for each cell. One with a time zone is in UTC."""
    readings = date_readings(cells, place)
    order, findings = settled_order(readings, place)
    return dates_in(order, readings), findings


def dates_in(order: int, readings: Sequence[np.ndarray]) -> np.ndarray:
    """A row that cannot be in this order is read in the first that it can."""
    dates = readings[order]
    for others in readings:
        dates = np.where(np.isnat(dates), others, dates)
    return dates


def date_readings(cells: Sequence[object], place: Callable[[int], str]) -> list[np.ndarray]:
    """For each of `ORDERS`, the cells' dates, with NaT where a cell cannot be in that order."""
    numbers: dict[str, int] = {}
    rows = np.fromiter((numbers.setdefault(_as_text(cell), len(numbers)) for cell in cells), np.int64)
    found = []
    for text, number in numbers.items():
        found.append(_readings(text))
        if not any(found[-1]):
            where = place(int(np.argmax(rows == number)))
            if not text:
                raise InputError(f"{where}: the date is empty. Fill it in or remove the row.")
            raise InputError(f"{where}: {shorten(text)!r} is not a date with a year. {_REMEDY}")
    return list(np.array(found, "datetime64[s]").reshape(-1, len(ORDERS))[rows].T)


def settled_order(readings: Sequence[np.ndarray], place: Callable[[int], str]) -> tuple[int, list[Finding]]:
    """The number of the one order in which the rows are dates, or all but a few strays."""
    misfits, names = [np.flatnonzero(np.isnat(dates)) for dates in readings], list(ORDERS)
    if not (fitting := [order for order, rows in enumerate(misfits) if not len(rows)]):
        usual, other = sorted((0, 1), key=lambda order: len(misfits[order]))
        strays, examples = misfits[usual], misfits[other]
        if len(strays) > _MOST_STRAYS * len(examples):
            earlier, later = map(place, sorted([int(strays[0]), int(examples[0])]))
            raise InputError(f"{later}: the day and the month are not in the same order as in {earlier}. {_REMEDY}")
        message = (
            f"The dates are read {names[usual]}, as {len(examples):,} rows show, but for {counted(len(strays), 'row')} "
            f"that cannot be (first: {place(int(strays[0]))}). A few others may then be meant otherwise too. {_REMEDY}"
        )
        return usual, [Finding("date_orders_mixed", message)]
    for other in fitting[1:]:
        if len(differing := np.flatnonzero(readings[fitting[0]] != readings[other])):
            row = int(differing[0])
            both = (f"{readings[order][row].astype('datetime64[D]')} ({names[order]})" for order in (fitting[0], other))
            raise InputError(f"{place(row)}: the date may be {' or '.join(both)}, and no row shows which. {_REMEDY}")
    return fitting[0], []


def _as_text(cell: object) -> str:
    if cell is None or str(cell) in ("nan", "NaT", "<NA>"):
        return ""
    text = cell.isoformat() if isinstance(cell, date) else str(cell)
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _readings(text: str) -> _Readings:
    with suppress(ValueError, OverflowError):
        if (match := _THREE_NUMBERS.fullmatch(text)) and len(match[1]) < 4:
            return tuple(_in_order(match, places) for places in ORDERS.values())
        return (_in_order(match, ORDERS["year first"]) if match else _unambiguous(text),) * len(ORDERS)
    return (None,) * len(ORDERS)


def _in_order(match: re.Match[str], places: tuple[int, int, int]) -> datetime | None:
    year, month, day = (match[1 + place] for place in places)
    if len(year) == 1:
        return None
    # Two digits stand for a year from 1970 to the next one.
    full_year = int(year) if len(year) == 4 else int(year) + (1900 if int(year) >= 70 else 2000)
    if len(year) < 4 and full_year > date.today().year + 1:
        return None
    since_midnight = _time_of_day(match[4].strip(" -"))
    with suppress(ValueError):
        return datetime(full_year, int(month), int(day)) + since_midnight
    return None


@lru_cache(maxsize=2**12)
def _time_of_day(text: str) -> timedelta:
    if half := _HALF_OF_DAY.search(text):
        text = f"{half[2]} {'AM' if half[1] in ('上午', '午前', '오전') else 'PM'}"
    return _parsed(f"2000-01-01 {text.removesuffix('Uhr')}".strip()) - datetime(2000, 1, 1)


def _unambiguous(text: str) -> datetime | None:
    if (quarter := _QUARTER.fullmatch(text)) is not None:
        return datetime(int(quarter[1] or quarter[4]), 3 * int(quarter[2] or quarter[3]) - 2, 1)
    if re.fullmatch(r"(\d{4,5}|\d{7,})(\.\d+)?", text) and not re.fullmatch(r"\d{4}\.(0?[1-9]|1[0-2])", text):
        return _from_number(float(text))
    if month := _YEAR_AND_MONTH.fullmatch(text):
        return datetime(int(month[1]), int(month[2]), 1) if int(month[1]) >= 1000 else None
    moment = _parsed(text)
    return None if moment.year == _NO_DATE.year or text.isdecimal() else moment


def _from_number(number: float) -> datetime | None:
    """A year, a spreadsheet's day, a date without separators, or Unix time in seconds or milliseconds."""
    if 1000 <= number < 3000:
        return datetime(int(number), 1, 1)
    if 20_000 <= number < 80_000:
        return _EXCEL_START + timedelta(days=number)
    if 1e7 <= number < 3e7 or 1e13 <= number < 3e13:
        return _parsed(f"{number:.0f}")
    return _UNIX_START + timedelta(seconds=number / (1000 if number > 1e11 else 1)) if 1e8 <= number < 1e13 else None


def _parsed(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        from dateutil.parser import parse

        # It warns of a zone's name that it does not know, which moves a date by hours at most.
        with warnings.catch_warnings(action="ignore"):
            moment = parse(text, default=_NO_DATE)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
