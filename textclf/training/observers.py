"""Callbacks that only watch a run."""

import logging
import math
import time
from collections.abc import Callable

import keras

from textclf.callbacks.base import Logs
from textclf.settings import Settings
from textclf.training.extras import Extras

_STEPS_TO_ESTIMATE = 8
SECONDS_TO_ESTIMATE = 5
# Waking the parent for every step of a fast network would cost about 1% of its speed.
_SECONDS_BETWEEN_STEPS = 0.1


class ProgressEvents(keras.callbacks.Callback):
    """Passes each epoch, and a step now and then, on as `send(event, **details)`."""

    def __init__(self, send: Callable[..., None]) -> None:
        super().__init__()
        self._send = send
        self._last_sent = 0.0

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch, self._started = epoch, time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if time.monotonic() - self._last_sent < _SECONDS_BETWEEN_STEPS:
            return
        self._last_sent, steps = time.monotonic(), self.params["steps"]
        self._send(
            "step",
            step=self._epoch * steps + batch + 1,
            steps_per_epoch=steps,
            total_steps=self.params["total_steps"],
            epochs=self.params["epochs"],
            loss=(logs or {})["loss"],
        )

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._send(
            "epoch",
            epoch=epoch + 1,
            epochs=self.params["epochs"],
            refit=self.params["refit"],
            seconds=round(time.monotonic() - self._started, 2),
            logs={name: value if math.isfinite(value) else None for name, value in (logs or {}).items()},
        )


class TimeEstimate(keras.callbacks.Callback):
    """Says early how long a slow run will take."""

    def on_train_begin(self, logs: Logs = None) -> None:
        self._times: list[float] = []
        self._done = False

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if self._done:
            return
        # The clock starts after the first step, which also traces the graph.
        self._times.append(time.monotonic())
        elapsed = self._times[-1] - self._times[0]
        if len(self._times) > _STEPS_TO_ESTIMATE and elapsed > SECONDS_TO_ESTIMATE:
            self._done = True
            steps_left = self.params["total_steps"] - self._epoch * self.params["steps"] - batch - 1
            note_long_wait("training", steps_left * elapsed / (len(self._times) - 1))


def note_long_wait(work: str, seconds: float) -> None:
    if seconds >= 90:
        logging.getLogger("textclf").info("At this speed, %s takes up to about %.0f more minutes.", work, seconds / 60)


def observers_for(settings: Settings, extras: Extras) -> list[keras.callbacks.Callback]:
    observers = [keras.callbacks.ProgbarLogger()] if extras.progress_bar else []
    if extras.send:
        observers.append(ProgressEvents(extras.send))
    if settings.tensorboard and extras.log_folder:
        observers.append(keras.callbacks.TensorBoard(extras.log_folder / "tensorboard", write_graph=False))
    return observers
