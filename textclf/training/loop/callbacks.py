"""Chooses the callbacks of a run: textclf's defaults, less those that the user's own replace."""

from typing import Protocol

import keras

from textclf.callbacks import ConvAlgorithmFallback, EarlyStopping, GradientMonitor, NumericGuard
from textclf.callbacks.early_stopping import require_logged
from textclf.errors import SettingsError
from textclf.settings import Settings
from textclf.training.context import RunContext
from textclf.training.loop.progress import progress_callbacks
from textclf.training.loop.schedule import Schedule

EARLY_STOPPING = (EarlyStopping, keras.callbacks.EarlyStopping)
_RISING_LOGS = ("val_accuracy", "val_macro_f1")
_SETS_LEARNING_RATE = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)
_REFUSED = {
    keras.callbacks.BackupAndRestore: "To go on after an interruption, use `textclf train --resume`.",
    keras.callbacks.OrbaxCheckpoint: "Use ModelCheckpoint, or `textclf train --resume`.",
    keras.callbacks.SwapEMAWeights: "Leave it out: the best epoch's weights are kept instead.",
}


class Validation(Protocol):
    """Scores the network after each epoch."""

    log_names: tuple[str, ...]
    # The log that early stopping watches, and the steps before its patience starts to run.
    monitor: str
    min_steps: int

    def logs(self, epoch: int, best_epoch: int) -> dict[str, float]:
        """A value for each of `log_names`. Both epochs count from 1, and `best_epoch` is the best before this one."""


def run_callbacks(
    settings: Settings,
    context: RunContext,
    schedule: Schedule,
    fallback: ConvAlgorithmFallback,
    validation: Validation | None,
    refit: bool,
) -> list[keras.callbacks.Callback]:
    given = _user_callbacks(context, validation, refit)

    def lacks(kinds: type | tuple[type, ...]) -> bool:
        return not any(isinstance(callback, kinds) for callback in given)

    callbacks: list[keras.callbacks.Callback] = []
    if context.user.optimizer is None and lacks(_SETS_LEARNING_RATE):
        callbacks.append(schedule)
    callbacks += [kind() for kind in (NumericGuard, GradientMonitor) if lacks(kind)]
    if lacks(ConvAlgorithmFallback):
        callbacks.append(fallback)
    callbacks += given
    if validation and lacks(EARLY_STOPPING):
        monitor, min_steps = validation.monitor, validation.min_steps
        callbacks.append(EarlyStopping(monitor, settings.patience, min_steps=min_steps, warmup_steps=schedule.warmup))
    return [*callbacks, *progress_callbacks(settings, context.progress)]


def _user_callbacks(context: RunContext, validation: Validation | None, refit: bool) -> list[keras.callbacks.Callback]:
    given = list(context.user.callbacks)
    for callback in given:
        if not isinstance(callback, keras.callbacks.Callback):
            raise SettingsError(f"callbacks must hold Keras callback objects (got {callback!r}).")
        if remedy := next((remedy for kind, remedy in _REFUSED.items() if isinstance(callback, kind)), None):
            raise SettingsError(f"{type(callback).__name__} does not work in textclf's training loop. {remedy}")
        if getattr(callback, "monitor", None) in _RISING_LOGS and getattr(callback, "mode", None) == "auto":
            # Keras finds the direction among the compiled metrics, and this loop compiles none.
            callback.mode = "max"
    if refit:
        # A refit has no validation rows for these to watch.
        given = [item for item in given if not str(getattr(item, "monitor", "")).startswith("val_")]
    if len(given) == 1 and isinstance(given[0], keras.callbacks.EarlyStopping):
        # With no other callback to add to the logs, a name that Keras would only warn about is certainly wrong.
        require_logged(given[0].monitor, ("loss", *(validation.log_names if validation else ())))
    return given
