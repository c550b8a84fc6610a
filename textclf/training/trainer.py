"""Trains one network on some rows of a plan: tokenizer, network, callbacks and loop."""

import copy
import logging
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from textclf.callbacks import ConvAlgorithmFallback, EarlyStopping, GradientMonitor, NumericGuard
from textclf.callbacks.early_stopping import require_logged
from textclf.errors import SettingsError
from textclf.evaluation.metrics import Evaluation, score
from textclf.findings import Finding, reported
from textclf.stop import Stop
from textclf.text.batching import batch_count
from textclf.training.engine import KerasEngine
from textclf.training.extras import Extras
from textclf.training.fine_tuning import fit_head, load_checkpoint, rate_factors
from textclf.training.loop import EARLY_STOPPING, VALIDATION_LOGS, Arrays, Loop
from textclf.training.network import new_network, set_initial_logits
from textclf.training.objective import make_row_loss
from textclf.training.observers import TimeEstimate, observers_for
from textclf.training.optimizers import make_optimizer
from textclf.training.plan import Plan
from textclf.training.recovery import Recovery
from textclf.training.schedule import Schedule, planned_steps, warmup_steps
from textclf.training.step import TrainingData, TrainStep

logger = logging.getLogger("textclf")

_RISING_LOGS = ("val_accuracy", "val_macro_f1")
_SETS_LEARNING_RATE = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)


class Trainer:
    """`epoch_limit` ends the run early without changing its schedule, as a refit to the best epoch needs."""

    def __init__(
        self,
        plan: Plan,
        extras: Extras,
        rows: np.ndarray,
        validation_rows: np.ndarray,
        at_rest: Callable[["Trainer", str], None],
        epoch_limit: int | None = None,
    ) -> None:
        settings, task = plan.settings, plan.task
        self._plan, self.rows, self.validation_rows = plan, rows, validation_rows
        self.tokenizer = plan.start.tokenizer([plan.texts[row] for row in rows])
        self._store = self.tokenizer.encode(plan.texts)
        self._own_findings = [reported(item.code, item.message) for item in self.tokenizer.cut_findings(self._store)]
        self.network = new_network(settings, plan.start.architecture, self.tokenizer, len(task.classes), extras.builder)
        self.network.optimizer = _optimizer(plan, extras, self.network)
        self.weight_count = self.network.count_params()
        targets = task.targets(plan.truth)
        if extras.builder is None:
            set_initial_logits(self.network, task.initial_logits(targets[rows]))

        steps_per_epoch = batch_count(len(rows), settings.batch_size)
        steps = planned_steps(settings, steps_per_epoch)
        callbacks = self._callbacks(extras, steps)
        self.fallback = next(item for item in callbacks if isinstance(item, ConvAlgorithmFallback))
        self._recovery = Recovery(self.fallback, extras.heartbeat)
        self.engine = KerasEngine(self.network, self._recovery)
        weighted = bool(np.ptp(plan.weights[rows]))
        self._data = TrainingData(self._store, targets, plan.weights)
        step = TrainStep(
            self.network,
            self.network.optimizer,
            make_row_loss(task, settings.label_smoothing, extras.loss, weighted),
            self._data,
            self._recovery,
            settings.clip_norm,
            settings.seed,
            settings.accumulation_steps,
        )
        self.loop = Loop(
            self.network,
            step,
            settings,
            rows,
            self._store.lengths(rows),
            min(steps, epoch_limit * steps_per_epoch) if epoch_limit else steps,
            callbacks,
            self._validation_logs if len(validation_rows) else None,
            plan.place,
            lambda moment: at_rest(self, moment),
            extras.interrupted,
            refit=epoch_limit is not None,
        )
        if extras.builder is not None:
            self._check_padding()
        logger.info(
            "Network: %s, %s weights, %s tokens in the vocabulary.",
            settings.builder,
            f"{self.weight_count:,}",
            f"{self.tokenizer.vocabulary_size:,}",
        )

    def run(self, resume_from: tuple[dict[str, Any], Arrays] | None) -> Stop:
        if resume_from:
            self._recovery.set_state(resume_from[0]["recovery"])
        elif checkpoint := self._plan.start.checkpoint:
            started = time.monotonic()
            load_checkpoint(self.network, checkpoint)
            logger.info("Fitting the head on the frozen encoder.")
            if not fit_head(self.network, self._plan, self._data, self.rows, self._recovery, self.loop.interrupted):
                return Stop("interrupted", "Interrupted before the first step.")
            self.loop.position.seconds += time.monotonic() - started
        try:
            return self.loop.run(resume_from)
        finally:
            # The optimizer's moments are twice the size of the network, and of no use after the run.
            self.network.optimizer = None
            # The fallback may be the user's own object, which a later fit will point at another network.
            self._recovery.fallback = copy.copy(self.fallback)

    def get_state(self) -> tuple[dict[str, Any], Arrays]:
        state, arrays = self.loop.get_state()
        return {**state, "recovery": self._recovery.get_state()}, arrays

    @property
    def findings(self) -> list[Finding]:
        return [*self._own_findings, *self._recovery.findings, *self.loop.findings]

    def evaluate(self, rows: np.ndarray) -> Evaluation:
        task = self._plan.task
        return score(task, self._plan.truth.subset(rows), task.probabilities(self.engine.logits(self._store, rows)))

    def _validation_logs(self) -> dict[str, float]:
        result = self.evaluate(self.validation_rows)
        values = (result.log_loss, result.accuracy, result.macro_f1)
        return {name: np.nan if value is None else value for name, value in zip(VALIDATION_LOGS, values, strict=True)}

    def _callbacks(self, extras: Extras, total_steps: int) -> list[keras.callbacks.Callback]:
        """Our defaults, less those that the user's own callbacks replace."""
        settings, given = self._plan.settings, list(extras.callbacks)
        for callback in given:
            if not isinstance(callback, keras.callbacks.Callback):
                raise SettingsError(f"callbacks must hold Keras callback objects (got {callback!r}).")
            if getattr(callback, "monitor", None) in _RISING_LOGS and getattr(callback, "mode", None) == "auto":
                # Keras finds the direction among the compiled metrics, and this loop compiles none.
                callback.mode = "max"
        validating = len(self.validation_rows) > 0
        if not validating and len(self._plan.validation_rows):
            # A refit has no validation rows for these to watch.
            given = [item for item in given if not str(getattr(item, "monitor", "")).startswith("val_")]
        if len(given) == 1 and isinstance(given[0], keras.callbacks.EarlyStopping):
            # With no other callback to add to the logs, a name that Keras would only warn about is certainly wrong.
            require_logged(given[0].monitor, ("loss", *(VALIDATION_LOGS if validating else ())))

        def lacks(kinds: type | tuple[type, ...]) -> bool:
            return not any(isinstance(callback, kinds) for callback in given)

        callbacks: list[keras.callbacks.Callback] = []
        if extras.optimizer is None and lacks(_SETS_LEARNING_RATE):
            callbacks.append(Schedule(settings, self._plan.start.learning_rate, total_steps))
        callbacks += [kind() for kind in (NumericGuard, GradientMonitor) if lacks(kind)]
        if lacks(ConvAlgorithmFallback):
            callbacks.append(ConvAlgorithmFallback(allow_cpu=settings.device != "gpu"))
        callbacks += given
        if validating and lacks(EARLY_STOPPING):
            warmup = warmup_steps(settings, total_steps)
            callbacks.append(
                EarlyStopping(
                    settings.monitor, settings.patience, min_steps=settings.min_steps // 2, warmup_steps=warmup
                )
            )
        return [*callbacks, TimeEstimate(), *observers_for(settings, extras)]

    def _check_padding(self) -> None:
        inputs = self._store.padded(self.rows[:1])
        padded = {name: np.pad(array, ((0, 0), (0, 32))) for name, array in inputs.items()}
        alone, beside = (self._recovery.run(np.ones(1), lambda _, x=x: self.engine.call(x)) for x in (inputs, padded))  # type: ignore[misc]
        if np.abs(alone - beside).max() > 1e-3 * np.abs(alone).max() + 1e-7:
            message = (
                "The builder's model gives another result when a text is padded, so a prediction will depend on the "
                "other texts in its batch. Pass padding_mask to every convolution, RNN and pooling layer."
            )
            self._own_findings.append(reported("padding_leak", message))


def _optimizer(plan: Plan, extras: Extras, network: keras.Model) -> keras.optimizers.Optimizer:
    if extras.optimizer is None:
        factors = rate_factors(network, plan.settings.layer_decay)
        in_order = [factors.get(id(weight), 1.0) for weight in network.trainable_weights]
        return make_optimizer(plan.settings, plan.start.learning_rate, in_order)
    if not isinstance(extras.optimizer, keras.optimizers.Optimizer):
        raise SettingsError(f"optimizer must be adam, adamw, momentum or a Keras optimizer (got {extras.optimizer!r}).")
    if extras.optimizer.use_ema:
        raise SettingsError("An optimizer with use_ema is not supported: the best epoch's weights are kept instead.")
    # A copy, so that the user's object stays unused and a second fit starts afresh.
    return type(extras.optimizer).from_config(extras.optimizer.get_config())
