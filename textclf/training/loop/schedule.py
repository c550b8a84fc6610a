"""How long a run is planned to be, and its learning rate at each step."""

import math

import numpy as np

from textclf.callbacks.base import Logs, RunCallback, StepReport
from textclf.settings import Settings

_SHAPES = {
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "constant": lambda progress: 1.0,
}


def planned_steps(settings: Settings, steps_per_epoch: int) -> int:
    """`epochs`, or else `min_epochs` and as many more as it takes to reach `min_steps`; but at most `max_steps`."""
    epochs = settings.epochs or max(settings.min_epochs, math.ceil(settings.min_steps / steps_per_epoch))
    return min(epochs * steps_per_epoch, settings.max_steps or epochs * steps_per_epoch)


class Schedule(RunCallback):
    """Warms the learning rate up and then lowers it, until some other callback sets it."""

    _state_names = ("_steps", "_last_set", "_replaced")

    def __init__(self, settings: Settings, peak: float, total_steps: int) -> None:
        super().__init__()
        self._settings = settings
        self._peak = peak
        self._total = total_steps
        self.warmup = round(settings.warmup_fraction * total_steps)

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        self._steps, self._replaced = 0, False
        self._last_set = self._current()

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        self._replaced = self._replaced or self._current() != self._last_set
        if self._replaced:
            return
        if self._steps < self.warmup:
            factor = (self._steps + 1) / (self.warmup + 1)
        else:
            factor = _SHAPES[self._settings.schedule]((self._steps - self.warmup) / max(1, self._total - self.warmup))
        rate = np.float32(self._peak * factor)
        self.model.optimizer.learning_rate.value.assign(rate, read_value=False)
        self._last_set = float(rate)

    def on_step(self, report: StepReport) -> None:
        self._steps = report.step

    def _current(self) -> float:
        return float(self.model.optimizer.learning_rate.numpy())
