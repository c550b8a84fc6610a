"""No output replaces an input, a model's file or a good result with a failed one, and what is private stays so."""

import os
import pickle
import stat
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import textclf
from textclf import InputError
from textclf.model.storage.folder import read_model, write_model
from textclf.model.storage.lock import lock_folder
from textclf.support import atomic
from textclf.training.runs.folder import require_only_the_sample

from conftest import make_rows, write_rows
from model_routes import command

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")


@pytest.fixture
def model(ngram, refusal):
    """A folder `model` in the working directory, beside data.csv."""
    ngram.save("model")
    return Path("model")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def save_changed(source, folder, **changes):
    with lock_folder(Path(folder)):
        write_model(Path(folder), replace(read_model(source), **changes))


def test_the_sample_replaces_no_model_of_other_data(model, refusal):
    before = contents(model)
    for more in ([], ["--resume"]):
        assert "No DATA was given" in refusal("train", "--model", "ngram", "--out", model, "--overwrite", *more)
    assert contents(model) == before
    save_changed(model, model, data={"sample": True})
    require_only_the_sample(model)


@pytest.mark.slow
def test_a_run_that_misses_its_rule_leaves_the_earlier_model_and_its_logs(model, textclf_command):
    (model / "logs").mkdir()
    (model / "logs/run.log").write_text("the earlier run")
    before = contents(model)
    write_rows("noise.csv", make_rows(90)[0], [number % 2 for number in range(90)])
    arguments = "train", "noise.csv", "--model", "ngram", "--min-precision", "0.99", "--out", model, "--overwrite"
    assert "No new model was saved" in textclf_command(*arguments, status=1).stderr
    assert contents(model) == before


def test_an_unfinished_model_replaces_neither_a_finished_one_nor_an_export(model, refusal):
    save_changed(model, "partial", training={**read_model(model).training, "complete": False})
    command("export", model, "--to", "int8", "--out", "small")
    before = contents(".")
    assert "did not finish" in refusal("calibrate", "partial", "data.csv", "--out", model, "--overwrite")
    assert "did not finish" in refusal("export", "partial", "--to", "int8", "--out", "small", "--overwrite")
    with pytest.raises(InputError, match="did not finish"):
        textclf.load("partial").save(model)
    assert contents(".") == before


def test_an_edited_network_is_not_saved_without_its_rule(cnn, tmp_path):
    classifier = pickle.loads(pickle.dumps(cnn)).calibrate(*make_rows(90, 5), fallback="other")
    classifier.keras_model_.set_weights([2 * weight for weight in classifier.keras_model_.get_weights()])
    with pytest.raises(InputError, match="Call calibrate again"):
        classifier.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("suggest model data.csv --overwrite --out model/model.json", "part of a model"),
        ("suggest model data.csv --overwrite --out export/labels.json", "part of a model"),
        ("predict model data.csv --out model/logs/history.csv", "part of a model"),
        ("compare model model data.csv --out model/logs/history.csv", "part of a model"),
        ("predict model d*.csv --out data.csv", "also the input"),
        ("inspect *.csv --find-label-errors --out data.csv", "also the input"),
        ("evaluate model pages --report pages/a.html", "in the input folder"),
        ("export model --to savedmodel --out serving[1]", "square brackets"),
        ("export model --to savedmodel --out v[2]/serving", "square brackets"),
    ],
)
def test_an_output_that_would_do_harm_is_refused(model, refusal, arguments, message):
    for name in ("model/logs/history.csv", "export/export.json", "export/labels.json", "pages/a.html"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("kept")
    before = contents(".")
    assert message in refusal(*arguments.split())
    assert contents(".") == before


def test_an_output_does_not_replace_the_file_behind_standard_input(model, refusal):
    earlier = os.dup(0)
    try:
        with Path("data.csv").open() as file:
            os.dup2(file.fileno(), 0)
        assert "also the input" in refusal("predict", model, "-", "--out", "data.csv")
    finally:
        os.dup2(earlier, 0)
        os.close(earlier)


def test_predictions_may_be_kept_in_the_model_folder(model):
    for text in ("soup", "goal"):
        command("predict", model, "--text", text, "--out", model / "out.csv")
    assert "goal,sport" in (model / "out.csv").read_text("utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems need two renames")
def test_an_export_is_whole_at_every_moment_of_its_replacement(model, monkeypatch):
    command("export", model, "--to", "int8", "--out", "small")
    for name in ("rename", "replace", "unlink", "rmdir"):

        def then_look(*arguments, step=getattr(os, name), **options):  # noqa: B008
            step(*arguments, **options)
            read_model(Path("small"))

        monkeypatch.setattr(os, name, then_look)
    earlier = Path("small").stat()
    command("export", model, "--to", "int8", "--out", "small", "--overwrite")
    assert not os.path.samestat(earlier, Path("small").stat()) and not list(Path().glob(".*partial"))


def test_a_disk_that_cannot_swap_folders_gets_the_new_one_or_keeps_the_old(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "_exchange", lambda *_: False)
    out, staged = tmp_path / "out", tmp_path / "staged"
    out.mkdir()
    (out / "old").touch()
    with pytest.raises(FileNotFoundError):
        atomic.move_into_place(staged, out)
    assert list(contents(tmp_path)) == [Path("out/old")]
    staged.mkdir()
    (staged / "new").touch()
    atomic.move_into_place(staged, out)
    assert set(contents(tmp_path)) == {Path("out/new"), Path("staged/old")}


@posix
@pytest.mark.parametrize(
    "arguments",
    [
        "predict model data.csv --out out.csv",
        "suggest model data.csv --count 3 --overwrite --out out.json",
        "calibrate model traffic.csv --overwrite --out out",
        "export model --to int8 --overwrite --out out",
    ],
)
def test_what_is_replaced_keeps_its_mode(model, small, arguments):
    write_rows("traffic.csv", *make_rows(60, 5))
    write_rows("data.csv", make_rows(9, 6)[0], [""] * 9)
    out = Path(arguments.split()[-1])
    command(*arguments.split())
    for path in (out, *out.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)
    # Another model's files have other names.
    small("ngram").fit(*make_rows(30, 2)).save(model)
    command(*arguments.split())
    assert {stat.S_IMODE(path.stat().st_mode) & 0o77 for path in (out, *out.rglob("*"))} == {0}
