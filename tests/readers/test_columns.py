"""Which columns are chosen, what a model remembers, and what `predict` is given."""

import io
import json

import pytest

from textclf.errors import InputError
from textclf.readers import read

NEWS = (
    "1,Rates rise again today,The bank raised its rate by a point\n2,Team wins the cup,A late goal won the final\n" * 2
)


@pytest.mark.parametrize(
    ("header", "text", "label"),
    [
        ("id,reviewText,airline_sentiment,airline_sentiment_confidence", "reviewText", "airline_sentiment"),
        ("序号,评论内容,情感倾向,评分", "评论内容", "情感倾向"),
        ("no,Remarks,Team,ticket_id", "Remarks", "Team"),
        ("qid,text,label_text,label", "text", "label"),
    ],
)
def test_columns_are_chosen_by_name_then_by_content(load, header, text, label):
    corpus = load(header + "\n" + "".join(f"{n},this is text {n},{'ab'[n % 2]},{n % 3}\n" for n in range(12)))
    assert f"text from {text!r}, label from {label!r}" in corpus.describe()


def test_an_ambiguous_choice_shows_the_columns_and_the_flag(load):
    with pytest.raises(InputError, match=r"(?s)2\. 'Rates rise again today'.*--text-column 2 --text-column 3"):
        load(NEWS)
    with pytest.raises(InputError, match=r"(?s)could be the label.*--label-column topic"):
        load("text,topic,sentiment\n" + "some words here,a,x\nother words here,b,y\n" * 2)


def test_a_misspelled_column_gets_a_suggestion(load):
    with pytest.raises(InputError, match="Did you mean 'review'"):
        load("review,label\na,b\n", text_column="reveiw")


def test_a_second_column_of_text_is_not_left_out_in_silence(load):
    corpus = load("title,body,label\nA short title,some longer text here,x\nAnother title here,more text of it,y\n")
    assert "--text-column title --text-column body" in corpus.warnings[0].message


def test_columns_of_ones_and_zeros_are_labels_when_named_together(load):
    corpus = load("text,toxic,insult\na,1,1\nb,0,0\nc,1,0\n", label_column="toxic,insult")
    assert corpus.labels == [["toxic", "insult"], [], ["toxic"]]


def test_rows_without_a_group_share_none(load):
    groups = load("text,label,user\na,x,u\nb,y,\nc,x,u\nd,y,\n", group_column="user").groups
    assert groups[0] == groups[2] and len(set(groups)) == 3


def test_a_like_file_is_read_as_the_model_remembers(load):
    first = load(NEWS, text_column=[2, 3], label_column=1, label_names=["business", "sport"])
    again = load(NEWS, like=json.loads(json.dumps(first.layout)))
    assert (again.texts, again.labels) == (first.texts, ["business", "sport"] * 2)
    assert first.texts[1] == "Team wins the cup A late goal won the final"
    assert "Team" not in json.dumps(first.layout)


def test_flags_beat_the_remembered_layout_and_an_unlike_file_ignores_it(load):
    like = load(NEWS, text_column=[2, 3], label_column=1).layout
    assert load(NEWS, text_column=2, like=like).texts[1] == "Team wins the cup"
    assert load("label,text\nx,hello\n", like=like).texts == ["hello"]
    like = load("a\tone fine day\nb\ttwo bad days\n" * 2).layout
    assert load("one fine day\ta\ntwo bad days\tb\n" * 2, like=like).labels == ["a", "b"] * 2


@pytest.mark.parametrize(
    "lines",
    [
        ["text", "hello, world", "", "  "],
        ["good, fine", "bad, awful"],
        ["text, please", "label, me"],
        ["1 star", "5 stars", "1 more", "5 more"],
        ['"quoted"', "[1] note", "{x}"],
        ['{"a": 1} is what it says', "plain"],
        ["one tab\tin this line", "and a tab\there as well"],
    ],
)
def test_lines_on_standard_input_are_one_text_each(monkeypatch, lines):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\r\n".join([*lines, ""]).encode())))
    assert read("-", labels="ignore").texts == lines


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", "text,label\na,\n,\n\nb,x\n", ["a", "", "b"]),
        ("a.csv", 'text\nhello, world\n\n"a\nb"\n\n', ["hello, world", "", "a\nb"]),
        ("a.csv", "good, fine\nbad\nx, y, z\n", ["good, fine", "bad", "x, y, z"]),
        ("a", "id,text\n1,a\n2,\n", ["a", ""]),
        ("a", '{"text": "a"}\n{"text": null}\n{"id": 3}\n', ["a", "", ""]),
        ("a", "__label__a x\n\n__label__b y\n", ["x", "", "y"]),
    ],
)
def test_predict_gets_exactly_one_text_per_record(load, name, content, texts):
    corpus = load(content, name, labels="ignore")
    assert (corpus.texts, corpus.labels) == (texts, None)
    assert {len(column) for column in corpus.columns.values()} == {len(texts)}


def test_several_files_are_read_in_a_row_and_keep_their_places(save):
    corpus = read([save("text,label\na,x\n", "one.csv"), save('\n{"text": "b", "label": ["x", "y"]}\n', "two.jsonl")])
    assert (corpus.texts, corpus.labels) == (["a", "b"], [["x"], ["x", "y"]])
    assert corpus.place(1).endswith("two.jsonl, line 2")
