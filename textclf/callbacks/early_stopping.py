"""Early stopping that gives a run a fair chance and ends on its best weights."""

import math
from collections.abc import Collection
from typing import Any

import keras
import numpy as np

from textclf.callbacks.base import LOG_NAMES, Logs, RunCallback
from textclf.errors import SettingsError
from textclf.recipe import suggestion
from textclf.support import keras_internals
from textclf.support.stop import Stop

_RISING = ("acc", "auc", "f1", "fbeta", "precision", "recall", "score")
_FALLING = ("loss", "error", "entropy", "mae", "mse", "hinge")


class EarlyStopping(RunCallback):
    """Stops once `monitor` has not improved for `patience` epochs, and restores the best epoch's weights.

    It never stops after the first epoch, never takes NaN as best, and starts afresh in each `fit`. Between epochs
    with the same score, the one with the lower `val_loss` is better.

    Args:
        monitor: The name in the logs to watch. An unknown one is refused before training.
        patience: Epochs without improvement to sit through.
        min_delta: The smallest change that counts as an improvement.
        mode: `"min"`, `"max"`, or `"auto"` to tell from the name.
        min_steps: Patience starts to run only after this many steps, which small data needs.
        warmup_steps: Nor does it run during warm-up. By default this is read from the optimizer's schedule.
        restore_best_weights: Whether to end on the best weights, even if the run was not stopped early.
        check_monitor: Pass False for a name that another callback or a custom step adds to the logs. It is then
            checked at the end of the first epoch.

    Attributes:
        best: The best value, or None.
        best_epoch: Its epoch, counted from 1.
    """

    _state_names = ("best", "best_epoch", "_best_loss", "_wait", "_steps")

    def __init__(
        self,
        monitor: str = "val_loss",
        patience: int = 3,
        min_delta: float = 0.0,
        mode: str = "auto",
        min_steps: int = 100,
        warmup_steps: int | None = None,
        restore_best_weights: bool = True,
        check_monitor: bool = True,
    ) -> None:
        super().__init__()
        if mode not in ("auto", "min", "max"):
            raise SettingsError(f"mode must be auto, min or max (got {mode!r}).")
        if patience < 0:
            raise SettingsError(f"patience must be at least 0 (got {patience}).")
        self.monitor = monitor
        self.patience = patience
        self.min_delta = abs(min_delta)
        self.mode = mode
        self.min_steps = min_steps
        self.warmup_steps = warmup_steps
        self.restore_best_weights = restore_best_weights
        self.check_monitor = check_monitor
        self._reset()

    def _reset(self) -> None:
        self.best: float | None = None
        self.best_epoch: int | None = None
        self._best_loss: float | None = None
        self._best_weights: list[np.ndarray] = []
        self._wait = self._steps = 0

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        self._reset()
        if self.check_monitor and not self._in_stock_fit:
            require_logged(self.monitor, self.params[LOG_NAMES])
        elif self.check_monitor and self.model.compiled:
            self._require_compiled_metric()
        self._sign = self._direction()
        self._grace_steps = max(self.min_steps, self._warmup())

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._steps += getattr(self.model, "steps_per_execution", 1)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        logs = logs or {}
        if self.monitor not in logs and self.monitor.startswith("val_") and self.best_epoch is not None:
            return  # An epoch that `validation_freq` left out.
        require_logged(self.monitor, logs)
        value, loss = float(logs[self.monitor]), float(logs.get("val_loss", 0.0))
        if math.isfinite(value) and math.isfinite(loss) and self._improves(value, loss):
            self.best, self.best_epoch, self._best_loss, self._wait = value, epoch + 1, loss, 0
            if self.restore_best_weights:
                self._best_weights = self.model.get_weights()
            return
        if epoch == 0 or 0 < self._steps <= self._grace_steps:
            return
        self._wait += 1
        if self._wait >= self.patience and not self.model.stop_training:
            since = "was never finite" if self.best is None else f"has not improved since epoch {self.best_epoch}"
            self._stop_run(Stop("early_stopping", f"Stopped early after epoch {epoch + 1}: {self.monitor} {since}."))

    def on_train_end(self, logs: Logs = None) -> None:
        if self._best_weights:
            self.model.set_weights(self._best_weights)
            self._best_weights = []

    def get_state(self) -> tuple[dict[str, Any], list[np.ndarray]]:
        return super().get_state()[0], self._best_weights

    def set_state(self, state: dict[str, Any], arrays: list[np.ndarray]) -> None:
        super().set_state(state, arrays)
        self._best_weights = arrays

    def _improves(self, value: float, loss: float) -> bool:
        if self.best is None or self._best_loss is None:
            return True
        # A small validation set gives the same score to an epoch that has barely learned and to one that has.
        return self._sign * (value - self.best) > self.min_delta or (value == self.best and loss < self._best_loss)

    def _direction(self) -> int:
        if self.mode != "auto":
            return 1 if self.mode == "max" else -1
        for sign, words in ((-1, _FALLING), (1, _RISING)):
            if any(word in self.monitor.lower() for word in words):
                return sign
        raise SettingsError(f"It is not known whether {self.monitor!r} should rise or fall. Pass mode='max' or 'min'.")

    def _warmup(self) -> int:
        if self.warmup_steps is not None:
            return self.warmup_steps
        schedule = keras_internals.learning_rate_schedule(getattr(self.model, "optimizer", None))
        return int(getattr(schedule, "warmup_steps", 0))

    def _require_compiled_metric(self) -> None:
        # Stock `fit` builds its metrics in the first step, so their names have to come from the compile arguments.
        config = self.model.get_compile_config()
        given = keras.tree.flatten([config.get("metrics"), config.get("weighted_metrics")])
        names = {"loss", *self.model.metrics_names, *(item for item in given if isinstance(item, str))}
        watched = self.monitor.removeprefix("val_")
        several_outputs = len(getattr(self.model, "outputs", None) or []) != 1
        if not any(watched == name or (several_outputs and watched.endswith(f"_{name}")) for name in names):
            require_logged(self.monitor, [*names, *(f"val_{name}" for name in names)])


def require_logged(monitor: str, names: Collection[str]) -> None:
    if monitor in names:
        return
    if monitor.startswith("val_") and not any(name.startswith("val_") for name in names):
        raise SettingsError(f"Early stopping watches {monitor!r}, but there is no validation data. Give some.")
    raise SettingsError(f"Early stopping watches {monitor!r}, which is not logged. {suggestion(monitor, names)}")
