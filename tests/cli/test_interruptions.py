"""Runs that are killed, interrupted, starved of disk or hung."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from textclf.model.storage.folder import read_manifest, read_model
from textclf.training.loop.checkpoint import read_header
from textclf.training.runs import crashes

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

ENDLESS = ["--epochs", 100_000, "--set", "patience=100000", "--set", "warmup_fraction=0", "--out", "model"]


def checkpoint_stamp(folder):
    try:
        return (folder / "checkpoint/state.safetensors").stat().st_mtime_ns
    except FileNotFoundError:
        return None


def events(folder):
    path = folder / "logs/events.jsonl"
    return path.read_text() if path.exists() else ""


def is_gone(process):
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.02)
    return False


def running(command, *arguments, **options):
    """An endless run that has written a checkpoint, and its training process."""
    process = command.start(*command.training(*ENDLESS, *arguments), **options)
    return process, command.wait_for(process, lambda: checkpoint_stamp(command.folder / "model"))


@pytest.mark.slow
@pytest.mark.stress
def test_a_run_killed_ten_times_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    subprocess.run(
        [sys.executable, Path(__file__).parents[1] / "killed_runs.py"], cwd=tmp_path, check=True, timeout=600
    )
    unbroken, resumed = (read_manifest(tmp_path / name) for name in ("unbroken", "killed"))
    assert resumed["files"] == unbroken["files"]
    assert resumed["training"]["history"] == unbroken["training"]["history"]
    kills = json.loads((tmp_path / "kills.json").read_text())
    assert any(kill["saving"] for kill in kills)
    assert {kill["refit"] for kill in kills} == {False, True}


@pytest.mark.stress
def test_a_killed_command_leaves_no_child_and_no_lock(textclf_command):
    command = textclf_command
    process = command.start(*command.training(*ENDLESS))
    child = command.wait_for(process, lambda: psutil.Process(process.pid).children())
    process.kill()
    process.communicate()
    assert is_gone(child)
    arguments = "train", "data.csv", "--model", "ngram", "--out", "model"
    command(*arguments, "--overwrite")
    finished = read_manifest(command.folder / "model")
    assert "nothing to do" in command(*arguments, "--resume").stderr
    assert read_manifest(command.folder / "model") == finished


@pytest.mark.slow
def test_ctrl_c_leaves_the_best_model_and_a_run_that_resumes_with_nothing_else(textclf_command, rows, write_csv):
    command, folder = textclf_command, textclf_command.folder / "model"
    process, child = running(command, start_new_session=True)
    # A terminal sends Ctrl-C to the whole group.
    os.killpg(process.pid, signal.SIGINT)
    assert "textclf train --resume --out model" in command.finish(process, 130).stderr
    assert is_gone(child)
    assert "did not finish" in command("evaluate", "model").stderr
    record = (folder / "logs/events.jsonl").read_bytes()
    command(*command.training("--out", "model", "--overwrite", "--set", "filters=2000000000"), status=2)
    assert (folder / "logs/events.jsonl").read_bytes() == record

    assert "seed was 0 and is now 1" in command("train", "--resume", "--seed", 1, status=2).stderr
    write_csv(command.folder / "other.csv", *rows(200, seed=1))
    other = ["other.csv" if argument == "data.csv" else argument for argument in command.training(*ENDLESS)]
    assert "the data has other texts" in command(*other, "--resume", status=2).stderr

    epoch, stamp = read_header(folder)["state"]["position"]["epoch"], checkpoint_stamp(folder)
    process = command.start("train", "--resume", "--json")
    command.wait_for(process, lambda: checkpoint_stamp(folder) != stamp)
    process.terminate()
    result = json.loads(command.finish(process, 130).stdout)
    assert result["stop_reason"] == "interrupted"
    assert result["epochs_run"] > epoch


@pytest.mark.slow
def test_an_interrupted_overwrite_leaves_the_finished_model(textclf_command, cnn):
    cnn.save(textclf_command.folder / "model")
    before = read_manifest(textclf_command.folder / "model")
    process, _ = running(textclf_command, "--overwrite")
    process.terminate()
    assert "No new model was saved" in textclf_command.finish(process, 130).stderr
    assert read_manifest(textclf_command.folder / "model") == before


def test_a_second_ctrl_c_ends_at_once(textclf_command):
    process = textclf_command.start(*textclf_command.training(*ENDLESS))
    child = textclf_command.wait_for(process, lambda: "ready" in events(textclf_command.folder / "model"))
    child.suspend()
    process.send_signal(signal.SIGINT)
    while "Ctrl-C again" not in process.stderr.readline():
        assert process.poll() is None
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert "Ended at once" in textclf_command.finish(process, 130).stderr
    assert is_gone(child)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("SIGSEGV", "versions that do not fit"),
        ("SIGABRT", "gave up"),
        ("SIGFPE", "division by zero"),
        ("SIGKILL", "memory"),
    ],
)
def test_each_signal_has_its_likely_cause(name, cause):
    happened, likely = crashes.how_it_died(-getattr(signal, name))
    assert name in happened
    assert cause in likely


@pytest.mark.stress
def test_a_native_crash_shows_the_childs_own_error_and_never_ends_without_a_word(textclf_command):
    name, cause = "SIGSEGV", "versions that do not fit"
    process, child = running(textclf_command, "--json")
    with (textclf_command.folder / "model/logs/run.log").open("a") as child_stderr:
        child_stderr.write("F0000 Check failed: the real reason\n")
    child.send_signal(getattr(signal, name))
    result = textclf_command.finish(process, 1)
    assert json.loads(result.stdout)["stop_reason"] == "error"
    message = result.stderr.partition("Error: ")[2]
    for part in (f"killed by {name} after step ", cause, "the real reason", "textclf train --resume --out model"):
        assert part in message


HANG = """
import os, time
fsync, calls = os.fsync, []
def stuck_on_a_network_disk(descriptor):
    calls.append(1)
    if "tensorflow" in __import__("sys").modules and len(calls) > 2:
        time.sleep(1000)
    fsync(descriptor)
os.fsync = stuck_on_a_network_disk
"""


@pytest.mark.slow
@pytest.mark.stress
def test_a_hung_child_is_reported_with_its_stack_and_ended(textclf_command):
    hooks = textclf_command.folder / "hooks"
    hooks.mkdir()
    (hooks / "sitecustomize.py").write_text(HANG)
    arguments = textclf_command.training(*ENDLESS, "--set", "stall_seconds=2")
    message = textclf_command(*arguments, status=1, env={"PYTHONPATH": str(hooks)}).stderr.partition("Error: ")[2]
    assert "no progress" in message
    assert "in stuck_on_a_network_disk" in message


@pytest.mark.stress
def test_a_full_disk_is_a_clear_error_and_damages_nothing(textclf_command, cnn):
    import resource

    folder = textclf_command.folder / "model"
    cnn.save(folder)
    before = read_manifest(folder)
    result = textclf_command(
        *textclf_command.training("--out", "model", "--overwrite"),
        status=1,
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert "state.safetensors: cannot be written (File too large). Free some space" in result.stderr
    assert read_manifest(folder) == before
    assert read_model(folder).head.space.classes == cnn.classes_.tolist()
    assert not list(folder.rglob("*partial"))
