import csv
import json

import pytest


@pytest.mark.stress
def test_offline_auto_goes_on_and_its_model_abstains_in_every_command(textclf_command):
    run, folder = textclf_command, textclf_command.folder
    (folder / "mine.toml").write_text(
        'model = "auto"\n[[candidates]]\nmodel = "ngram"\n[[candidates]]\nmodel = "ernie"\npretrained = "auto"\n'
    )
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(folder / "empty")}
    result = run("train", "data.csv", "--model", "mine.toml", "--time-budget", "9999", "--out", "model", env=offline)
    assert "Going on with the models that need no download" in result.stderr
    assert "also chose the calibration" in result.stderr
    assert "Texts/s" in result.stdout and "Chose ngram." in result.stdout

    texts = ["--text", "tasty spicy soup", "--text", "knead flour and yeast"]
    result = run("predict", "model", *texts, "--min-precision", "0.95")
    assert [json.loads(line)["label"] for line in result.stdout.splitlines()] == ["food", None]
    assert "On the validation rows that answered" in result.stderr
    run("predict", "model", *texts, "--min-precision", "0.95", "--out", "out.csv")
    with (folder / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["predicted_label"] for row in csv.DictReader(file)] == ["food", ""]

    (folder / "test.csv").write_text("text,label\ntasty spicy soup,food\nknead flour and yeast,food\n")
    abstention = run.json("evaluate", "model", "test.csv", "--min-precision", "0.95")["abstention"]
    assert (abstention["coverage"], abstention["precision"]) == (0.5, 1.0)
    assert "cannot support" in run("evaluate", "model", "--min-precision", "0.9999", status=2).stderr
