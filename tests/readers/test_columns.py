"""Which columns are chosen, what a model remembers, and what `predict` is given."""

import io
import json

import pytest

from textclf import read
from textclf.errors import InputError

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
    with pytest.raises(InputError, match=r"(?s)2\. 'Rates rise again today'.*text_column=\[2, 3\]"):
        load(NEWS)
    with pytest.raises(InputError, match=r"(?s)could be the label.*label_column='topic'"):
        load("text,topic,sentiment\n" + "some words here,a,x\nother words here,b,y\n" * 2)


def test_a_misspelled_column_gets_a_suggestion(load):
    with pytest.raises(InputError, match="Did you mean 'review'"):
        load("review,label\na,b\n", text_column="reveiw")


def test_a_second_column_of_text_is_not_left_out_in_silence(load):
    corpus = load("title,body,label\nA short title,some longer text here,x\nAnother title here,more text of it,y\n")
    assert "text_column=['title', 'body']" in corpus.warnings[0].message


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
        ["an ordinary line", "thanks,text", "ok,bye"],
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


@pytest.mark.parametrize("spelling", ["C{:05}", "{}", "Home and Garden > Kitchen > Item {}"])
def test_thousands_of_small_classes_are_found_without_a_header(load, spelling):
    labels = [spelling.format(row % 4000) for row in range(12_000)]
    content = "".join(f"{label},this is text {row}\n" for row, label in enumerate(labels))
    assert load(content, labels="optional").labels == labels


def test_a_word_above_a_column_of_codes_is_a_header(load):
    assert (
        len(
            load(
                "Beschreibung,Warengruppe\n"
                + "".join(f"this is text {n},C{n % 900 if n != 40 else 5}\n" for n in range(2700))
            )
        )
        == 2700
    )


@pytest.mark.parametrize(("header", "cells"), [("", "0101"), ("split", ["train", "test"] * 2)])
def test_an_index_or_a_split_is_never_taken_for_the_labels(load, header, cells):
    with pytest.raises(InputError, match="no column looks like labels"):
        load(f"{header},text\n" + "".join(f"{cell},this is text {row}\n" for row, cell in enumerate(cells)))


def test_one_of_several_marked_columns_is_not_chosen_for_a_word_in_its_name(load):
    with pytest.raises(InputError, match="label_column='sport,topic_news,music'"):
        load("text,sport,topic_news,music\n" + "one text here,1.0,0.0,1.0\nanother text here,0.0,1.0,0.0\n" * 2)


def test_a_remembered_column_that_is_missing_is_not_replaced_in_silence(load):
    rows = "some words here,1,0\nother words there,0,1\n" * 2
    like = load("ask,x,y\n" + rows, label_column="x").layout
    assert "no column 'ask'" in load("reply,x,y\n" + rows, like=like, labels="ignore").warnings[-1].message
    with pytest.raises(InputError, match=r"(?s)no column 'x'.*label_column='z'"):
        load("ask,id,z\n" + rows, like=like)
    assert not load("text,label,y\n" + rows, like=like).warnings
    with pytest.raises(InputError, match="lacks the label columns 'x'"):
        load("ask,id,y\n" + rows, like=load("ask,x,y\n" + rows, label_column="x,y").layout)


def test_one_of_two_joined_texts_does_not_stand_in_for_both(load):
    like = load("id,title,body\n" + NEWS, text_column=["title", "body"], label_column=1).layout
    with pytest.raises(InputError, match="lacks the text columns 'title'"):
        load("body\nsome words here\n", like=like, labels="ignore")


@pytest.mark.parametrize("labels", ["required", "optional", "ignore"])
@pytest.mark.parametrize("name", ["year", "category", "label"])
def test_a_column_with_none_of_the_models_labels_is_not_its_label_column(load, name, labels):
    like = {"label_columns": ["category"], "known_labels": ["sport", "money"]}
    content = f"text,{name}\n" + "".join(f"this is text {n},{2020 + n % 2}\n" for n in range(12))
    if labels == "required":
        with pytest.raises(InputError, match=r"of the model's labels \('sport', 'money'\)"):
            load(content, like=like)
    else:
        corpus = load(content, like=like, labels=labels)
        assert (len(corpus), corpus.labels, corpus.layout["label_columns"]) == (12, None, [])
    assert load(content, like=like, label_column=name).labels[0] == "2020"


def test_the_column_that_has_the_models_labels_is_chosen_among_others(load):
    content = "text,category,desk\n" + "one text here,web,Sport\nanother text there,mail,weather\n" * 6
    corpus = load(content, like={"label_columns": ["label"], "known_labels": ["sport", "money"]})
    assert (corpus.layout["label_columns"], corpus.warnings) == (["desk"], [])


def test_an_empty_column_of_labels_is_not_replaced_by_another(load):
    content = "text,label,channel\n" + "one text here,,web\nanother text there,,mail\n" * 6
    assert load(content, labels="optional").labels is None
    with pytest.raises(InputError, match=r"could be the label \('label', 'channel'\)"):
        load(content)


def test_labels_are_not_left_in_the_texts_of_a_file_like_the_training_file(load):
    content = "one fine day,a\ntwo bad days,b\n" * 2
    like = load(content, "a.txt").layout
    assert load(content, "a.txt", labels="ignore", like=like).texts == ["one fine day", "two bad days"] * 2


@pytest.mark.parametrize("content", ["0\none fine day\ntwo bad days\n", ",0\n0,one fine day\n1,two bad days\n"])
def test_the_header_of_a_pandas_series_is_not_a_text(load, content):
    assert load(content, labels="ignore").texts == ["one fine day", "two bad days"]


@pytest.mark.parametrize("first", ["Great Review", "内容不错"])
def test_a_first_text_is_never_taken_for_a_header_in_silence(load, first):
    assert [finding.code for finding in load(f"{first}\nmore\n", labels="ignore").warnings] == ["header_guessed"]


def test_empty_standard_input_has_no_texts_to_predict(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert read("-", labels="ignore").texts == []
    with pytest.raises(InputError, match="it is empty"):
        read("-")


def test_another_programs_answers_are_not_taken_for_the_labels_beside_them(tmp_path):
    rows = [f"review number {row} of many,{['good', 'bad'][row % 2]},LABEL_{row % 2},0.9" for row in range(20)]
    (path := tmp_path / "scored.csv").write_text("\n".join(["text,sentiment,predicted_label,predicted_score", *rows]))
    with pytest.raises(InputError, match="could be those in 'sentiment', or a model's answers in 'predicted_label'"):
        read(path)
    assert set(read(path, label_column="sentiment").labels) == {"good", "bad"}
