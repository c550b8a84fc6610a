"""Every format is told by its content."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import sys

import openpyxl
import pandas as pd
import pytest

from textclf import read
from textclf.errors import InputError

TEXTS, LABELS = ["good stuff, really", "bad thing there", "very nice indeed", "awful and slow"], ["1", "0", "1", "0"]
ROWS = list(zip(TEXTS, LABELS, strict=True))
FRAME = pd.DataFrame({"text": TEXTS, "label": [1, 0, 1, 0]})


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def task(text, *choices, **annotation):
    results = [[{"from_name": "mood", "type": "choices", "value": {"choices": [choice]}}] for choice in choices]
    return {"data": {"text": text, "label": "old"}, "annotations": [{"result": r, **annotation} for r in results]}


CONTENTS = {
    "label tab text": "".join(f"{label}\t{text}\n" for text, label in ROWS),
    "text tab label": "".join(f"{text}\t{label}\n" for text, label in ROWS),
    "label space text": "".join(f"{label} {text}\n" for text, label in ROWS),
    "fasttext": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "fasttext, labels last": "".join(f"{text}\t__label__{label}\n" for text, label in ROWS),
    **{orient: FRAME.to_json(orient=orient) for orient in ("records", "columns", "index", "split", "values", "table")},
    "wrapped": json.dumps({"version": 1, "data": FRAME.to_dict("records")}),
    "text to label": json.dumps(dict(ROWS)),
    "lists": json.dumps(FRAME.to_dict("list")),
    "nested": json_lines({"doc": {"text": text}, "meta": {"label": label}} for text, label in ROWS),
    "doccano": json_lines({"id": 1, "text": text, "label": [label], "Comments": []} for text, label in ROWS),
    "spacy": json_lines({"text": text, "cats": {"1": float(label), "0": 1 - float(label)}} for text, label in ROWS),
    "prodigy": json_lines({"text": text, "accept": [label], "answer": "accept"} for text, label in ROWS),
    "label studio": json.dumps([task(text, label) for text, label in ROWS]),
    "parquet": FRAME.to_parquet(),
    "excel": workbook(Data=[["Survey"], [], [None, "Text", "Label"], *([None, t, int(n)] for t, n in ROWS)], Empty=[]),
    **{packer.__name__: packer.compress(FRAME.to_csv().encode()) for packer in (gzip, bz2, lzma)},
}


@pytest.mark.parametrize("kind", CONTENTS)
def test_a_format_is_told_without_a_suffix(load, kind):
    corpus = load(CONTENTS[kind], "data")
    assert (corpus.texts, corpus.labels) == (TEXTS, LABELS)


@pytest.mark.parametrize(("kind", "name"), [("excel", "a.csv"), ("text tab label", "a.xls"), ("records", "a.csv")])
def test_content_beats_a_wrong_suffix(load, kind, name):
    assert load(CONTENTS[kind], name).texts == TEXTS


def test_first_words_of_sentences_are_not_labels(load):
    lines = "".join(f"{word} is item {number}\n" for number, word in enumerate(["What", "How", "Who"] * 20))
    assert load(lines, "a.txt", labels="optional").labels is None
    with pytest.raises(InputError, match="found texts but no labels"):
        load(lines, "a.txt")


def test_several_filled_sheets_need_a_choice(load):
    content = workbook(train=[["text", "label"], *ROWS], test=[["text", "label"], ["x", datetime.date(2024, 1, 2)]])
    with pytest.raises(InputError, match=r"'train' .* 'test' .* sheet="):
        load(content)
    assert load(content, sheet="Test").labels == load(content, sheet=2).labels == ["2024-01-02"]
    assert load(content, sheet="train").place(0).endswith("sheet 'train', row 2")


def test_label_studio_tasks_without_one_answer_are_skipped_with_the_reason(load):
    tasks = [task("a", "x", "y", "x"), task("b"), task("c", "x", "y"), task("d", "x", was_cancelled=True)]
    corpus = load(json.dumps(tasks))
    assert (corpus.labels, [skip.line for skip in corpus.skipped]) == (["x"], [2, 3, 4])
    assert len(load(json.dumps(tasks), labels="ignore")) == 4


def test_a_label_rejected_in_prodigy_is_never_taken_for_the_truth(load):
    content = json_lines({"text": a, "label": "DOCS", "answer": a} for a in ("accept", "reject", "ignore"))
    with pytest.raises(InputError, match="label_column='answer'"):
        load(content)
    assert load(content, label_column="answer").labels == ["accept", "reject"]
    assert load(content, label_column="label").texts == ["accept"]


def test_a_broken_json_line_is_refused_or_skipped_with_its_line(load):
    content = '{"text": "a", "label": "x"}\n{"text": "b", \n{"text": "c", "label": "y"}\n'
    with pytest.raises(InputError, match="line 2: not valid JSON"):
        load(content, "a.jsonl")
    assert [skip.line for skip in load(content, "a.jsonl", labels="optional").skipped] == [2]


def test_a_folder_per_class_has_one_text_per_file(save, tmp_path):
    for name, content in {
        "a/1.txt": "one\r\ntwo\r\n",
        "b/deep/2.txt": "three",
        "b/.DS_Store": "x",
        "README": "x",
    }.items():
        save(content, name)
    save(b"\x00" * 99, "b/photo.bmp")
    corpus = read(tmp_path)
    assert (corpus.texts, corpus.labels, len(corpus.skipped)) == (["one\ntwo", "three"], ["a", "b"], 2)
    assert corpus.place(1) == str(tmp_path / "b/deep/2.txt")


@pytest.mark.parametrize("names", [("pos.txt", "neg.txt"), ("reviews.pos", "reviews.neg")])
def test_a_file_per_class_has_one_text_per_line(save, tmp_path, names):
    paths = [save("good one\nnice one\n", names[0]), save("bad one\npoor one\n", names[1])]
    assert read(tmp_path).labels == ["neg", "neg", "pos", "pos"]
    assert read(paths).labels == ["pos", "pos", "neg", "neg"]


@pytest.mark.parametrize(
    "names",
    [
        ("train/a/1.txt", "test/a/1.txt"),
        ("news-train/a/1.txt", "news-test/a/1.txt"),
        ("train.txt", "test.txt"),
        ("train_pos.txt", "test_pos.txt"),
        ("a.csv", "b.csv"),
        ("may/a.csv", "june/a.csv"),
    ],
)
def test_splits_are_never_taken_for_classes(save, tmp_path, names):
    for name in names:
        save("one line\nanother line\n", name)
    with pytest.raises(InputError, match="Name"):
        read(tmp_path)


def test_parquet_without_pyarrow_gives_the_install_command(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r'pip install "\.\[parquet\]"'):
        load(CONTENTS["parquet"])


def test_files_that_are_parts_of_one_whole_are_not_classes(save):
    with pytest.raises(InputError, match="no labels"):
        read([save("one line\nanother line\n", name) for name in ("part1.txt", "part2.txt")])


def test_short_files_are_not_taken_for_classes_in_silence(save, tmp_path):
    for name in ("alice", "bob"):
        save(f"Dear all,\nmy parcel is late.\n{name}\n", f"{name}.txt")
    assert "format='documents'" in read(tmp_path).warnings[0].message


def test_a_formulas_error_is_never_learned_as_a_text_or_a_label(load):
    rows = [["text", "label", "sum"], ["fine", "a", "#REF!"], ["#NAME?", "b", 1], ["odd", "#N/A", 2]]
    with pytest.raises(InputError, match="row 4: the label is #N/A"):
        load(workbook(Data=rows))
    corpus = load(workbook(Data=rows[:3]))
    assert (corpus.texts, [skip.line for skip in corpus.skipped]) == (["fine"], [3])
    corpus = load(workbook(Data=rows), labels="ignore")
    assert (corpus.texts, [item.code for item in corpus.warnings]) == (["fine", "#NAME?", "odd"], ["error_cells"])


def test_cells_merged_downwards_label_each_row_but_add_none(load):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in [["label", "text"], [], ["a", "one"], [None, "two"], ["b", "three"]]:
        book.active.append(row)
    book.active.merge_cells("A1:A2")
    book.active.merge_cells("A3:A4")
    book.save(buffer)
    assert load(buffer.getvalue()).labels == ["a", "a", "b"]


def test_a_fasttext_line_is_never_a_header(load):
    assert load("__label__a hello,text\n__label__b bye\n", "a.txt").texts == ["hello,text", "bye"]
