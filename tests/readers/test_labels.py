"""Labels stay what they are, apart from what no one can see."""

import numpy as np
import pandas as pd
import pytest

from textclf import read
from textclf.errors import InputError
from textclf.readers import label_key


def table(*labels):
    return "text\tlabel\n" + "".join(f"text number {n}\t{label}\n" for n, label in enumerate(labels))


def codes(corpus):
    return [finding.code for finding in corpus.warnings]


def test_labels_that_differ_only_invisibly_are_one_class(load):
    lines = [
        "\ufeff体育\t比赛今天开始了",
        "体育 \t球队赢得了冠军",
        "\u200b体育\u3000\t教练宣布退休了",
        "财经\t股市今天大涨",
    ]
    assert load("\n".join(lines), "a.txt").labels == ["体育", "体育", "体育", "财经"]


def test_joiners_that_shape_a_label_are_kept(load):
    scientist, heart = "👩\u200d🔬", "❤\ufe0f"
    assert load(table(scientist, heart, "a\u200d")).labels == [scientist, heart, "a"]
    assert load(table(heart, "❤")).labels == ["❤", "❤"]


def test_nothing_becomes_a_number_a_date_or_a_missing_value(load):
    values = ["007", "7", "1e5", "1.10", "1.1", "NA", "None", "null", "2024-01-01", "TRUE"]
    corpus = load("text,label\n" + "".join(f"{value},{value}\n" for value in values))
    assert corpus.texts == corpus.labels == values
    assert load('{"text": 1.50, "label": 1.10}\n{"text": 7, "label": 1.1}\n').labels == ["1.10", "1.1"]


def test_labels_that_differ_in_case_are_one_unless_they_are_to_be_kept_apart(load):
    content = table("Spam", "spam", "spam", "ham")
    merged = load(content)
    assert merged.labels == ["spam", "spam", "spam", "ham"]
    assert "'Spam' as 'spam'" in merged.warnings[0].message and "merge_label_case=False" in merged.warnings[0].message
    assert load(table("SPAM", "HAM"), like=merged.layout).labels == ["spam", "ham"]
    kept = load(content, merge_label_case=False)
    assert (kept.labels, kept.warnings) == (["Spam", "spam", "spam", "ham"], [])
    assert load(content, like=kept.layout).labels == load(content, like={"label_spellings": kept.labels}).labels


def test_a_label_that_excel_shows_with_leading_zeros_keeps_them(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    for row in [("text", "label"), ("first text", 7), ("second text", 12), ("third text", "x"), ("fourth text", 5)]:
        book.active.append(row)
    for cell in ("B2", "B3", "B4"):
        book.active[cell].number_format = "000"
    book.save(tmp_path / "data.xlsx")
    assert read(tmp_path / "data.xlsx").labels == ["007", "012", "x", "5"]
    assert read(tmp_path / "data.xlsx", like={"label_spellings": ["7", "12"]}).labels == ["7", "12", "x", "5"]


@pytest.mark.parametrize(
    ("given", "in_file"), [(1, "1"), (np.int64(1), "1.0"), (1.0, "1"), (True, "TRUE"), ("a ", "a")]
)
def test_a_label_from_a_file_matches_the_same_label_from_python(given, in_file):
    assert label_key(given) == label_key(in_file)


def test_different_labels_keep_different_keys():
    labels = ["IT", "it", "01", "1", "1.10", "1.1", True]
    assert len(set(map(label_key, labels))) == len(labels)


def test_labels_in_a_dataframe_keep_their_type():
    frame = pd.DataFrame({"review": ["good", None, "bad"], "label": [0, 1, 0]})
    assert (read(frame).texts, read(frame).labels) == (["good", "", "bad"], [0, 1, 0])
    corpus = read(frame.assign(label=["a", "a ", "b"]))
    assert (corpus.labels, codes(corpus)) == (["a", "a", "b"], ["labels_merged"])
    assert read(frame.assign(label=[np.array(["a", "b"]), ("a",), []])).labels == [["a", "b"], ["a"], []]
    with pytest.raises(InputError, match="position 1: the label is empty"):
        read(frame.assign(label=pd.array([1, pd.NA, 0])))


def test_lists_of_labels_are_multi_label_unless_each_has_one(load):
    assert load(table("a, b", "b", ""), label_separator=",").labels == [["a", "b"], ["b"], []]
    assert load(table("['a', 'b']", "['b']")).labels == [["a", "b"], ["b"]]
    single = load(table("a", "b"), label_separator=",")
    assert (single.labels, single.multi_label) == (["a", "b"], False)


def test_a_separator_is_suggested_but_not_applied(load):
    corpus = load(table("a|b", "a", "b"))
    assert corpus.labels[0] == "a|b" and "label_separator='|'" in corpus.warnings[0].message
    assert load(table("very good", "good", "Food, drink")).warnings == []


def test_label_names_beside_the_data_are_suggested_but_not_applied(load, save):
    save("sport\ntech\n", "class.txt")
    corpus = load(table(0, 1))
    assert (corpus.labels, codes(corpus)) == (["0", "1"], ["label_names_available"])


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        ("sport\ntech\n", (0, 1)),
        ("sport\r\ntech", (1, 2)),
        ("7 tech\n3 sport\n", (3, 7)),
        ("sport\t5\ntech\t2\n", (5, 2)),
    ],
)
def test_label_names_count_from_zero_from_one_or_as_numbered(load, save, names, numbers):
    assert load(table(*numbers), label_names=save(names, "names.txt")).labels == ["sport", "tech"]


def test_names_that_could_count_from_zero_or_from_one_are_refused(load):
    with pytest.raises(InputError, match="neither 0 nor 3"):
        load(table(1, 2), label_names=["a", "b", "c"])
    earlier = load(table(1, 2, 3), label_names=["a", "b", "c"]).layout
    assert load(table(1, 2), label_names=["a", "b", "c"], like=earlier).labels == ["a", "b"]


def test_a_number_without_a_name_is_refused(load):
    with pytest.raises(InputError, match="none for 5"):
        load(table(0, 5), label_names=["a", "b"])


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["('a', 'b')", "('a',)", "()"], [["a", "b"], ["a"], []]),
        (["{'b', 'a'}", "{'a'}", "set()"], [["a", "b"], ["a"], []]),
        (["[a b, c]", "[c]"], [["a b", "c"], ["c"]]),
        (["[men's, kids]", "[{'name': 'kids', 'id': 2}]"], [["men's", "kids"], ["kids"]]),
        (["[ 1 12]", "[3]"], [["1", "12"], ["3"]]),
        (["[1.10, 1.1]", "[01]"], [["1.10", "1.1"], ["01"]]),
        (["[bug]", "[idea]"], ["[bug]", "[idea]"]),
        (["(0, 5]", "(5, 9]"], ["(0, 5]", "(5, 9]"]),
    ],
)
def test_lists_of_labels_are_understood_however_they_are_spelled(load, cells, labels):
    assert load("text,label\n" + "".join(f'x,"{cell}"\n' for cell in cells)).labels == labels
    assert load("".join(f'{{"text": "x", "label": "{cell}"}}\n' for cell in cells), "a.jsonl").labels == labels


@pytest.mark.parametrize(
    "content",
    ['text,labels\na,"[0, 1, 1]"\nb,[1. 0. 0.]\n', '{"text":"a","labels":[0,1,1]}\n{"text":"b","labels":[1.0,0,0]}\n'],
)
def test_lists_of_zeros_and_ones_mark_labels_by_position(load, content):
    corpus = load(content)
    assert (corpus.labels, corpus.warnings[0].code) == ([["1", "2"], ["0"]], "indicator_labels")
    assert load(content, label_names=["x", "y", "z"]).labels == [["y", "z"], ["x"]]
