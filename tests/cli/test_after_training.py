"""`calibrate`, `compare`, `train --from`, and the rule's flags of `train`."""

import csv
import json
from datetime import date, timedelta

import pytest

from conftest import make_rows, write_rows

OFF_TOPIC = [f"{first} {second} today" for first in ("rain", "tulip", "violin") for second in ("orbit", "quilt", "elm")]


@pytest.fixture
def folder(textclf_command, ngram):
    texts, labels = make_rows(60, seed=4)
    write_rows(textclf_command.folder / "traffic.csv", texts + OFF_TOPIC, labels + ["other"] * len(OFF_TOPIC))
    ngram.save(textclf_command.folder / "model")
    return textclf_command.folder


@pytest.mark.slow
def test_a_calibrated_model_applies_its_rule_and_compare_fails_the_one_without(textclf_command, folder):
    result = textclf_command.json("calibrate", "model", "traffic.csv", "--fallback", "other", "--out", "ruled")
    assert result["accuracy_before"] < 0.9 < result["expected"]["accuracy"]
    assert json.loads(textclf_command("predict", "ruled", "--text", "granite harbour").stdout)["label"] == "other"
    arguments = ["traffic.csv", "--fail-if-worse", "--out", "changed.csv"]
    assert textclf_command.json("compare", "model", "ruled", *arguments)["fixed"] == len(OFF_TOPIC)
    assert "The new model is worse" in textclf_command("compare", "ruled", "model", *arguments, status=1).stdout
    with (folder / "changed.csv").open(encoding="utf-8-sig") as file:
        assert [(row["text"], row["change"]) for row in csv.DictReader(file)] == [
            (text, "broken") for text in OFF_TOPIC
        ]


@pytest.mark.slow
def test_train_goes_on_from_a_model_and_keeps_it_even_if_the_rule_is_out_of_reach(textclf_command, folder):
    write_rows(folder / "new.csv", [f"knit yarn {number}" for number in range(30)], ["craft"] * 30)
    before = {path.name: path.read_bytes() for path in (folder / "model").iterdir()}
    arguments = ["train", "new.csv", "--from", "model", "--validation", "traffic.csv", "--fallback", "other"]
    result = textclf_command(*arguments, "--out", "child")
    assert "Recall of other" in result.stdout and "never saw" not in result.stderr
    manifest = json.loads((folder / "child/model.json").read_bytes())
    assert manifest["training"]["parent"]["checksum"] == json.loads(before["model.json"])["checksum"]
    assert manifest["heads"][0]["labels"]["classes"] == ["craft", "food", "other", "sport", "tech"]
    refused = textclf_command(*arguments, "--min-recall", "food=0.999", "--out", "plain", status=1)
    assert "needs at least 999 rows" in refused.stderr and (folder / "plain/model.json").exists()
    assert before == {path.name: path.read_bytes() for path in (folder / "model").iterdir()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("calibrate model traffic.csv --out model", "Add --overwrite"),
        ("calibrate model traffic.csv --out new --min-recall 0.9", "needs a label"),
        ("calibrate model traffic.csv --out new --min-precision food=high", "is not a number"),
        ("compare model model traffic.csv --out traffic.csv", "would be lost"),
        ("compare model model texts.txt --fail-if-worse", "could never fail"),
        ("train data.csv --from model --out model --overwrite", "is also --from"),
        ("train data.csv --from model --model cnn", "cannot go on as cnn"),
        ("train data.csv --min-recall fod=0.9", "Did you mean 'food'"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(arguments, message, folder, refusal):
    (folder / "texts.txt").write_text("tasty soup\ngoal match\n")
    before = sorted(folder.rglob("*"))
    assert message in refusal(*arguments.split())
    assert sorted(folder.rglob("*")) == before


@pytest.mark.slow
def test_train_by_time_gives_an_interval_and_says_that_a_random_split_would_flatter(textclf_command, folder):
    texts, labels = make_rows(900)
    labels = ["food" if row >= 720 and label == "sport" else label for row, label in enumerate(labels)]
    days = (f"{date(2024, 1, 1) + timedelta(days=row):%d.%m.%Y}" for row in range(900))
    with (folder / "dated.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "day", "label"), *zip(texts, days, labels, strict=True)])
    shown = textclf_command("train", "dated.csv", "--model", "ngram", "--time-column", "day", "--out", "dated").stdout
    assert all(part in shown for part in ("95% interval", "from 2025-12-21 on", "would have scored clearly higher"))
    result = textclf_command.json("train", "traffic.csv", "--from", "dated", "--out", "updated")
    assert result["validation"]["interval"][0] < result["validation"]["accuracy"]
    assert result["earlier_labels"]["tried_on"] == "stand-ins"
