"""The command with several workers, of which some die."""

import json
import socket
import sys

import psutil
import pytest

from textclf.model.storage.folder import read_manifest
from textclf.training.loop.checkpoint import read_header
from textclf.workers.cluster import local_clusters

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at Linux's sockets")

ENDLESS = ["--epochs", 100_000, "--set", "patience=100000", "--set", "batch_norm=tokens", "--out", "model"]
# Stands in for a fault in a library, on the process that is told to have it.
FAILS_AT_THE_THIRD_STEP = """
import os, sys
if "FAULTY" in os.environ and "-c" in sys.orig_argv:
    from textclf.text.token_store import TokenStore
    padded, calls = TokenStore.padded, iter(range(10**9))
    TokenStore.padded = lambda *arguments: 1 / (next(calls) < 7) and padded(*arguments)
"""


def tf_configs(count):
    cluster = {"worker": local_clusters(count)[0].addresses}
    return [
        {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}})} for n in range(count)
    ]


def step_of(folder):
    position = read_header(folder)["state"]["position"]
    return position["epoch"], position["batch"]


@pytest.mark.stress
def test_a_killed_worker_ends_the_others_and_the_run_resumes_with_fewer(textclf_command):
    command, folder = textclf_command, textclf_command.folder / "model"
    process = command.start(*command.training(*ENDLESS, "--workers", 2, "--set", "checkpoint_seconds=0.2"))
    command.wait_for(process, lambda: read_header(folder))
    chief, other = sorted(psutil.Process(process.pid).children(), key=lambda child: (child.create_time(), child.pid))
    ports = [item.laddr.port for child in (chief, other) for item in child.net_connections() if item.status == "LISTEN"]
    assert len(ports) == 2
    own = [item.address for items in psutil.net_if_addrs().values() for item in items if item.family == socket.AF_INET]
    for port in ports:
        for address in own:
            with socket.socket() as caller:
                assert (caller.connect_ex((address, port)) == 0) == address.startswith("127.")
    other.kill()
    errors = command.finish(process, 1).stderr
    assert "Error: Worker 1 was killed by SIGKILL" in errors
    assert not chief.is_running()
    assert {path.name for path in (folder / "logs").iterdir()} <= {"run.json", "run.log", "events.jsonl", "history.csv"}

    before = step_of(folder)
    process = command.start("train", "--resume", "--workers", 1)
    command.wait_for(process, lambda: step_of(folder) != before)
    process.terminate()
    assert "Device: CPU" in command.finish(process, 130).stderr
    assert step_of(folder) > before
    assert read_manifest(folder)["training"]["stop_reason"] == "interrupted"


@pytest.mark.slow
@pytest.mark.stress
def test_on_a_cluster_all_end_with_the_error_of_the_one_that_raised_and_then_resume(textclf_command, tmp_path):
    command, (first, second) = textclf_command, tf_configs(2)
    (tmp_path / "hooks").mkdir()
    (tmp_path / "hooks/sitecustomize.py").write_text(FAILS_AT_THE_THIRD_STEP)
    arguments = command.training("--epochs", 3, "--set", "checkpoint_seconds=0.001", "--refit")
    faulty = {**second, "FAULTY": "1", "PYTHONPATH": str(tmp_path / "hooks")}
    processes = (
        command.start(*arguments, "--out", "model", env=first),
        command.start(*arguments, "--out", "b", env=faulty),
    )
    for process in processes:
        errors = command.finish(process, 1).stderr
        assert "on worker 1 (127.0.0.1:" in errors
        assert "ZeroDivisionError" in errors
    assert step_of(tmp_path / "model") > (0, 0)
    processes = [
        command.start(*arguments, "--resume", "--out", out, env=env) for out, env in (("model", first), ("b", second))
    ]
    chief, other = (command.finish(process, 0) for process in processes)
    assert "Resuming model" in chief.stderr
    assert "The chief has saved the model" in other.stderr
    assert read_manifest(tmp_path / "model")["training"]["refitted"]
    assert not (tmp_path / "b").exists()


@pytest.mark.slow
def test_workers_with_other_data_or_none_end_before_training(textclf_command, rows, write_csv):
    command, (first, second) = textclf_command, tf_configs(2)
    assert (
        "for worker 1 (127.0.0.1:"
        in command(*command.training("--set", "worker_seconds=1"), env=first, status=1).stderr
    )
    write_csv(command.folder / "other.csv", *rows(200, seed=1))
    for data, statuses, said in (
        ("other.csv", (2, 2), "differ in their data: texts"),
        ("gone.csv", (1, 2), "gone.csv: no such"),
    ):
        processes = command.start("train", "data.csv", env=first), command.start("train", data, env=second)
        for process, status in zip(processes, statuses, strict=True):
            assert said in " ".join(command.finish(process, status).stderr.split())
    assert not (command.folder / "runs").exists()


def test_what_cannot_be_shared_is_refused(refusal, monkeypatch):
    assert "Only cnn, rnn and ernie" in refusal("train", "--model", "ngram", "--workers", 2)
    monkeypatch.setenv("TF_CONFIG", tf_configs(2)[0]["TF_CONFIG"])
    assert "Leave --workers out" in refusal("train", "--workers", 2)
