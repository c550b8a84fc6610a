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
from textclf.evaluation.metrics import score
from textclf.findings import Finding, reported
from textclf.runtime.stored_model import Member
from textclf.settings import Settings
from textclf.stop import Stop
from textclf.text.batching import batch_count
from textclf.training.batches import StreamedData, TrainingData
from textclf.training.engine import KerasEngine
from textclf.training.extras import Extras
from textclf.training.fine_tuning import load_start, rate_factors
from textclf.training.frozen import FrozenFeatures
from textclf.training.loop import EARLY_STOPPING, VALIDATION_LOGS, Loop
from textclf.training.network import new_network, restored_network, set_initial_logits
from textclf.training.objective import make_row_loss
from textclf.training.observers import TimeEstimate, observers_for
from textclf.training.optimizers import make_optimizer
from textclf.training.pacing import affordable_steps
from textclf.training.plan import Plan
from textclf.training.precision import LossScale, compute_type, computing_in
from textclf.training.recovery import Recovery, default_fallback
from textclf.training.replicas import Replicas
from textclf.training.schedule import Schedule, planned_steps, warmup_steps
from textclf.training.solving import Interrupted
from textclf.training.step import TrainStep
from textclf.workers.team import Arrays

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
        replicas: Replicas | None = None,
    ) -> None:
        settings, task = plan.settings, plan.task
        self._plan, self._extras, self.rows, self.validation_rows = plan, extras, rows, validation_rows
        self.settings, self._at_rest, self._epoch_limit = settings, at_rest, epoch_limit
        self.tokenizer = plan.tokenizer(rows)
        self._store = self.tokenizer.encode(plan.texts)
        data = StreamedData(plan.stream, task) if plan.stream else TrainingData(self._store, plan.targets, plan.weights)
        self._loop_rows = plan.stream.rows(refit=epoch_limit is not None) if plan.stream else rows
        self._own_findings = [
            reported(item.code, item.message)
            for item in self.tokenizer.cut_findings(data.store.cut_rows, len(data.store))
        ]
        self._compute_type, label_count = compute_type(settings), len(task.classes)
        with computing_in(self._compute_type):
            self.network = new_network(settings, plan.start.architecture, self.tokenizer, label_count, extras.builder)
        self.network.optimizer = _optimizer(plan, extras, self.network)
        self.weight_count = self.network.count_params()
        if extras.builder is None:
            set_initial_logits(self.network, task.initial_logits(plan.targets[rows]))

        fallbacks = (item for item in extras.callbacks if isinstance(item, ConvAlgorithmFallback))
        self.fallback = next(fallbacks, None) or default_fallback(settings, extras.team)
        self._recovery = Recovery(self.fallback, extras.heartbeat)
        self.engine = KerasEngine(self.network, self._recovery)
        self._step = TrainStep(
            self.network,
            self.network.optimizer,
            make_row_loss(task, settings.label_smoothing, extras.loss, weighted=bool(np.ptp(plan.weights[rows]))),
            data,
            self._recovery,
            settings.clip_norm,
            settings.seed,
            settings.accumulation_steps,
            (replicas or Replicas()).for_batches(len(self._loop_rows), settings.batch_size),
            LossScale() if self._compute_type == "float16" else None,
        )
        self._logits_by_epoch: dict[int, np.ndarray] = {}
        self.loop = self._new_loop(settings)
        if extras.builder is not None:
            self._check_padding()
        logger.info(
            "Network: %s, %s weights, %s tokens in the vocabulary.",
            settings.builder,
            f"{self.weight_count:,}",
            f"{self.tokenizer.vocabulary_size:,}",
        )

    def run(self, resume_from: tuple[dict[str, Any], Arrays] | None) -> Stop:
        if not resume_from:
            started = time.monotonic()
            load_start(self.network, self._plan.start, self.tokenizer)
            # The loop hands the chief's head to the other workers.
            team = self._extras.team
            if self._plan.start.encoder and not all(team.gather(not team.is_chief or self._fit_head())):
                return Stop("interrupted", "Interrupted before the first step.")
            if self._extras.deadline:
                self._keep_to(self._extras.deadline)
            else:
                self.loop.position.seconds += time.monotonic() - started
        try:
            return self.loop.run(resume_from)
        finally:
            # The optimizer's moments are twice the size of the network, and of no use after the run.
            self.network.optimizer = None
            # The fallback may be the user's own object, which a later fit will point at another network.
            self._recovery.fallback = copy.copy(self.fallback)

    def leave_mixed_precision(self, member: Member) -> None:
        """From here on `engine` computes in float32, as the saved model will."""
        if self._compute_type != "float32":
            network = restored_network(member, len(self._plan.task.classes), self._extras.builder)
            fallback = default_fallback(self.settings, self._extras.team)
            fallback.set_model(network)
            self.engine, self._logits_by_epoch = KerasEngine(network, Recovery(fallback, self._extras.heartbeat)), {}

    @property
    def findings(self) -> list[Finding]:
        return [*self._own_findings, *self._recovery.findings, *self.loop.findings]

    def validation_logits(self) -> np.ndarray:
        """Those of the weights that the run ended on. A user's callback may have changed these since any epoch."""
        if all(self._extras.team.gather(self.loop.best_epoch in self._logits_by_epoch and not self._extras.callbacks)):
            return self._logits_by_epoch[self.loop.best_epoch]
        return self._score_validation_rows()

    def _score_validation_rows(self) -> np.ndarray:
        """Each worker scores a share, and all get the same numbers to stop by."""
        team = self._extras.team
        rows = np.array_split(self.validation_rows, team.size)[team.index]
        nothing = np.zeros((0, len(self._plan.task.classes)), np.float32)
        return np.concatenate(team.gather_arrays(self.engine.logits(self._store, rows) if len(rows) else nothing))

    def _new_loop(self, settings: Settings) -> Loop:
        steps_per_epoch = batch_count(len(self._loop_rows), settings.batch_size)
        steps = planned_steps(settings, steps_per_epoch)
        return Loop(
            self.network,
            self._step,
            settings,
            self._loop_rows,
            min(steps, self._epoch_limit * steps_per_epoch) if self._epoch_limit else steps,
            self._callbacks(self._extras, steps),
            self._validation_logs if len(self.validation_rows) else None,
            self._plan.stream.corpus.place if self._plan.stream else self._plan.place,
            lambda moment: self._at_rest(self, moment),
            self._extras.interrupted,
            refit=self._epoch_limit is not None,
        )

    def _fit_head(self) -> bool:
        """Fit the last layer on the frozen encoder's features, so that a random head's gradients do not wreck them."""
        logger.info("Fitting the head on the frozen encoder.")
        features = FrozenFeatures(self.network, self._plan, self._store, self._recovery, self._extras)
        try:
            self.network.get_layer("logits").set_weights(features.fit_head(features.sample(self.rows)))
        except Interrupted:
            return False
        return True

    def _keep_to(self, deadline: float) -> None:
        """Shorten the schedule to what there is time for. Should the machine slow down, the clock still ends it."""
        steps, validation = affordable_steps(self.loop, int(self._store.lengths(self.validation_rows).sum()), deadline)
        if steps < self.loop.total_steps:
            self.settings = self.settings.model_copy(update={"max_steps": steps})
        seconds = max(1e-3, deadline - time.monotonic() - validation)
        self.loop = self._new_loop(self.settings.model_copy(update={"time_budget": seconds}))

    def _validation_logs(self) -> dict[str, float]:
        task, logits = self._plan.task, self._score_validation_rows()
        best = {epoch: kept for epoch, kept in self._logits_by_epoch.items() if epoch == self.loop.best_epoch}
        self._logits_by_epoch = best | {self.loop.position.epoch + 1: logits}
        result = score(task, self._plan.truth.subset(self.validation_rows), task.probabilities(logits))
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
            callbacks.append(self.fallback)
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
        if (
            np.abs(alone - beside).max()
            > (1e-3 if self._compute_type == "float32" else 0.05) * np.abs(alone).max() + 1e-7
        ):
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
