from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas
import pytest
import xlsxwriter

import textclf
from textclf import InputError
from textclf.data.arguments import as_times
from textclf.readers.columns.dates import read_dates

PLACE = "row {}".format


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-03-25", "2024-03-25"),
        ("2024/3/25 9:05", "2024-03-25T09:05"),
        ("2024-03-25T14:30:00+02:00", "2024-03-25T12:30"),
        ("25/03/2024", "2024-03-25"),
        ("25.03.2024, 14:30 Uhr", "2024-03-25T14:30"),
        ("3/25/2024 2:30:10 PM", "2024-03-25T14:30:10"),
        ("3/25/24", "2024-03-25"),
        ("25-Mar-24", "2024-03-25"),
        ("March 25th, 2024", "2024-03-25"),
        ("Mon, 25 Mar 2024 14:30:00 GMT", "2024-03-25T14:30"),
        ("２０２４年３月２５日", "2024-03-25"),
        ("2024/3/25 下午2:30:00", "2024-03-25T14:30"),
        ("2024. 3. 25.", "2024-03-25"),
        ("20240325", "2024-03-25"),
        ("2024-03", "2024-03-01"),
        ("202403", "2024-03-01"),
        ("03/2024", "2024-03-01"),
        ("2024 Q2", "2024-04-01"),
        (2024, "2024-01-01"),
        (2024.0, "2024-01-01"),
        (45376.5, "2024-03-25T12:00"),
        (1711324800, "2024-03-25"),
        ("1711324800000", "2024-03-25"),
        (date(2024, 3, 25), "2024-03-25"),
        (datetime(2024, 3, 25, 1, tzinfo=timezone(timedelta(hours=2))), "2024-03-24T23:00"),
    ],
)
def test_a_date_is_read_as_people_write_it(cell, expected):
    assert read_dates([cell], PLACE)[0][0] == np.datetime64(expected)


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["03/04/2024", "25/04/2024"], "2024-04-03"),
        (["03/04/2024", "04/25/2024"], "2024-03-04"),
        (["03/04/2024", "2024-01-01", "25/04/2024"], "2024-04-03"),
        (["03/04/05", "99/12/25"], "2003-04-05"),
    ],
)
def test_one_row_shows_the_order_for_all(cells, first):
    assert read_dates(cells, PLACE)[0][0] == np.datetime64(first)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            ["01/01/2024", "03/04/2024"],
            r"row 1: the date may be 2024-04-03 \(day first\) or 2024-03-04 \(month first\)",
        ),
        (["25/04/2024", "04/25/2024"], "row 1: the day and the month are not in the same order as in row 0"),
        (["2024-01-01", " "], "row 1: the date is empty"),
        ([None], "row 0: the date is empty"),
        *(
            ([cell], "is not a date with a year")
            for cell in ("March 3", "14:30", "7", "soon", "2024-02-30", "31/31/24")
        ),
    ],
)
def test_what_is_ambiguous_or_no_date_is_refused_with_its_place(cells, message):
    with pytest.raises(InputError, match=message):
        read_dates(cells, PLACE)


def test_a_few_strays_among_many_dates_are_read_as_they_must_be_and_reported():
    dates, (finding,) = read_dates(["03/04/2024", "04/26/2024", *["25/04/2024"] * 10], PLACE)
    assert dates[:2].astype("datetime64[D]").astype(str).tolist() == ["2024-04-03", "2024-04-26"]
    assert "read day first, as 10 rows show, but for 1 row that cannot be (first: row 1)" in finding.message


def test_every_container_of_dates_gives_the_same_times():
    days = pandas.Series(pandas.to_datetime(["2024-03-25", "2025-01-02"]))
    forms = [days, days.to_numpy("datetime64[ns]"), days.dt.date, days.dt.tz_localize(UTC), days.astype(str).tolist()]
    for given in forms:
        assert as_times(given, 2)[0].astype(str).tolist() == ["2024-03-25T00:00:00", "2025-01-02T00:00:00"]


def test_a_workbook_and_a_csv_give_the_same_times_and_the_column_is_no_label(tmp_path):
    rows = [("where is my parcel", datetime(2024, 3, 4), "a"), ("the soup is cold", datetime(2024, 3, 25), "b")]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("text", "when", "kind"), *rows]):
            sheet.write_row(number, 0, row)
    (tmp_path / "a.csv").write_text("text,when,kind\n" + "".join(f"{t},{d:%d/%m/%Y},{k}\n" for t, d, k in rows))
    for name in ("a.xlsx", "a.csv"):
        corpus = textclf.read(tmp_path / name, time_column="when")
        assert (corpus.times, corpus.labels) == ([row[1] for row in rows], ["a", "b"])
