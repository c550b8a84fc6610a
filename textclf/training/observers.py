"""Callbacks that only watch a run."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import keras

from textclf.callbacks.base import Logs
from textclf.settings import Settings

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


def tensorboard_observers(settings: Settings, folder: Path) -> list[keras.callbacks.Callback]:
    return [keras.callbacks.TensorBoard(folder, write_graph=False)] if settings.tensorboard else []
