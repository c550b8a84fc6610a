"""A pair column gives (text, pair) tuples, and is never guessed."""

import json

import pytest
import xlsxwriter

from textclf import read
from textclf.errors import InputError

ROWS = [
    ("The soup was good but the staff was rude", "soup", "positive"),
    ("The soup was good but the staff was rude", "staff", "negative"),
    ("We waited an hour for cold soup", "soup", "negative"),
    ("Our thanks go to the kind staff", "staff", "positive"),
]
NAMES = ("text", "aspect", "label")
PAIRS = [row[:2] for row in ROWS]
LABELS = [row[2] for row in ROWS]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def table(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


CSV = table([NAMES, *ROWS])


@pytest.mark.parametrize("column", ["aspect", 2, "2"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.tsv", table([NAMES, *ROWS], "\t")),
        ("a.json", json.dumps(RECORDS)),
        ("a.jsonl", "\n".join(map(json.dumps, RECORDS))),
    ],
    ids=["csv", "tsv", "json", "jsonl"],
)
def test_a_name_or_a_position_gives_tuples(load, name, content, column):
    corpus = load(content, name, pair_column=column)
    assert (corpus.texts, corpus.labels, corpus.warnings) == (PAIRS, LABELS, [])
    assert corpus.choice == "text from 'text', pair from 'aspect', label from 'label'"


def test_a_workbook_gives_tuples(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate([NAMES, *ROWS]):
            sheet.write_row(number, 0, row)
    assert read(tmp_path / "a.xlsx", pair_column="aspect").texts == PAIRS


@pytest.mark.parametrize("names", [("review", "text", "label"), ("text", "label", "polarity")])
def test_the_pair_is_never_chosen_as_text_or_label(load, names):
    corpus = load(table([names, *ROWS]), pair_column=2)
    assert (corpus.texts, corpus.labels) == (PAIRS, LABELS)


@pytest.mark.parametrize("keyword", ["text_column", "label_column"])
def test_the_pair_cannot_be_given_a_second_role(load, keyword):
    with pytest.raises(InputError, match=r"(?s)cannot be both.*pair_column="):
        load(CSV, pair_column="aspect", **{keyword: 2})


def test_the_layout_applies_the_pair_again(load):
    layout = json.loads(json.dumps(load(CSV, pair_column="aspect").layout))
    swapped = table([("aspect", "text"), *(pair[::-1] for pair in PAIRS)])
    assert load(swapped, "new.txt", like=layout, labels="ignore").texts == PAIRS
    assert load(CSV.replace("aspect", "thing"), like=layout, pair_column="thing").texts == PAIRS


def test_a_position_is_remembered_only_for_a_table_of_the_same_shape(load):
    layout = load(table(ROWS), pair_column=2).layout
    assert load(table(ROWS), like=layout).texts == PAIRS
    with pytest.raises(InputError, match="pair_column="):
        load(table(row[::2] for row in ROWS), like=layout)


@pytest.mark.parametrize("labels", ["required", "optional", "ignore"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.csv", "text,label\ngood soup,a\nbad soup,b\n"),
        ("b.txt", "good soup\nbad soup\n"),
        ("b.txt", "__label__a good soup\n__label__b bad soup\n"),
        ("b.json", '["good soup", "bad soup"]'),
    ],
)
def test_data_without_the_pair_is_refused(load, name, content, labels):
    layout = load(CSV, pair_column="aspect").layout
    for options in ({"like": layout}, {"pair_column": "aspect"}):
        with pytest.raises(InputError, match="pair_column="):
            load(content, name, labels=labels, **options)


@pytest.mark.parametrize("name", ["text_pair", "text_b", "sentence2", "Aspect", "hypothesis"])
def test_a_usual_name_is_suggested_but_not_used(load, name):
    content = CSV.replace("aspect", name)
    for labels in ("required", "optional"):
        corpus = load(content, labels=labels)
        assert corpus.texts == [text for text, _ in PAIRS]
        assert [finding.code for finding in corpus.warnings] == ["unused_pair_column"]
        assert f"pair_column={name!r}" in corpus.warnings[0].message
    assert "unused_pair_column" not in [finding.code for finding in load(content, labels="ignore").warnings]


def test_two_equal_candidates_for_the_text_suggest_a_pair(load):
    rows = [(f"A man walks {n} dogs", f"There are {n} animals outside", "ab"[n % 2]) for n in range(12)]
    content = table([("premise", "hypothesis", "label"), *rows])
    with pytest.raises(InputError, match="pair_column='hypothesis'"):
        load(content)
    assert load(content, pair_column="hypothesis").texts == [row[:2] for row in rows]


def test_an_empty_pair_is_kept_with_a_warning(load):
    corpus = load(CSV + "It was fine,,positive\n", pair_column="aspect")
    assert corpus.texts[-1] == ("It was fine", "")
    assert [finding.code for finding in corpus.warnings] == ["empty_pairs"]


def test_an_unquoted_separator_is_not_guessed_into_either_text(load):
    with pytest.raises(InputError, match=r"line 6: .*its pair is in doubt"):
        load(CSV + "It was fine,soup, bread,positive\n", pair_column="aspect")
