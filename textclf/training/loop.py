"""The training loop. It drives standard Keras callbacks, and can stop and resume at any step."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

import keras
import numpy as np

from textclf.callbacks import EarlyStopping
from textclf.callbacks.base import LOG_NAMES, RunCallback, StepReport
from textclf.findings import Finding
from textclf.settings import Settings
from textclf.stop import Stop
from textclf.text.batching import batch_count, epoch_batches
from textclf.training.step import TrainStep
from textclf.workers.team import Arrays

VALIDATION_LOGS = ("val_loss", "val_accuracy", "val_macro_f1")
EARLY_STOPPING = (EarlyStopping, keras.callbacks.EarlyStopping)
_ROWS_TO_REHEARSE_FROM = 2**18


@dataclass
class Position:
    """How far a run has come."""

    epoch: int = 0
    batch: int = 0
    loss_sum: float = 0.0
    loss_rows: int = 0
    seconds: float = 0.0
    # Whether any step has had a gradient, and how many whole epochs have ended since one did.
    learning: bool = False
    learned_epochs: int = 0
    history: dict[str, list[float]] = field(default_factory=dict)

    def stored_history(self) -> dict[str, list[float | None]]:
        """With None for what JSON cannot hold."""
        return {
            name: [value if math.isfinite(value) else None for value in values] for name, values in self.history.items()
        }


@dataclass
class Loop:
    network: keras.Model
    step: TrainStep
    settings: Settings
    rows: np.ndarray
    total_steps: int
    callbacks: list[keras.callbacks.Callback]
    validate: Callable[[], dict[str, float]] | None
    place: Callable[[int], str]
    # Told of each point from which the run could resume, and whether it is the end of an epoch or of the run.
    at_rest: Callable[[str], None]
    interrupted: Callable[[], bool]
    refit: bool = False
    validation_names: tuple[str, ...] = VALIDATION_LOGS
    position: Position = field(default_factory=Position)

    def __post_init__(self) -> None:
        self.steps_per_epoch = batch_count(len(self.rows), self.settings.batch_size)
        self.epochs = -(-self.total_steps // self.steps_per_epoch)
        self._team, self._asked_to_end = self.step.replicas.team, False
        self._ours = [callback for callback in self.callbacks if isinstance(callback, RunCallback)]
        names = ("loss", "learning_rate", *(self.validation_names if self.validate else ()))
        self._hooks = keras.callbacks.CallbackList(
            self.callbacks,
            add_history=True,
            model=self.network,
            verbose=1,
            epochs=self.epochs,
            steps=self.steps_per_epoch,
            total_steps=self.total_steps,
            refit=self.refit,
            **{LOG_NAMES: names},
        )

    def run(self, resume_from: tuple[dict[str, Any], Arrays] | None = None) -> Stop:
        self.network.stop_training = False
        self._hooks.on_train_begin()
        if resume_from:
            self._set_state(*resume_from)
        if self._team.size > 1:
            self._line_up()
        self._started = time.monotonic() - self.position.seconds
        stop, logs = None, {}
        while stop is None and self.position.epoch < self.epochs:
            self._hooks.on_epoch_begin(self.position.epoch)
            stop = self._train_epoch()
            logs = self._end_epoch(whole=self.position.batch == self.steps_per_epoch)
            self.step.agree()
            if stop is None and self.position.epoch < self.epochs:
                self._take_stock()
                stop = self._reason_to_stop()
                if stop is None or stop.code == "interrupted":
                    self.at_rest("end" if stop else "epoch")
        self._hooks.on_train_end(logs)
        failures = [callback.stop for callback in self._ours if callback.stop and callback.stop.failed]
        return failures[0] if failures else stop or self._finished()

    @property
    def findings(self) -> list[Finding]:
        return [finding for callback in self._ours for finding in callback.findings]

    @property
    def best_epoch(self) -> int:
        """The epoch whose weights the network ended on, counted from 1."""
        for callback in self.callbacks:
            if isinstance(callback, EARLY_STOPPING) and callback.restore_best_weights and callback.best is not None:
                return int(callback.best_epoch or 0) + isinstance(callback, keras.callbacks.EarlyStopping)
        return self.position.epoch

    def batches(self, epoch: int, start: int = 0) -> Iterator[np.ndarray]:
        settings, lengths = self.settings, self.step.data.store.lengths
        return epoch_batches(self.rows, lengths, settings.batch_size, settings.length_pool, settings.seed, epoch, start)

    def _train_epoch(self) -> Stop | None:
        position = self.position
        count = min(self.steps_per_epoch, self.total_steps - position.epoch * self.steps_per_epoch)
        for rows in islice(self.batches(position.epoch, position.batch), max(0, count - position.batch)):
            number = position.epoch * self.steps_per_epoch + position.batch + 1
            self._hooks.on_train_batch_begin(position.batch)
            result = self.step(rows, number)
            report = StepReport(number, *result, place=lambda index, rows=rows: self.place(int(rows[index])))  # type: ignore[misc]
            for callback in self._ours:
                callback.on_step(report)
            if result.applied:
                position.loss_sum += result.loss * len(rows)
                position.loss_rows += len(rows)
                position.learning = position.learning or bool(result.gradient_norms.max() > 0)
            self._hooks.on_train_batch_end(position.batch, {"loss": self._mean_loss()})
            position.batch += 1
            self._take_stock()
            if position.batch == count and not self.network.stop_training:
                break
            stop = self._reason_to_stop()
            if stop is None or stop.code == "interrupted":
                self.at_rest("end" if stop else "step")
            if stop:
                return stop
        return None

    def _end_epoch(self, whole: bool) -> dict[str, Any]:
        position = self.position
        logs: dict[str, Any] = {"loss": self._mean_loss()}
        if self.validate:
            self._hooks.on_test_begin()
            logs |= self.validate()
            self._hooks.on_test_end({name.removeprefix("val_"): logs[name] for name in self.validation_names})
        logs["learning_rate"] = float(keras.ops.convert_to_numpy(self.network.optimizer.learning_rate))
        self._hooks.on_epoch_end(position.epoch, logs)
        # The callback list hands its callbacks a copy of the logs, and its History sees what they added.
        for name, values in self.network.history.history.items():
            if isinstance(values[-1], int | float | np.number):
                position.history.setdefault(name, []).append(float(values[-1]))
        position.learned_epochs += whole and position.learning and position.loss_rows > 0
        position.epoch, position.batch, position.loss_sum, position.loss_rows = position.epoch + 1, 0, 0.0, 0
        return logs

    def _mean_loss(self) -> float:
        return self.position.loss_sum / self.position.loss_rows if self.position.loss_rows else float("nan")

    def _line_up(self) -> None:
        """Start every worker from the chief's weights, and with the same fallbacks."""
        weights = {str(index): weight for index, weight in enumerate(self.network.weights)}
        if chiefs := self._team.from_chief(lambda: (None, {name: item.numpy() for name, item in weights.items()})):
            for name, weight in weights.items():
                weight.assign(chiefs[1][name])
        some = self.rows[:: -(-len(self.rows) // _ROWS_TO_REHEARSE_FROM)]
        self.step.rehearse(some[np.argsort(-self.step.data.store.lengths(some))[: self.settings.batch_size]])

    def _take_stock(self) -> None:
        """Read whatever can stop the run. What holds for one worker then holds for all."""
        own = bool(self.network.stop_training), self.interrupted(), time.monotonic() - self._started
        stops, interruptions, seconds = zip(*self._team.gather(own, self.settings.stall_seconds), strict=True)
        self._asked_to_end, self.position.seconds = any(interruptions), max(seconds)
        if any(stops):
            self.network.stop_training = True

    def _reason_to_stop(self) -> Stop | None:
        position = self.position
        if not (self.network.stop_training or self._asked_to_end or self.settings.time_budget):
            return None
        where = f"step {position.epoch * self.steps_per_epoch + position.batch:,}"
        if self.network.stop_training:
            if stop := next((callback.stop for callback in self._ours if callback.stop), None):
                return stop
            stoppers = [type(item).__name__ for item in self.callbacks if getattr(item, "stopped_epoch", 0)]
            code = "early_stopping" if stoppers else "callback"
            return Stop(code, f"Stopped by {stoppers[0] if stoppers else 'a callback'} after {where}.")
        if self._asked_to_end:
            return Stop("interrupted", f"Interrupted after {where}.")
        if self.settings.time_budget and position.seconds >= self.settings.time_budget:
            return Stop("time_budget", f"Stopped after {where}: the {self.settings.time_budget:g} s budget is used up.")
        return None

    def _finished(self) -> Stop:
        if self.validate is None:
            steps = f"{self.total_steps:,} steps"
            return Stop("fixed_steps", f"Trained for a fixed {steps}, with no validation rows to stop by.")
        if self.total_steps == self.settings.max_steps:
            return Stop("step_limit", f"Reached the limit of {self.total_steps:,} steps.")
        return Stop("epoch_limit", f"Reached the limit of {self.epochs} epoch{'s' * (self.epochs != 1)}.")

    def get_state(self) -> tuple[dict[str, Any], Arrays]:
        """All that `run` needs to go on exactly. Batches and dropout follow from the seed and the position."""
        arrays = {name: np.asarray(variable.numpy()) for name, variable in self.variables().items()}
        states = {}
        for callback in self._ours:
            name, (state, own) = type(callback).__name__, callback.get_state()
            states[name] = {"state": state, "arrays": len(own)}
            arrays |= {f"{name}.{number}": np.asarray(array) for number, array in enumerate(own)}
        return {"position": asdict(self.position), "callbacks": states, **self.step.get_state()}, arrays

    def _set_state(self, state: dict[str, Any], arrays: Arrays) -> None:
        self.position = Position(**state["position"])
        self.step.set_state(state)
        for name, variable in self.variables().items():
            variable.assign(arrays[name])
        for callback in self._ours:
            name = type(callback).__name__
            if saved := state["callbacks"].get(name):
                callback.set_state(saved["state"], [arrays[f"{name}.{number}"] for number in range(saved["arrays"])])

    def variables(self) -> dict[str, keras.Variable]:
        groups = {"network": self.network.weights, "optimizer": self.network.optimizer.variables}
        return {f"{group}.{index}": item for group, items in groups.items() for index, item in enumerate(items)}
