"""Runs the training loop on a pre-training plan."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
import tensorflow as tf

from textclf.builders.pretrained_weights import load_checkpoint, named_weights
from textclf.networks.build import new_network, seeded
from textclf.networks.keras_engine import KerasEngine
from textclf.networks.recovery import Recovery
from textclf.pretraining.knowledge import MinedKnowledge
from textclf.pretraining.masking import MASKED_SHARE, NO_TARGET
from textclf.pretraining.network import PretrainingNetwork
from textclf.pretraining.plan import PretrainingPlan
from textclf.pretraining.words import as_words
from textclf.support.budget import TimeBudget
from textclf.support.stop import Stop
from textclf.text.batching import prediction_batches
from textclf.training.context import RunContext
from textclf.training.loop.batches import Batch
from textclf.training.loop.loop import Loop
from textclf.training.loop.precision import compute_type, computing_in
from textclf.training.loop.replicas import Replicas
from textclf.training.trainers.fine_tuning import rate_factors
from textclf.workers.group import WorkerGroup

logger = logging.getLogger("textclf")

# New heads must catch up with a trained encoder before their gradients can wear it down.
_NEW_HEAD_RATE = 10.0
# Steps count from 1, so validation has masks of its own, which are the same in every epoch.
_VALIDATION_STEP = 0


class _MaskedBatches:
    """The loop's `BatchSource`. The masked tokens are among the inputs, so the targets are unused."""

    def __init__(self, plan: PretrainingPlan) -> None:
        self._masker = masker = plan.masker
        self.store, self.rows, self.place = masker.store, plan.training_rows, plan.place
        # The same for every batch, so that a token counts alike in a batch of short texts and in one of long texts.
        self._row_weight = 1 / max(1.0, MASKED_SHARE * masker.maskable.sum() / len(masker.store))
        self._knowledge = None
        if plan.stream:
            # The plan's masker knows only the sample, so each batch gets its own.
            self.store, self.rows = replace(plan.stream.tokens.store(), row_starts=None), plan.stream.split.rows()
            self._knowledge = MinedKnowledge(masker, plan.tokenizer, as_words(plan.tokenizer, plan.objective.phrases))

    def batch(self, rows: np.ndarray, step: int) -> Batch:
        weights = np.full(len(rows), self._row_weight, np.float32)
        if self._knowledge:
            inputs = self._knowledge.masker(self.store.subset(rows)).inputs(np.arange(len(rows)), step, rows)
        else:
            inputs = self._masker.inputs(rows, step)
        return Batch(inputs, self.store.owners(rows), np.zeros_like(weights), weights)


class _MaskedValidation:
    """The loop's `Validation`: the loss for one masked token, in all and for each objective."""

    monitor, min_steps = "val_loss", 100

    def __init__(
        self, plan: PretrainingPlan, network: PretrainingNetwork, recovery: Recovery, group: WorkerGroup
    ) -> None:
        self._plan, self._recovery, self._group = plan, recovery, group
        self._engine, self._objectives = KerasEngine(network, recovery), network.loss_names
        parts = [f"val_{name}_loss" for name in self._objectives] if len(self._objectives) > 1 else []
        self.log_names: tuple[str, ...] = ("val_loss", *parts)

    def logs(self, epoch: int, best_epoch: int) -> dict[str, float]:
        masker, rows = self._plan.masker, self._plan.validation_rows[self._group.index :: self._group.size]
        lengths, sums, masked_count = masker.store.lengths(rows), np.zeros(len(self._objectives)), 0
        for batch in prediction_batches(lengths, max_tokens=2048):
            inputs = masker.inputs(rows[batch], _VALIDATION_STEP)
            masked_count += (inputs["token_targets"] != NO_TARGET).sum()
            sums += self._recovery.run(lengths[batch], partial(self._losses, inputs)).sum(axis=0)
        *sums, masked_count = np.sum(self._group.gather_arrays(np.append(sums, masked_count)), axis=0)
        return dict(zip(self.log_names, np.array([sum(sums), *sums]) / max(1, masked_count), strict=False))

    def _losses(self, inputs: dict[str, np.ndarray], parts: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([self._engine.call({name: inputs[name][part] for name in inputs}) for part in parts])


class Pretrainer:
    def __init__(self, plan: PretrainingPlan, context: RunContext, replicas: Replicas) -> None:
        settings, architecture, group = plan.settings, plan.initialization.architecture, context.group
        self._plan, self._checkpoints, self.clock = plan, context.checkpoints, TimeBudget()
        self.pooling = str((settings.network | architecture)["pooling"])
        with computing_in(compute_type(settings)):
            self._classifier = new_network(settings, architecture, plan.tokenizer, 2, None)
        with seeded(settings.seed):
            encoder = self._classifier.get_layer("encoder")
            self.network = network = PretrainingNetwork(encoder, plan.masker, self.pooling in ("first", "pooler"))
        heartbeat = context.progress.heartbeat
        recovery = Recovery.for_network(network, settings, heartbeat=heartbeat, worker_count=group.size)
        self.loop = Loop(
            network=network,
            data=_MaskedBatches(plan),
            row_loss=lambda _, losses: tf.reduce_sum(losses, axis=1),
            settings=settings,
            context=context,
            recovery=recovery,
            learning_rate=plan.initialization.learning_rate,
            rate_factors=self._rate_factors(),
            replicas=replicas,
            validation=_MaskedValidation(plan, network, recovery, group) if len(plan.validation_rows) else None,
            run_clock=self.clock,
        )

    def run(self) -> Stop:
        self._initialize()
        if saved := self._checkpoints and self._checkpoints.load():
            self.clock.spend(saved.values["seconds"])
        return self.loop.run(saved or None)

    def weights(self) -> dict[str, np.ndarray]:
        """Those of the encoder, of a pooler if the checkpoint had one, and of the language head."""
        layers = [layer for layer in self._classifier.layers if layer.name in ("encoder", "pooler")]
        return {path: item.numpy() for path, item in named_weights([*layers, self.network.language_head]).items()}

    def _initialize(self) -> None:
        checkpoint, head = self._plan.initialization.encoder, self.network.language_head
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

    def _rate_factors(self) -> dict[int, float]:
        checkpoint, network = self._plan.initialization.encoder, self.network
        factors = {id(weight): _NEW_HEAD_RATE if checkpoint else 1.0 for weight in network.trainable_weights}
        factors |= rate_factors(network, self._plan.settings.layer_decay)
        if checkpoint and checkpoint.has_language_head:
            factors |= {id(weight): 1.0 for weight in network.language_head.weights}
        return factors
