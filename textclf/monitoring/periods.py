"""Gives each row its period and its group."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from textclf.data.rows import Rows
from textclf.errors import InputError, option
from textclf.findings import Finding
from textclf.monitoring.samples import Key
from textclf.readers import Corpus, Text, text_part
from textclf.readers.columns.dates import date_readings, dates_in, settled_order
from textclf.readers.columns.names import name_key
from textclf.readers.corpus import Cell
from textclf.readers.labels.keys import label_key, spelling_key
from textclf.readers.table import cell_text, listed

Every = Literal["day", "week", "month", "quarter", "year"]
NO_GROUP, _ANY_DATE = "(empty)", "2000-01-01"
# The rows that may wait for a date which shows whether the day or the month comes first.
_MOST_WAITING = 500_000


class KeyedRows(NamedTuple):
    rows: Rows
    keys: list[Key]


class Periods:
    def __init__(self, every: str | None, has_times: bool) -> None:
        if every not in (None, *get_args(Every)):
            raise InputError(f"{option('every', every)} is unknown. Give one of {', '.join(get_args(Every))}.")
        if every and not has_times:
            raise InputError(f"{option('every', every)} needs each text's date. Give the dates too, or leave it out.")
        self.every = every or ("month" if has_times else None)
        self.findings: list[Finding] = []
        # Groups that differ only in case or spacing are one, under their first spelling.
        self._groups: dict[str, str] = {}

    def keys(self, row_count: int, dates: np.ndarray | None, groups: Sequence[Cell] | None) -> list[Key]:
        times = [""] * row_count if dates is None else self._names(dates)
        if groups is None:
            return [Key("", time) for time in times]
        cells = list(map(cell_text, groups))
        names = {cell: self._groups.setdefault(spelling_key(cell), label_key(cell)) for cell in dict.fromkeys(cells)}
        return [Key(names[cell] or NO_GROUP, time) for cell, time in zip(cells, times, strict=True)]

    def of_parts(self, parts: Iterable[Corpus], time_column: str | None, by: str | None) -> Iterator[KeyedRows]:
        dated = self._with_dates(parts, time_column) if time_column else ((part, None) for part in parts)
        for part, dates in dated:
            groups = _column(part, by, "by") if by else None
            yield KeyedRows(Rows(part.texts, part.features or {}), self.keys(len(part), dates, groups))

    def _with_dates(self, parts: Iterable[Corpus], column: str) -> Iterator[tuple[Corpus, np.ndarray]]:
        """Each part must agree with the first that shows the order of day and month."""
        waiting: list[tuple[Corpus, list[np.ndarray]]] = []
        order, first_error = None, None
        for part in filter(len, parts):
            readings = date_readings(
                with_dates_for_blanks(part.texts, _column(part, column, "time_column")), part.place
            )
            waiting.append((part, readings))
            fitting = [own for own in readings if not np.isnat(own).any()]
            if fitting and all(np.array_equal(own, fitting[0]) for own in readings) and len(waiting) == 1:
                yield waiting.pop()[0], fitting[0]
                continue
            if order is None or np.isnat(readings[order]).any():
                try:
                    found, findings = settled_order(readings, part.place)
                except InputError as error:
                    first_error = first_error or error
                    if not fitting or sum(len(own) for own, _ in waiting) > _MOST_WAITING:
                        raise first_error from None
                    continue
                if order not in (None, found):
                    place = part.place(int(np.isnat(readings[order]).argmax()))
                    raise InputError(f"{place}: the day and the month have changed places. Write dates as 2026-12-31.")
                order, self.findings = found, self.findings or findings
            yield from ((own, dates_in(order, theirs)) for own, theirs in waiting)
            waiting = []
        if waiting and first_error:
            raise first_error

    def _names(self, dates: np.ndarray) -> list[str]:
        """They sort as the periods do."""
        days, rows = np.unique(dates.astype("datetime64[D]"), return_inverse=True)
        spell = {
            "day": lambda day: day.isoformat(),
            "week": lambda day: "{}-W{:02d}".format(*day.isocalendar()),
            "month": lambda day: f"{day:%Y-%m}",
            "quarter": lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
            "year": lambda day: str(day.year),
        }[str(self.every)]
        return np.array(list(map(spell, days.tolist())), object)[rows].tolist()


def with_dates_for_blanks(texts: Sequence[Text], cells: Sequence[Any]) -> list[Any]:
    """A row without a text is left out later, so it needs no date of its own."""
    return [cell if text_part(text).strip() else _ANY_DATE for text, cell in zip(texts, cells, strict=True)]


def first_day(name: str) -> date:
    """That of the period with this name."""
    year, quarter, _ = name.partition("-Q")
    if quarter:
        return date(int(year), 3 * int(name[-1]) - 2, 1)
    return date.fromisoformat(name if "W" in name else f"{name}-01-01"[:10])


def _column(part: Corpus, wanted: str, keyword: str) -> Sequence[Cell]:
    """By its name, in any case, or by its position from 1."""
    columns = part.columns or {}
    by_position = {str(number): name for number, name in enumerate(columns, 1)}
    like = (name for name in columns if name_key(name) == name_key(wanted))
    if (name := wanted if wanted in columns else by_position.get(wanted) or next(like, None)) is None:
        raise InputError(
            f"{part.source}: there is no column {wanted!r}. Give {option(keyword)} one of {listed(list(columns), 20)}."
        )
    return columns[name]
