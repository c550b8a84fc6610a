"""As a program: trains once unbroken, and once with ten kills, into two folders here.

Each try is a fork of this process, which has imported TensorFlow but not started it. That saves most of the time.
"""

import json
import multiprocessing
import random
import time
from pathlib import Path

import textclf.training.trainers.refit  # noqa: F401
from textclf.data.examples import Examples
from textclf.training.context import RunContext
from textclf.training.loop.checkpoint import read_header
from textclf.training.planning.planner import plan_run
from textclf.training.runs.job import TrainingJob
from textclf.training.spec import TrainSpec
from textclf.workers.group import WorkerGroup

from conftest import SMALL, make_rows

# Batch norm, dropout, early stopping and a refit: every kind of state that a checkpoint must hold.
SETTINGS = {"epochs": 15, "refit": True, "batch_norm": "tokens", "patience": 99, "monitor": "loss", "batch_size": 16}


def start(folder, seconds):
    spec = TrainSpec("cnn", {**SMALL["cnn"], **SETTINGS, "checkpoint_seconds": seconds})
    plan = plan_run(spec, Examples.from_python(*make_rows(200)))
    job = TrainingJob(plan=plan, fingerprint=plan.fingerprint(), folder=folder, run_id="run", resumed=True)
    context = RunContext(checkpoints=job.checkpoints(WorkerGroup()))
    folder.mkdir(exist_ok=True)
    process = multiprocessing.get_context("fork").Process(target=job.carry_out, args=(context,), daemon=True)
    process.start()
    return process


def wait_for(process, condition, pause=0.01):
    while not condition():
        assert process.is_alive()
        time.sleep(pause)


if __name__ == "__main__":
    folder, moments, kills = Path("killed"), random.Random(0), []

    def epochs_done():
        state = (read_header(folder) or {}).get("state")
        return state["position"]["epoch"] + 15 * state["refit"] if state else 0

    def saving():
        return any(folder.glob("checkpoint/.*partial"))

    start(Path("unbroken"), 999.0).join()
    for kill in range(10):
        # The kills are spread over the run by its progress, since a slow machine would bunch those set by the clock.
        process, target = start(folder, 0.01), 2 * kill + moments.randint(1, 2)
        wait_for(process, lambda target=target: epochs_done() >= target)
        if kill % 2:
            wait_for(process, saving, pause=0.0005)
        else:
            time.sleep(moments.uniform(0, 0.05))
        process.kill()
        process.join()
        kills.append({"saving": saving(), "refit": read_header(folder)["state"]["refit"]})
    start(folder, 999.0).join()
    Path("kills.json").write_text(json.dumps(kills))
