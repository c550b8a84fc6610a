"""Prediction files keep the input's columns and are safe to open in a spreadsheet."""

import csv
import json

import openpyxl
import pytest

from textclf import read
from textclf.errors import InputError
from textclf.model.head import Head
from textclf.model.labels.single import Argmax, SingleLabel
from textclf.readers import Corpus
from textclf_cli import output_files
from textclf_cli.output_files import check_output

RISKY = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1+1", "送餐太慢了"]


def write_predictions(out, parts):
    output_files.write_predictions(out, parts, [Head([], Argmax(SingleLabel(["-1", "1"])))])


def typed(texts):
    return Corpus(texts, None, source="--text", format="python")


def records(count):
    return [{"label": "-1", "score": 0.75}] * count


def test_csv_keeps_formulas_as_text_and_opens_as_utf8_in_excel(tmp_path):
    write_predictions(tmp_path / "out.csv", [(typed(RISKY), records(6))])
    content = (tmp_path / "out.csv").read_bytes().decode()
    assert content.startswith("\ufefftext,predicted_label,predicted_score")
    expected = [[f"'{text}", "-1", "0.75"] for text in RISKY[:5]] + [[RISKY[5], "-1", "0.75"]]
    assert list(csv.reader(content.splitlines()))[1:] == expected


def test_excel_cells_are_text_never_formulas(tmp_path):
    write_predictions(tmp_path / "out.xlsx", [(typed(RISKY), records(6))])
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(text, "s") for text in RISKY]
    assert sheet["C2"].value == 0.75


def test_a_text_too_long_for_excel_is_refused_and_not_cut(tmp_path):
    with pytest.raises(InputError, match="row 2: 'text' has 40,001 characters"):
        write_predictions(tmp_path / "out.xlsx", [(typed(["\x1b" + "a" * 40_000]), records(1))])
    assert not list(tmp_path.iterdir())


def test_no_column_of_the_input_is_replaced(tmp_path):
    (tmp_path / "in.csv").write_text("id,text,predicted_label,id\n007,hello,old,x\n")
    corpus = read(tmp_path / "in.csv", labels="ignore")
    write_predictions(tmp_path / "out.jsonl", [(corpus, [{"label": None, "score": 0.5}])])
    assert json.loads((tmp_path / "out.jsonl").read_text()) == {
        "id": "007",
        "text": "hello",
        "predicted_label": "old",
        "id_4": "x",
        "predicted_label_2": None,
        "predicted_score_2": 0.5,
    }


def test_several_labels_share_a_cell(tmp_path):
    write_predictions(tmp_path / "out.csv", [(typed(["a"]), [{"labels": ["x", "y"], "scores": [0.9, 0.6]}])])
    assert (tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()[1] == 'a,"[""x"", ""y""]","[0.9, 0.6]"'


def test_a_workbook_has_one_form_for_lists_and_a_number_for_the_score(tmp_path):
    predictions = [{"labels": labels, "scores": [0.9, 0.6][: len(labels)]} for labels in (["x", "y"], ["x, y"], [])]
    write_predictions(tmp_path / "out.xlsx", [(typed(["a", "b", "c"]), predictions)])
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values) == [
        ("text", "predicted_label", "predicted_score", "predicted_scores"),
        ("a", '["x", "y"]', 0.6, "[0.9, 0.6]"),
        ("b", '["x, y"]', 0.9, "[0.9]"),
        ("c", "[]", None, "[]"),
    ]


def test_a_workbook_keeps_apart_labels_that_are_one_number(tmp_path):
    (tmp_path / "in.csv").write_text("text,label\n" + "the old one,1.1\nthe new one,1.10\n" * 6)
    write_predictions(tmp_path / "out.xlsx", [(read(tmp_path / "in.csv", labels="ignore"), records(12))])
    assert read(tmp_path / "out.xlsx").labels == ["1.1", "1.10"] * 6


@pytest.mark.parametrize(
    ("name", "message"),
    [("sub/../in.csv", "also the input"), ("out.pdf", "suffix"), ("none/out.csv", "does not exist"), ("sub", "folder")],
)
def test_a_bad_output_is_refused_before_any_work(tmp_path, name, message):
    (tmp_path / "sub").mkdir()
    (tmp_path / "in.csv").write_text("text\n")
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name, [tmp_path / "in.csv"])


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(ValueError, match="zip"):
        write_predictions(tmp_path / "out.csv", [(typed(["a", "b"]), records(1))])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_pairs_typed_as_arguments_get_a_column_each(tmp_path):
    write_predictions(tmp_path / "out.jsonl", [(typed([("good soup", "soup")]), records(1))])
    expected = {"text": "good soup", "pair": "soup", "predicted_label": "-1", "predicted_score": 0.75}
    assert json.loads((tmp_path / "out.jsonl").read_text()).items() >= expected.items()
    assert read(tmp_path / "out.jsonl").texts == [("good soup", "soup")]
