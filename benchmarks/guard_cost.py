"""What the guards cost: a guarded run and a bare one take turns on the same batches.

Guarded is the run that `textclf train` makes: the check for non-finite values inside the step, NumericGuard,
GradientMonitor, the fallback, progress events sent down a pipe, and checkpoints. Bare has none of these.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from textclf.callbacks import ConvAlgorithmFallback, GradientMonitor, NumericGuard
from textclf.data.examples import Examples
from textclf.support.budget import TimeBudget
from textclf.training.context import Progress, RunContext, UserObjects
from textclf.training.loop import gradients
from textclf.training.loop.callbacks import run_callbacks
from textclf.training.loop.checkpoint import Checkpoints
from textclf.training.loop.loop import Loop
from textclf.training.loop.replicas import start_replicas
from textclf.training.loop.step import TrainStep
from textclf.training.planning.plan import Plan
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.trainers.network import NetworkTrainer

from suite import RESULTS, print_table, read_split, record


class BareStep(TrainStep):
    """Clips and applies without looking at the numbers."""

    def _commit(self, computed: Any, scale: tf.Tensor) -> tf.Tensor:
        summed = [gradients.sum_duplicates(gradient) for gradient in computed.gradients.values()]
        factor = self.clip_norm / tf.maximum(
            tf.norm(tf.stack([gradients.norm(item) for item in summed])), self.clip_norm
        )
        self.optimizer.apply([gradients.scaled(item, factor) for item in summed], self._trainable)
        for weight, value in zip(self._statistics, computed.statistics, strict=True):
            weight.assign(value)
        return tf.concat([tf.stack([computed.loss, 1.0, 1.0]), computed.row_losses], axis=0)


class Turns(keras.callbacks.Callback):
    """Lets two runs alternate every few steps, so that a noisy machine slows both alike, and times this one's turns."""

    def __init__(self, mine: threading.Semaphore, other: threading.Semaphore) -> None:
        super().__init__()
        self._mine, self._other = mine, other
        self.checkpoints: Checkpoints | None = None
        self.seconds, self._steps, self._since = 0.0, 0, 0.0

    def on_train_begin(self, logs: dict | None = None) -> None:
        self._mine.acquire()

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self._steps += 1
        if self._steps % 10 == 0:
            # The first turn traces the graph and is not timed.
            self.seconds += time.perf_counter() - self._since if self._since else 0
            paused = time.perf_counter()
            self._other.release()
            self._mine.acquire()
            self._since = time.perf_counter()
            if self.checkpoints:
                # Checkpoints go by the clock, which must not count the other run's turns.
                self.checkpoints._last_end += self._since - paused

    def on_train_end(self, logs: dict | None = None) -> None:
        self._other.release()


def loop_for(plan: Plan, context: RunContext) -> Loop:
    device, replicas = start_replicas(plan.settings, context)
    return NetworkTrainer(plan, context, device=device, replicas=replicas, run_clock=TimeBudget()).loop


def without_guards(*arguments: Any, **options: Any) -> list[keras.callbacks.Callback]:
    guards = (NumericGuard, GradientMonitor, ConvAlgorithmFallback)
    return [callback for callback in run_callbacks(*arguments, **options) if not isinstance(callback, guards)]


def cost(plan: Plan, folder: Path) -> float:
    first, second = threading.Semaphore(1), threading.Semaphore(0)
    guarded_turns, bare_turns = Turns(first, second), Turns(second, first)
    reader = [sys.executable, "-c", "import json, sys\nfor line in sys.stdin: json.loads(line)"]
    with subprocess.Popen(reader, stdin=subprocess.PIPE, text=True, bufsize=1) as parent:
        progress = Progress(send=lambda event: parent.stdin.write(json.dumps(event.to_dict()) + "\n"))
        guarded_turns.checkpoints = checkpoints = Checkpoints(
            folder, run_id="benchmark", fingerprint={}, seconds=plan.settings.checkpoint_seconds, resumed=False
        )
        guarded = loop_for(plan, RunContext(UserObjects(callbacks=[guarded_turns]), progress, checkpoints=checkpoints))
        with mock.patch("textclf.training.loop.loop.run_callbacks", without_guards):
            bare = loop_for(plan, RunContext(UserObjects(callbacks=[bare_turns])))
        bare.step.__class__ = BareStep
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(Loop.run, (guarded, bare)))
    return guarded_turns.seconds / bare_turns.seconds - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder for each set")
    parser.add_argument("--sets", nargs="+", default=["trec", "sst2", "waimai_10k"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=RESULTS / "guard_cost.jsonl")
    arguments = parser.parse_args()
    logging.getLogger("textclf").setLevel(logging.ERROR)
    spec = TrainSpec("cnn", {"validation_fraction": 0.0})
    table = [["Set", "Extra time"]]
    for name in arguments.sets:
        plan = plan_run(spec, Examples.from_python(*read_split(arguments.data / name, "train")))
        costs = []
        for _ in range(arguments.rounds):
            with tempfile.TemporaryDirectory() as folder:
                costs.append(cost(plan, Path(folder)))
            record(arguments.out, {"set": name, "extra_time": round(costs[-1], 4)})
        table.append([name, f"{np.median(costs):.1%} ({min(costs):.1%} to {max(costs):.1%})"])
    print_table(table)


if __name__ == "__main__":
    main()
