"""train, evaluate and predict, as a user types them."""

import csv
import json
import shutil
import sys
from pathlib import Path

import pytest

from textclf.model.storage.lock import lock_folder


@pytest.fixture(scope="module")
def trained(command_in, tmp_path_factory):
    """A directory whose last training was on data.csv, into elsewhere/model."""
    command = command_in(tmp_path_factory.mktemp("trained"))
    # A file of the user's with a library's name must not be imported by the training process.
    (command.folder / "keras.py").write_text("raise SystemExit('the wrong keras')")
    command.result = command.json(
        *command.training("--epochs", 4, "--set", "epochs=9", "--set", "tensorboard=true", "--out", "elsewhere/model")
    )
    (command.folder / "keras.py").unlink()
    return command


@pytest.mark.slow
def test_train_then_evaluate_works_as_typed_in_an_empty_folder(textclf_command):
    (textclf_command.folder / "data.csv").unlink()
    training, evaluation = textclf_command("train", "--model", "cnn"), textclf_command("evaluate")
    assert "bundled sample" in training.stderr
    assert "cnn-1" in training.stdout
    assert "--model auto would probably do better" in " ".join((training.stdout + training.stderr).split())
    assert "cnn-1 on the bundled sample's test split: 150 rows" in evaluation.stdout
    assert "majority baseline 16.7%" in evaluation.stdout
    assert "Confusion matrix" in evaluation.stdout
    noise = ("absl", "oneDNN", "cuda", "TensorFlow binary", "Warning", "\x1b")
    assert [word for word in noise if word in training.stderr + evaluation.stderr] == []


def test_train_json_says_why_the_run_ended_and_flags_beat_set(trained):
    assert trained.result.keys() >= {"model_dir", "stop_reason", "epochs_run", "best_epoch", "seconds", "warnings"}
    assert (trained.result["stop_reason"], trained.result["epochs_run"]) == ("epoch_limit", 4)
    assert trained.result["validation"]["accuracy"] > 0.9


def test_a_run_leaves_its_record_and_no_checkpoint(trained):
    logs = trained.folder / "elsewhere/model/logs"
    assert json.loads((logs / "run.json").read_text())["settings"]["filters"] == 8
    assert [row["epoch"] for row in csv.DictReader((logs / "history.csv").read_text().splitlines())] == list("1234")
    assert json.loads((logs / "events.jsonl").read_text().splitlines()[-1])["event"] == "complete"
    assert "Reached the limit of 4 epochs" in (logs / "run.log").read_text()
    assert list(logs.glob("tensorboard/*/events.out.tfevents.*"))
    assert not (logs.parent / "checkpoint").exists()


def test_evaluate_alone_shows_the_last_models_validation_report(trained):
    result = trained.json("evaluate")
    assert (result["data"], result["model_dir"]) == ("validation", trained.result["model_dir"])
    assert result["per_label"] == trained.result["validation"]["per_label"]


def test_a_lone_argument_is_data_and_rows_seen_in_training_are_counted(trained, rows, write_csv):
    texts, labels = (seen + new for seen, new in zip(rows(200), rows(30, seed=7), strict=True))
    result = trained.json("evaluate", write_csv(trained.folder / "test.csv", texts, [*labels[:-1], "new"]))
    assert (result["rows"], result["per_label"]["new"]["recall"]) == (230, 0)
    overlap = next(warning for warning in result["warnings"] if warning["code"] == "overlap")
    assert overlap["message"].startswith(f"{200 - trained.result['validation']['rows']} of the 230 rows")


def test_predict_gives_one_json_line_for_each_input_record(trained):
    output = trained("predict", "elsewhere/model", "-", "--top-k", 2, stdin="soup, tasty\n\n足球比赛\n").stdout
    records = [json.loads(line) for line in output.splitlines()]
    assert [records[0]["label"], len(records), records[2]["label"]] == ["food", 3, "sport"]
    assert [len(record["top"]) for record in records] == [2, 2, 2]


def test_predict_takes_a_pair_for_each_text(textclf_command, small, rows):
    texts, labels = rows(60)
    small("ngram").fit([("it", text) for text in texts], labels).save(textclf_command.folder / "model")
    output = textclf_command("predict", "model", *["--text", "it"] * 2, "--pair", "soup", "--pair", "goal").stdout
    assert [json.loads(line)["label"] for line in output.splitlines()] == ["food", "sport"]


def test_predict_out_keeps_the_inputs_columns(trained):
    trained("predict", "elsewhere/model", "data.csv", "--out", "labelled.csv")
    written = list(csv.DictReader((trained.folder / "labelled.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert list(written[0]) == ["text", "label", "predicted_label", "predicted_score"]
    assert sum(row["label"] == row["predicted_label"] for row in written) > 190


BAD_FILES = {
    "blank.csv": "",
    "one.csv": "text,label\ngood,a\nfine,a\n",
    "ids.csv": "text,label\n" + "".join(f"some text {index},id{index}\n" for index in range(40)),
    "gap.csv": "text,label\ngood,a\nbad,\nfine,b\n",
}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nowhere.csv", "nowhere.csv: no such file"),
        ("train blank.csv", "blank.csv: it is empty"),
        ("train one.csv", "every row has the label 'a'"),
        ("train ids.csv", "look like ids"),
        ("train gap.csv", "gap.csv, line 3"),
        ("train data.csv --set fliters=3", "Did you mean 'filters'"),
        ("train data.csv --set epsilon=0 --out model --overwrite", "Adam would divide 0 by 0"),
        ("train data.csv --out data.csv/model", "cannot be written"),
        ("train data.csv --out model", "--overwrite"),
        ("train data.csv --out . --overwrite", "not textclf's"),
        ("train data.csv --validation data.csv", "is DATA itself"),
        ("train data.csv --resume", "No run from this directory is unfinished"),
        ("evaluate", "No training has been completed"),
        ("evaluate damaged data.csv", "is damaged"),
        ("evaluate newer", "Upgrade textclf"),
        ("predict model", "--text"),
        ("predict model --text soup --pair a --pair b", "one --pair for each --text"),
        ("predict model data.csv --out data.csv", "also the input"),
    ],
)
def test_bad_input_gets_one_message_and_status_2_and_changes_nothing(arguments, message, refusal, model_folder):
    folder = Path.cwd()
    for name, content in BAD_FILES.items():
        (folder / name).write_text(content)
    for name in ("model", "damaged", "newer"):
        shutil.copytree(model_folder, folder / name)
    next((folder / "damaged").glob("weights-*")).write_bytes(b"")
    (folder / "newer/model.json").write_text('{"format": "textclf-model", "format_version": 99}')
    before = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
    assert message in refusal(*arguments.split())
    assert {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")} == before


def test_two_runs_cannot_write_one_folder(textclf_command):
    with lock_folder(textclf_command.folder / "model"):
        assert "another run" in textclf_command("train", "--out", "model", "--resume", status=2).stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cause differs by system")
def test_device_gpu_without_one_is_refused_and_leaves_no_folder(textclf_command):
    result = textclf_command("train", "--device", "gpu", status=2, env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert "CUDA_VISIBLE_DEVICES hides every GPU" in result.stderr
    assert not list(textclf_command.folder.glob("runs/*"))


def test_debug_shows_the_traceback(textclf_command):
    assert "Traceback" in textclf_command("train", "nowhere.csv", "--debug", status=2).stderr
