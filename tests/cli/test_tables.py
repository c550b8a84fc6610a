"""Feature columns, hierarchies and ordered labels, from a file to a workbook and a server."""

import datetime
import http.client
import json

import openpyxl
import pytest

from servers import serving
from tables import make_ratings, make_tickets

pytestmark = pytest.mark.slow


def post(server, body):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("POST", "/predict", json.dumps(body))
    response = connection.getresponse()
    return response.status, json.load(response)


def test_columns_and_parents_reach_evaluate_predict_and_serve(textclf_command, refusal, tmp_path):
    for name, seed in (("train", 0), ("test", 1)):
        table, labels, topics = make_tickets(150, seed)
        table.assign(team=topics, label=labels, age=table.age + 0.5).to_csv(
            tmp_path / f"{name}.csv", sep=";", decimal=",", index=False
        )
    flags = ["--feature-column", "channel", "--feature-column", "age", "--parent-column", "team"]
    trained = textclf_command("train", "train.csv", "--model", "ngram", "--out", "model", *flags)
    assert "'channel' (category), 'age' (number)" in " ".join(trained.stderr.split())
    assert "from the text alone" in trained.stdout
    levels = textclf_command.json("evaluate", "model", "test.csv", "--report", "report.html")["levels"]
    assert [(level["name"], level["accuracy"] > 0.9) for level in levels] == [("team", True), ("label", True)]
    first = json.loads(textclf_command("predict", "model", "test.csv").stdout.splitlines()[0])
    assert [level["label"] for level in first["path"]] == [topics[0], labels[0]]
    assert "'channel'" in refusal("predict", "model", "data.csv")
    assert "'channel'" in refusal("predict", "model", "--text", "tasty soup")
    with serving(tmp_path / "model") as server:
        status, answer = post(server, {"rows": [{"text": "tasty soup", "channel": "shop", "age": None}]})
        assert (status, answer["predictions"][0]["label"]) == (200, "food shop")
        for body in ({"texts": ["soup"]}, {"rows": [{"text": "soup", "channel": "shop", "age": "secret"}]}):
            status, answer = post(server, body)
            assert status == 422 and "'age'" in answer["detail"] and "secret" not in answer["detail"]


def test_ratings_are_ordered_and_come_out_as_a_typed_workbook(textclf_command, write_csv, tmp_path):
    texts, labels = make_ratings(150)
    write_csv(tmp_path / "stars.csv", texts, [int(label) // 2 for label in labels])
    assert "--ordered" in textclf_command("inspect", "stars.csv").stderr
    textclf_command("train", "stars.csv", "--model", "ngram", "--ordered", "--out", "model")
    (tmp_path / "new.csv").write_text("code,day,price,text\n007,2026-03-01,3.50,the laptop\n12,,4,=soup\n")
    textclf_command("predict", "model", "new.csv", "--top-k", "2", "--explain", "--out", "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    first, second = (dict(zip(next(sheet.values), row, strict=True)) for row in list(sheet.values)[1:])
    assert (first["code"], first["day"], first["price"]) == ("007", datetime.datetime(2026, 3, 1), 3.5)
    assert (first["predicted_label"], first["predicted_top_2_label"], second["predicted_label"]) == (5, 4, 1)
    assert 4 < first["predicted_expected"] < 5 and first["predicted_words_for"].startswith("laptop")
    assert (sheet["D3"].data_type, sheet.freeze_panes, sheet.auto_filter.ref[:3]) == ("s", "A2", "A1:")
