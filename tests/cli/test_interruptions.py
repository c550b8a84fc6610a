"""Runs that are killed, interrupted, starved of disk or hung."""

import json
import os
import random
import signal
import sys
import time

import psutil
import pytest

from textclf.runtime.model_folder import read_manifest, read_model
from textclf.training.checkpoint import read_header

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# Batch norm, dropout, early stopping and a refit: every kind of state that a checkpoint must hold.
LONG_RUN = ["--epochs", 30, "--refit", "--set", "batch_norm=tokens", "--set", "patience=99", "--set", "monitor=loss"]
ENDLESS = ["--epochs", 100_000, "--set", "patience=100000", "--set", "warmup_fraction=0", "--out", "model"]


def checkpoint_stamp(folder):
    try:
        return (folder / "checkpoint/state.safetensors").stat().st_mtime_ns
    except FileNotFoundError:
        return None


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


def test_a_run_killed_ten_times_ends_with_the_weights_of_an_unbroken_one(textclf_command):
    command, folder, moments = textclf_command, textclf_command.folder / "killed", random.Random(0)
    command(*command.training(*LONG_RUN, "--out", "unbroken"))
    arguments = command.training(*LONG_RUN, "--out", "killed", "--resume", "--set", "checkpoint_seconds=0.01")
    kills_during_a_save, phases = 0, set()
    for kill in range(10):
        process = command.start(*arguments)
        # The kills are spread over the run by its progress, since a slow machine would bunch those set by the clock.
        target = 5 * kill + moments.randint(1, 4)

        def reached(target=target):
            state = (read_header(folder) or {}).get("state")
            return state and state["position"]["epoch"] + (30 if state["refit"] else 0) >= target

        child = command.wait_for(process, reached)
        if kill % 2:
            command.wait_for(process, lambda: any(folder.glob("checkpoint/.*partial")))
        else:
            time.sleep(moments.uniform(0, 0.05))
        (child if kill % 3 else process).kill()
        process.communicate()
        assert is_gone(child)
        kills_during_a_save += any(folder.glob("checkpoint/.*partial"))
        phases.add(bool(read_header(folder)["state"]["refit"]))
    command(*arguments)
    unbroken, resumed = read_manifest(command.folder / "unbroken"), read_manifest(folder)
    assert resumed["files"] == unbroken["files"]
    assert resumed["training"]["history"] == unbroken["training"]["history"]
    assert kills_during_a_save
    assert phases == {False, True}
    assert "nothing to do" in command(*arguments).stderr
    assert read_manifest(folder) == resumed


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


def test_an_interrupted_overwrite_leaves_the_finished_model(textclf_command, cnn):
    cnn.save(textclf_command.folder / "model")
    before = read_manifest(textclf_command.folder / "model")
    process, _ = running(textclf_command, "--overwrite")
    process.terminate()
    assert "No new model was saved" in textclf_command.finish(process, 130).stderr
    assert read_manifest(textclf_command.folder / "model") == before


def test_a_second_ctrl_c_ends_at_once(textclf_command):
    process, child = running(textclf_command)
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
def test_a_native_crash_shows_the_childs_own_error_and_never_ends_without_a_word(name, cause, textclf_command):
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


def test_a_hung_child_is_reported_with_its_stack_and_ended(textclf_command):
    hooks = textclf_command.folder / "hooks"
    hooks.mkdir()
    (hooks / "sitecustomize.py").write_text(HANG)
    arguments = textclf_command.training(*ENDLESS, "--set", "stall_seconds=2")
    message = textclf_command(*arguments, status=1, env={"PYTHONPATH": str(hooks)}).stderr.partition("Error: ")[2]
    assert "no progress" in message
    assert "in stuck_on_a_network_disk" in message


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
    assert read_model(folder).task.classes == cnn.classes_.tolist()
    assert not list(folder.rglob("*partial"))
