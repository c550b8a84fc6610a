"""Callbacks that show how far a run is."""

import math
import time
from collections.abc import Callable

import keras

from textclf.callbacks.base import Logs
from textclf.settings import Settings
from textclf.training.context import Progress
from textclf.training.events import EpochEnded, Event, StepEnded

# Waking the supervisor for every step of a fast network would cost about 1% of its speed.
_SECONDS_BETWEEN_STEPS = 0.1


class ProgressEvents(keras.callbacks.Callback):
    """Sends an event for each epoch, and for a step now and then."""

    def __init__(self, send: Callable[[Event], None]) -> None:
        super().__init__()
        self._send = send
        self._last_sent = 0.0

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch, self._started = epoch, time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if time.monotonic() - self._last_sent < _SECONDS_BETWEEN_STEPS:
            return
        self._last_sent, steps = time.monotonic(), self.params["steps"]
        event = StepEnded(
            step=self._epoch * steps + batch + 1,
            steps_per_epoch=steps,
            total_steps=self.params["total_steps"],
            epochs=self.params["epochs"],
            loss=(logs or {})["loss"],
        )
        self._send(event)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        event = EpochEnded(
            epoch=epoch + 1,
            epochs=self.params["epochs"],
            refit=self.params["refit"],
            seconds=round(time.monotonic() - self._started, 2),
            logs={name: value if math.isfinite(value) else None for name, value in (logs or {}).items()},
        )
        self._send(event)


def progress_callbacks(settings: Settings, progress: Progress) -> list[keras.callbacks.Callback]:
    callbacks = []
    if progress.keras_bar:
        callbacks.append(keras.callbacks.ProgbarLogger())
    if progress.send:
        callbacks.append(ProgressEvents(progress.send))
    if settings.tensorboard and progress.log_folder:
        callbacks.append(keras.callbacks.TensorBoard(progress.log_folder / "tensorboard", write_graph=False))
    return callbacks
