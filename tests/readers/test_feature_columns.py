import pytest

import textclf
from textclf import InputError


def read(tmp_path, cells, name="x", **options):
    rows = "".join(f"some text {row}\t{'ab'[row % 2]}\t{cell}\n" for row, cell in enumerate(cells))
    (tmp_path / "data.tsv").write_text(f"text\tlabel\tx\n{rows}", "utf-8")
    corpus = textclf.read(tmp_path / "data.tsv", feature_column=name, label_column="label", **options)
    return corpus.layout["feature_columns"][0]["kind"], [row["x"] for row in corpus.texts]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["3,5", "1.234,50 €", "", "n/a"], [3.5, 1234.5, None, None]),
        (["$1,234.50", "($2.00)", "1,234"], [1234.5, -2, 1234]),
        (["1 234,5", "1\u202f000", "−3", "7,5-"], [1234.5, 1000, -3, -7.5]),
        (["1'234.5", "１２", "1e3", "50%"], [1234.5, 12, 1000, 0.5]),
        (["1.250", "2.000", "80"], [1250, 2000, 80]),
        ([*(f"{n},250" for n in range(1, 6)), *"12345"], [*range(1250, 6000, 1000), *range(1, 6)]),
        (["1.250", "0.500"], [1.25, 0.5]),
        (["₹1,23,456", "5.5"], [123456, 5.5]),
    ],
)
def test_numbers_are_read_as_people_type_them(tmp_path, cells, values):
    assert read(tmp_path, cells) == ("number", values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*map(str, range(20)), "12 or so"], "line 22.*'x' is not a number"),
        (["80", "1.250"], "line 3.*decimals or thousands.*decimal_mark"),
        (["100", "1.250"], "line 3.*decimals or thousands"),
        (["5", "1,250"], "line 3.*decimals or thousands"),
        (["1.5", "2,5", "1,250"], "line 4.*decimals or thousands"),
        (["$5", "6 €"], "line 3.*another currency"),
    ],
)
def test_a_number_that_is_unclear_is_refused_with_its_row(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, cells)


def test_the_decimal_mark_can_be_given(tmp_path):
    assert [read(tmp_path, ["1.250", "80"], decimal_mark=mark)[1] for mark in ".,"] == [[1.25, 80], [1250, 80]]


def test_types_are_detected_and_can_be_named(tmp_path):
    assert read(tmp_path, ["Yes", "no", ""]) == ("boolean", ["true", "false", None])
    assert read(tmp_path, ["Web", " web", "shop"]) == ("category", ["web", "web", "shop"])
    assert read(tmp_path, ["01067", "10115"])[0] == read(tmp_path, ["3", "4"], "x:category")[0] == "category"
    assert read(tmp_path, ["0", "1"], "x:number") == ("number", [0, 1])


@pytest.mark.parametrize("name", ["y", "label"])
def test_a_column_that_is_missing_or_is_the_label_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"'{name}'"):
        read(tmp_path, ["1", "2"], name)


def test_a_label_under_two_parents_is_two_labels(tmp_path):
    (tmp_path / "data.csv").write_text("text,team,label\na b,shop,other\nc d,bank,other\ne f,bank,card\n")
    corpus = textclf.read(tmp_path / "data.csv", parent_column="team")
    assert corpus.labels == ["shop > other", "bank > other", "card"]
    assert "label_under_two_parents" in [finding.code for finding in corpus.warnings]
