"""Output that does not reach the disk, input that changes, and what a killed command leaves."""

import os
import signal
import subprocess
import sys
import time

import pytest

from textclf.errors import InputError
from textclf.readers.chunks import read_in_parts
from textclf.readers.options import Request
from textclf.support.atomic import write_atomic
from textclf.training.runs import recent

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@posix
@pytest.mark.parametrize("unbuffered", ["1", ""])
def test_output_that_is_cut_short_is_an_error(textclf_command, model_folder, unbuffered):
    import resource

    with (textclf_command.folder / "out.jsonl").open("w") as file:
        result = textclf_command(
            *("predict", model_folder, "data.csv"),
            status=1,
            stdout=file,
            env={"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
    assert "Standard output cannot be written" in result.stderr


def test_an_input_that_is_replaced_while_it_is_read_is_an_error(tmp_path):
    path = tmp_path / "texts.txt"
    path.write_text("a line of text to label\n" * 200_000)
    parts = read_in_parts(str(path), Request(labels="ignore"))
    next(parts)
    path.write_text("a line of text to label\n" * 10)
    with pytest.raises(InputError, match="changed while it was read"):
        list(parts)


def test_a_cut_record_of_runs_is_refused_and_swallows_no_later_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [recent.create_next_folder("cnn") for _ in range(3)]
    for folder in folders[:2]:
        recent.remember("completed", folder)
    path = tmp_path / ".textclf/runs.jsonl"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="line 2: the record is damaged"):
        recent.last_completed()
    recent.remember("completed", folders[2])
    assert recent.last_completed() == folders[2]


@posix
@pytest.mark.parametrize("number", [signal.SIGTERM, getattr(signal, "SIGKILL", None)])
def test_a_partial_file_goes_at_sigterm_or_with_the_next_write(textclf_command, model_folder, number):
    folder = textclf_command.folder
    process = textclf_command.start("predict", model_folder, "-", "--out", "out.csv")
    while not list(folder.glob(".*partial")):
        assert process.poll() is None
        time.sleep(0.02)
    write_atomic(folder / "other.txt", b"")
    assert list(folder.glob(".*partial")), "a live command's file was removed"
    process.send_signal(number)
    process.wait(60)
    assert "Traceback" not in process.communicate()[1]
    if number == signal.SIGKILL:
        write_atomic(folder / "other.txt", b"")
    assert sorted(path.name for path in folder.iterdir()) == ["data.csv", "other.txt"]


@posix
def test_ctrl_c_while_the_command_is_imported_gives_no_traceback(tmp_path):
    (tmp_path / "typer.py").write_text("import os, signal, time\nos.kill(os.getpid(), signal.SIGINT)\ntime.sleep(9)")
    result = subprocess.run(
        [sys.executable, "-P", "-m", "textclf_cli", "--help"],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
    )
    assert (result.returncode, result.stderr) == (130, b"")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect data.csv --label-column text --label-column label", "--label-column is given 2 times"),
        ("train data.csv --group-column a --group-column b", "--group-column is given 2 times"),
        ("train data.csv --validation a.csv --validation=b.csv", "--validation is given 2 times"),
        ("train data.csv --out=", "--out is empty"),
        ("train data.csv --validation-labels-from labels.txt", "Add --validation FILE"),
    ],
)
def test_a_value_that_would_be_dropped_is_refused(refusal, arguments, message):
    assert message in refusal(*arguments.split())


def test_a_number_may_be_overridden(refusal):
    assert "threads" in refusal("predict", "model", "--text", "soup", "--threads", 1, "--threads", -1)


@pytest.mark.parametrize("flag", ["--unlabelled", "--validation", "--label-column", "--feature-column", "--sheet"])
def test_the_sample_does_not_stand_in_for_data_that_a_flag_is_about(refusal, flag):
    assert f"DATA is missing, and {flag} is about your own data" in refusal("train", flag, "data.csv")


def test_arguments_are_not_expanded_on_windows(refusal, monkeypatch):
    def show_option(*_, **options):
        raise InputError(f"expanding: {options['windows_expand_args']}")

    monkeypatch.setattr("typer.core.TyperGroup.main", show_option)
    assert refusal("predict", "model", "--text", "my $HOME parcel") == "expanding: False\n"
