"""Runs the training loop on a pre-training plan."""

import logging
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from textclf.callbacks import EarlyStopping, GradientMonitor, NumericGuard
from textclf.findings import Finding
from textclf.pretraining.knowledge import Knowledge
from textclf.pretraining.masking import MASKED_SHARE, NO_TARGET, Masker
from textclf.pretraining.network import PretrainingNetwork
from textclf.pretraining.plan import PretrainingPlan
from textclf.pretraining.words import as_words
from textclf.stop import Stop
from textclf.text.batching import batch_count, prediction_batches
from textclf.text.token_store import TokenStore
from textclf.training.batches import Batch
from textclf.training.checkpoint import Checkpoints
from textclf.training.engine import KerasEngine
from textclf.training.extras import Extras
from textclf.training.fine_tuning import load_checkpoint, named_weights, rate_factors
from textclf.training.loop import Loop
from textclf.training.network import new_network, seeded
from textclf.training.observers import TimeEstimate, observers_for
from textclf.training.optimizers import make_optimizer
from textclf.training.precision import LossScale, compute_type, computing_in
from textclf.training.recovery import Recovery, default_fallback
from textclf.training.replicas import Replicas
from textclf.training.schedule import Schedule, planned_steps, warmup_steps
from textclf.training.step import TrainStep

logger = logging.getLogger("textclf")

# New heads must catch up with a trained encoder before their gradients can wear it down.
_NEW_HEAD_RATE = 10.0
# Steps count from 1, so validation has masks of its own, which are the same in every epoch.
_VALIDATION_STEP = 0


@dataclass(frozen=True)
class _MaskedData:
    masker: Masker
    store: TokenStore
    # The same for every batch, so that a token counts alike in a batch of short texts and in one of long texts.
    row_weight: float
    # For a streamed corpus, `store` is the whole and `masker` knows only the sample.
    knowledge: Knowledge | None = None

    def batch(self, rows: np.ndarray, step: int) -> Batch:
        weights = np.full(len(rows), self.row_weight, np.float32)
        if self.knowledge:
            inputs = self.knowledge.masker(self.store.subset(rows)).inputs(np.arange(len(rows)), step, rows)
        else:
            inputs = self.masker.inputs(rows, step)
        return Batch(inputs, self.store.owners(rows), np.zeros_like(weights), weights)


def _masked_data(plan: PretrainingPlan) -> _MaskedData:
    masker = plan.masker
    row_weight = 1 / max(1.0, MASKED_SHARE * masker.maskable.sum() / len(masker.store))
    if plan.stream is None:
        return _MaskedData(masker, masker.store, row_weight)
    knowledge = Knowledge.of(masker, plan.tokenizer, as_words(plan.tokenizer, plan.objective.phrases))
    return _MaskedData(masker, replace(plan.stream.tokens.store(), row_starts=None), row_weight, knowledge)


class Pretrainer:
    def __init__(self, plan: PretrainingPlan, extras: Extras, checkpoints: Checkpoints, replicas: Replicas) -> None:
        settings, masker = plan.settings, plan.masker
        rows = plan.stream.split.rows() if plan.stream else plan.training_rows
        self._plan, self._checkpoints, self._started = plan, checkpoints, time.monotonic()
        self._team, dtype = extras.team, compute_type(settings)
        self.pooling = (settings.network | plan.start.architecture)["pooling"]
        with computing_in(dtype):
            self._classifier = new_network(settings, plan.start.architecture, plan.tokenizer, 2, None)
        with seeded(settings.seed):
            encoder = self._classifier.get_layer("encoder")
            network = self.network = PretrainingNetwork(encoder, masker, self.pooling in ("first", "pooler"))
        network.optimizer = make_optimizer(settings, plan.start.learning_rate, self._rate_factors())
        steps = planned_steps(settings, batch_count(len(rows), settings.batch_size))
        fallback = default_fallback(settings, extras.team)
        self._recovery = Recovery(fallback, extras.heartbeat)
        self._engine = KerasEngine(network, self._recovery)
        callbacks = [Schedule(settings, plan.start.learning_rate, steps), NumericGuard(), GradientMonitor(), fallback]
        if validating := len(plan.validation_rows) > 0:
            callbacks.append(EarlyStopping("val_loss", settings.patience, warmup_steps=warmup_steps(settings, steps)))
        step = TrainStep(
            network,
            network.optimizer,
            lambda _, losses: tf.reduce_sum(losses, axis=1),
            _masked_data(plan),
            self._recovery,
            settings.clip_norm,
            settings.seed,
            settings.accumulation_steps,
            replicas.for_batches(len(rows), settings.batch_size),
            LossScale() if dtype == "float16" else None,
        )
        parts = [f"val_{name}_loss" for name in network.loss_names] if len(network.loss_names) > 1 else []
        self.loop = Loop(
            network,
            step,
            settings,
            rows,
            steps,
            [*callbacks, TimeEstimate(), *observers_for(settings, extras)],
            self._validation_logs if validating else None,
            plan.place,
            self._at_rest,
            extras.interrupted,
            validation_names=("val_loss", *parts),
        )

    def run(self) -> Stop:
        self._load_start()
        if saved := self._checkpoints.load():
            self._started -= saved[0]["seconds"]
        return self.loop.run(saved)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def findings(self) -> list[Finding]:
        return [*self._recovery.findings, *self.loop.findings]

    def weights(self) -> dict[str, np.ndarray]:
        """Those of the encoder, of a pooler if the checkpoint had one, and of the language head."""
        layers = [layer for layer in self._classifier.layers if layer.name in ("encoder", "pooler")]
        return {path: item.numpy() for path, item in named_weights([*layers, self.network.language_head]).items()}

    def _load_start(self) -> None:
        checkpoint, head = self._plan.start.checkpoint, self.network.language_head
        if checkpoint:
            load_checkpoint(self._classifier, checkpoint)
        if checkpoint and checkpoint.has_language_head:
            weights = named_weights([head])
            for path, array in checkpoint.language_head_weights():
                weights[path].assign(array)
        else:
            head.start_from_frequencies(self._plan.masker.store.ids)
            if checkpoint:
                logger.info("%s has no language-model head, so a new one is trained.", checkpoint.name)

    def _rate_factors(self) -> list[float]:
        start, network = self._plan.start, self.network
        factors = rate_factors(network, start.settings.layer_decay)
        if start.checkpoint and start.checkpoint.has_language_head:
            factors |= {id(weight): 1.0 for weight in network.language_head.weights}
        return [
            factors.get(id(item), _NEW_HEAD_RATE if start.checkpoint else 1.0) for item in network.trainable_weights
        ]

    def _validation_logs(self) -> dict[str, float]:
        """Each objective's loss for one masked token."""
        masker, rows = self._plan.masker, self._plan.validation_rows[self._team.index :: self._team.size]
        lengths, sums, asked = masker.store.lengths(rows), np.zeros(len(self.network.loss_names)), 0
        for batch in prediction_batches(lengths, max_tokens=2048):
            inputs = masker.inputs(rows[batch], _VALIDATION_STEP)
            asked += (inputs["token_targets"] != NO_TARGET).sum()

            def losses(parts: list[np.ndarray], inputs: dict[str, np.ndarray] = inputs) -> np.ndarray:
                return np.concatenate([self._engine.call({k: v[part] for k, v in inputs.items()}) for part in parts])

            sums += self._recovery.run(lengths[batch], losses).sum(axis=0)
        *sums, asked = np.sum(self._team.gather_arrays(np.append(sums, asked)), axis=0)
        return dict(zip(self.loop.validation_names, np.array([sum(sums), *sums]) / max(1, asked), strict=False))

    def _at_rest(self, moment: str) -> None:
        def get_state() -> tuple[dict[str, Any], dict[str, np.ndarray]]:
            state, arrays = self.loop.get_state()
            return {**state, "seconds": self.seconds}, arrays

        self._checkpoints.offer(moment, get_state, self.network.count_params())
