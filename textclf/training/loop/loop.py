"""The training loop. It drives standard Keras callbacks, and can stop and resume at any step."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

import keras
import numpy as np

from textclf.callbacks.base import LOG_NAMES, RunCallback
from textclf.errors import ModelFolderError
from textclf.findings import Finding
from textclf.model.records import History
from textclf.networks.recovery import Recovery
from textclf.settings import Settings
from textclf.support.budget import TimeBudget
from textclf.support.stop import Stop
from textclf.text.batching import batch_count, epoch_batches
from textclf.training.context import RunContext
from textclf.training.loop.batches import BatchSource
from textclf.training.loop.callbacks import EARLY_STOPPING, Validation, run_callbacks
from textclf.training.loop.checkpoint import Moment, State
from textclf.training.loop.losses import RowLoss
from textclf.training.loop.optimizers import make_optimizer
from textclf.training.loop.precision import LossScale, compute_type
from textclf.training.loop.replicas import Replicas
from textclf.training.loop.schedule import Schedule, planned_steps
from textclf.training.loop.step import TrainStep

_ROWS_TO_REHEARSE_FROM = 2**18


@dataclass
class Position:
    """How far a run has come. Checkpoints store these fields by name."""

    epoch: int = 0
    batch: int = 0
    loss_sum: float = 0.0
    loss_rows: int = 0
    seconds: float = 0.0
    # Whether any step has had a gradient, and how many whole epochs have ended since one did.
    learning: bool = False
    learned_epochs: int = 0
    history: dict[str, list[float]] = field(default_factory=dict)

    def stored_history(self) -> History:
        """The history, with None for the values that JSON cannot hold."""
        return {
            name: [value if math.isfinite(value) else None for value in values] for name, values in self.history.items()
        }


@dataclass(kw_only=True, eq=False)
class Loop:
    """Trains a network on a source of batches. It gives the network its optimizer, and chooses the callbacks."""

    # Maps a batch's inputs to what `row_loss` takes, usually logits.
    network: keras.Model
    # The rows, with their targets.
    data: BatchSource
    # Maps targets and the network's outputs to one loss for each row.
    row_loss: RowLoss
    settings: Settings
    # The user's own optimizer and callbacks, and where progress and checkpoints go.
    context: RunContext
    # Retries a step that fails.
    recovery: Recovery
    # The peak of the schedule; and by the `id` of a weight, what that is multiplied by.
    learning_rate: float
    rate_factors: Mapping[int, float] = field(default_factory=dict)
    # The devices that share each batch.
    replicas: Replicas = field(default_factory=Replicas)
    # Scores each epoch. Without it there is no early stopping.
    validation: Validation | None = None
    # For a refit: the epoch after which to stop. The schedule stays that of a whole run.
    refit_epochs: int | None = None
    # Times the whole run, of which this loop may be only a part. Checkpoints store its reading.
    run_clock: TimeBudget = field(default_factory=TimeBudget)
    # What a step calls in place of `network`: the same layers, with other inputs.
    forward: keras.Model | None = None

    def __post_init__(self) -> None:
        network, settings = self.network, self.settings
        self.position = Position()
        self._weight_count, self._interrupted = network.count_params(), False
        factors = [self.rate_factors.get(id(weight), 1.0) for weight in network.trainable_weights]
        network.optimizer = make_optimizer(settings, self.learning_rate, factors, self.context.user.optimizer)
        self.step = TrainStep(
            network,
            network.optimizer,
            self.row_loss,
            self.data,
            self.recovery,
            clip_norm=settings.clip_norm,
            seed=settings.seed,
            accumulation_steps=settings.accumulation_steps,
            replicas=self.replicas.for_batches(len(self.data.rows), settings.batch_size),
            loss_scale=LossScale() if compute_type(settings) == "float16" else None,
            forward=self.forward,
        )
        self._group = self.step.replicas.group
        self.schedule(settings)

    def schedule(self, settings: Settings) -> None:
        """Plan the steps and the callbacks. Before `run`, this may be called again with other limits."""
        self.settings, refit = settings, self.refit_epochs is not None
        self.steps_per_epoch = batch_count(len(self.data.rows), settings.batch_size)
        planned = planned_steps(settings, self.steps_per_epoch)
        self.total_steps = min(planned, self.refit_epochs * self.steps_per_epoch) if self.refit_epochs else planned
        self.epochs = math.ceil(self.total_steps / self.steps_per_epoch)
        schedule = Schedule(settings, self.learning_rate, planned)
        self.callbacks = run_callbacks(settings, self.context, schedule, self.recovery.fallback, self.validation, refit)
        self._run_callbacks = [callback for callback in self.callbacks if isinstance(callback, RunCallback)]
        self._hooks = keras.callbacks.CallbackList(
            self.callbacks,
            add_history=True,
            model=self.network,
            verbose=1,
            epochs=self.epochs,
            steps=self.steps_per_epoch,
            total_steps=self.total_steps,
            refit=refit,
            **{LOG_NAMES: ("loss", "learning_rate", *(self.validation.log_names if self.validation else ()))},
        )

    def run(self, resume_from: State | None = None) -> Stop:
        self.network.stop_training = False
        self._hooks.on_train_begin()
        if resume_from:
            self._set_state(*resume_from)
        if self._group.size > 1:
            self._broadcast_weights()
            self._rehearse_longest_batch()
        self._clock = TimeBudget(spent=self.position.seconds)
        stop, logs = None, {}
        while stop is None and self.position.epoch < self.epochs:
            self._hooks.on_epoch_begin(self.position.epoch)
            stop = self._train_epoch()
            logs = self._end_epoch(whole=self.position.batch == self.steps_per_epoch)
            self.recovery.synchronize(self._group)
            if stop is None and self.position.epoch < self.epochs:
                self._sync_stop_flags()
                stop = self._stop_or_checkpoint("epoch")
        self._hooks.on_train_end(logs)
        failures = [callback.stop for callback in self._run_callbacks if callback.stop and callback.stop.failed]
        return failures[0] if failures else stop or self._limit_reached()

    @property
    def findings(self) -> list[Finding]:
        return [*self.recovery.findings, *(item for callback in self._run_callbacks for item in callback.findings)]

    @property
    def best_epoch(self) -> int:
        """The epoch whose weights the network ended on, counted from 1."""
        for callback in self.callbacks:
            if isinstance(callback, EARLY_STOPPING) and callback.restore_best_weights and callback.best is not None:
                return int(callback.best_epoch or 0) + isinstance(callback, keras.callbacks.EarlyStopping)
        return self.position.epoch

    def batches(self, epoch: int, start: int = 0) -> Iterator[np.ndarray]:
        settings, lengths = self.settings, self.data.store.lengths
        return epoch_batches(
            self.data.rows,
            lengths,
            batch_size=settings.batch_size,
            pool=settings.length_pool,
            seed=settings.seed,
            epoch=epoch,
            start=start,
        )

    def _train_epoch(self) -> Stop | None:
        position = self.position
        count = min(self.steps_per_epoch, self.total_steps - position.epoch * self.steps_per_epoch)
        for rows in islice(self.batches(position.epoch, position.batch), max(0, count - position.batch)):
            number = position.epoch * self.steps_per_epoch + position.batch + 1
            self._hooks.on_train_batch_begin(position.batch)
            report = self.step(rows, number)
            for callback in self._run_callbacks:
                callback.on_step(report)
            if report.applied:
                position.loss_sum += report.loss * len(rows)
                position.loss_rows += len(rows)
                position.learning = position.learning or bool(report.gradient_norms.max() > 0)
            self._hooks.on_train_batch_end(position.batch, {"loss": self._mean_loss()})
            position.batch += 1
            self._sync_stop_flags()
            if position.batch == count and not self.network.stop_training:
                break
            if stop := self._stop_or_checkpoint("step"):
                return stop
        return None

    def _end_epoch(self, whole: bool) -> dict[str, float]:
        position = self.position
        logs = {"loss": self._mean_loss()}
        if self.validation:
            self._hooks.on_test_begin()
            logs |= self.validation.logs(position.epoch + 1, self.best_epoch)
            self._hooks.on_test_end({name.removeprefix("val_"): logs[name] for name in self.validation.log_names})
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

    def _broadcast_weights(self) -> None:
        """Start every worker from the chief's weights."""
        weights = {str(index): weight for index, weight in enumerate(self.network.weights)}
        if sent := self._group.from_chief(lambda: (None, {name: item.numpy() for name, item in weights.items()})):
            _, arrays = sent
            for name, weight in weights.items():
                weight.assign(arrays[name])

    def _rehearse_longest_batch(self) -> None:
        """A step that workers share cannot be retried, so they find the fallbacks that they need beforehand."""
        rows = self.data.rows[:: math.ceil(len(self.data.rows) / _ROWS_TO_REHEARSE_FROM)]
        self.step.rehearse(rows[np.argsort(-self.data.store.lengths(rows))[: self.settings.batch_size]])
        self.recovery.synchronize(self._group)

    def _sync_stop_flags(self) -> None:
        """Read whatever can stop the run. What holds for one worker then holds for all."""
        own = bool(self.network.stop_training), self.context.interrupted(), self._clock.elapsed
        stops, interruptions, seconds = zip(*self._group.gather(own, self.settings.stall_seconds), strict=True)
        self._interrupted, self.position.seconds = any(interruptions), max(seconds)
        if any(stops):
            self.network.stop_training = True

    def _stop_or_checkpoint(self, moment: Moment) -> Stop | None:
        """The reason to stop here, if any. A run that goes on, or may be resumed, is offered a checkpoint."""
        stop = self._reason_to_stop()
        if self.context.checkpoints and (stop is None or stop.code == "interrupted"):
            self.context.checkpoints.offer("interruption" if stop else moment, self.get_state, self._weight_count)
        return stop

    def _reason_to_stop(self) -> Stop | None:
        position = self.position
        if not (self.network.stop_training or self._interrupted or self.settings.time_budget):
            return None
        where = f"step {position.epoch * self.steps_per_epoch + position.batch:,}"
        if self.network.stop_training:
            if stop := next((callback.stop for callback in self._run_callbacks if callback.stop), None):
                return stop
            stoppers = [type(item).__name__ for item in self.callbacks if getattr(item, "stopped_epoch", 0)]
            code = "early_stopping" if stoppers else "callback"
            return Stop(code, f"Stopped by {stoppers[0] if stoppers else 'a callback'} after {where}.")
        if self._interrupted:
            return Stop("interrupted", f"Interrupted after {where}.")
        if self.settings.time_budget and position.seconds >= self.settings.time_budget:
            return Stop("time_budget", f"Stopped after {where}: the {self.settings.time_budget:g} s budget is used up.")
        return None

    def _limit_reached(self) -> Stop:
        if self.validation is None:
            steps = f"{self.total_steps:,} steps"
            return Stop("fixed_steps", f"Trained for a fixed {steps}, with no validation rows to stop by.")
        if self.total_steps == self.settings.max_steps:
            return Stop("step_limit", f"Reached the limit of {self.total_steps:,} steps.")
        return Stop("epoch_limit", f"Reached the limit of {self.epochs} epoch{'s' * (self.epochs != 1)}.")

    def get_state(self) -> State:
        """All that `run` needs to go on exactly. Batches and dropout follow from the seed and the position."""
        arrays = {name: np.asarray(variable.numpy()) for name, variable in self.variables().items()}
        callbacks = {}
        for name, callback in self._stateful_callbacks().items():
            state, own = callback.get_state()
            callbacks[name] = {"state": state, "arrays": len(own)}
            arrays |= {f"{name}.{number}": np.asarray(array) for number, array in enumerate(own)}
        run = {"refit": self.refit_epochs is not None, "seconds": self.run_clock.elapsed}
        return State({"position": asdict(self.position), "callbacks": callbacks} | self.step.get_state() | run, arrays)

    def _set_state(self, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        if unmatched := state["callbacks"].keys() ^ self._stateful_callbacks().keys():
            raise ModelFolderError(
                f"The checkpoint and this run differ in the callback {min(unmatched)}, so the run cannot go on "
                "exactly. Start again with --overwrite in place of --resume."
            )
        self.position = Position(**state["position"])
        self.step.set_state(state)
        for name, variable in self.variables().items():
            variable.assign(arrays[name])
        for name, callback in self._stateful_callbacks().items():
            saved = state["callbacks"][name]
            callback.set_state(saved["state"], [arrays[f"{name}.{number}"] for number in range(saved["arrays"])])

    def _stateful_callbacks(self) -> dict[str, RunCallback]:
        """By the class names under which checkpoints store their state."""
        return {type(callback).__name__: callback for callback in self._run_callbacks}

    def variables(self) -> dict[str, keras.Variable]:
        groups = {"network": self.network.weights, "optimizer": self.network.optimizer.variables}
        return {f"{group}.{index}": item for group, items in groups.items() for index, item in enumerate(items)}
