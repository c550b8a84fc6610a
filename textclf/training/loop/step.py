"""One training step: compute, sum over replicas and duplicate rows, check, clip, and only then commit."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, asdict, dataclass, field
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from textclf.callbacks.base import StepReport
from textclf.layers import TransformerEncoder
from textclf.networks.build import random_states
from textclf.networks.inputs import input_signature, pool_windows, structure_inputs
from textclf.networks.recovery import COMMIT_SCOPE, Recovery
from textclf.training.loop import gradients
from textclf.training.loop.batches import BatchSource
from textclf.training.loop.losses import RowLoss
from textclf.training.loop.precision import LossScale
from textclf.training.loop.replicas import Replicas, Share

# A layer's random state rises by one with each draw, so layers start this far apart.
_DRAWS_PER_LAYER = 1 << 16
# The most numbers in the states of an encoder's trained blocks at a time. Backpropagation keeps 0.4 GB for them.
_MAX_STATES = 2_000_000
# From this many states for each token on, some batches will run in parts. Then all do, to spare tracing a second graph.
_STATES_FOR_PARTS = 1000
# The most tokens at a time, with their padding.
_MAX_POSITIONS = 2**16


class _Contribution(NamedTuple):
    """What some rows add to their batch. Summed over parts and replicas, it is the batch's own."""

    loss: tf.Tensor
    # For every row of the batch, with 0 for those that were computed elsewhere.
    row_losses: tf.Tensor
    # By the weight's position; a weight that the loss does not depend on has no entry.
    gradients: dict[int, gradients.Gradient]
    statistics: list[tf.Tensor]


@dataclass(eq=False)
class TrainStep:
    """Trains on one batch. A step that fails or is not finite leaves weights, statistics and optimizer untouched."""

    network: keras.Model
    optimizer: keras.optimizers.Optimizer
    row_loss: RowLoss
    data: BatchSource
    recovery: Recovery
    _: KW_ONLY
    clip_norm: float
    seed: int
    accumulation_steps: int = 1
    replicas: Replicas = field(default_factory=Replicas)
    loss_scale: LossScale | None = None
    forward: keras.Model | None = None

    def __post_init__(self) -> None:
        network = self.network
        on_one_cpu = self.replicas.count == 1 and not tf.config.get_visible_devices("GPU")
        encoders = [layer for layer in network.layers if on_one_cpu and isinstance(layer, TransformerEncoder)]
        self._states_per_token = sum((len(item.blocks) - item.freeze_layers) * item.hidden_dim for item in encoders)
        self._trainable = list(network.trainable_weights)
        self._random_states = random_states(network)
        self._frozen = list(network.non_trainable_weights)
        # Which of the frozen weights the forward pass updates. Tracing finds out.
        self._statistics: list[keras.Variable] = []
        self._graphs: dict[tuple[str, int], Callable[..., tf.Tensor]] = {}
        if not self.optimizer.built:
            self.optimizer.build(self._trainable)

    def __call__(self, rows: np.ndarray, step: int) -> StepReport:
        if self.loss_scale is None:
            return self._run(rows, step, 1.0)
        return self.loss_scale.run(lambda scale: self._run(rows, step, scale))

    def rehearse(self, rows: np.ndarray) -> None:
        """Compute a worker's share of these rows alone, changing no weight, so that failures show now."""
        share = rows[: math.ceil(len(rows) / self.replicas.count)]

        def attempt(parts: list[np.ndarray]) -> None:
            arguments = self._arguments(share, parts[0], 0, 0, Replicas())
            self._graph("alone", Replicas())(arguments, tf.constant(1.0)).loss.numpy()

        self.recovery.run(self.data.store.lengths(share), attempt, self._min_parts(share))

    def get_state(self) -> dict[str, object]:
        return {"recovery": self.recovery.get_state(), "loss_scale": self.loss_scale and asdict(self.loss_scale)}

    def set_state(self, state: dict[str, Any]) -> None:
        self.recovery.set_state(state["recovery"])
        if self.loss_scale and state.get("loss_scale"):
            self.loss_scale = LossScale(**state["loss_scale"])

    def _min_parts(self, rows: np.ndarray) -> int:
        # Windows multiply a batch's sequences, and main memory that runs out cannot be recovered from.
        for_windows, lengths = len(self.data.store.owners(rows)) // len(rows), self.data.store.lengths(rows)
        for_states = math.ceil(int(lengths.sum()) * self._states_per_token / _MAX_STATES)
        for_padding = math.ceil(int(lengths.max()) * len(rows) / _MAX_POSITIONS)
        return max(self.accumulation_steps, for_windows, for_states, for_padding)

    def _run(self, rows: np.ndarray, step: int, loss_scale: float) -> StepReport:
        scale = tf.constant(loss_scale)

        def attempt(parts: list[np.ndarray]) -> np.ndarray:
            replicas = Replicas() if "cpu" in self.recovery.fallback.moves else self.replicas
            each = (self._arguments(rows, part, step, number, replicas) for number, part in enumerate(parts))
            with replicas.exchanging(step):
                if len(parts) == 1 and self._states_per_token < _STATES_FOR_PARTS:
                    return self._graph("whole", replicas)(next(each), scale).numpy()
                compute = self._graph("part", replicas)
                total = compute(next(each), scale)
                for arguments in each:
                    # A part's gradients are freed before the next part's are made.
                    total = tf.nest.map_structure(lambda *both: gradients.add(both), total, compute(arguments, scale))
                return self._graph("commit", replicas)(total, scale).numpy()

        lengths = self.data.store.lengths(rows)
        summary = self.recovery.run(lengths, attempt, self._min_parts(rows), self.replicas.count)
        norms, row_losses = summary[2 : -len(rows)], summary[-len(rows) :]
        loss, applied = float(summary[0]), bool(summary[1])
        return StepReport(step, loss, applied, norms, row_losses, lambda index: self.data.place(int(rows[index])))

    def _arguments(self, rows: np.ndarray, part: np.ndarray, step: int, number: int, replicas: Replicas) -> list[Share]:
        """The arguments of `_compute` for each local replica. They take turns, since rows are sorted by length."""
        shares = []
        for replica in replicas.own:
            positions = part[replica :: replicas.count]
            # Dropout is a pure function of the seed and the step, so a retried or resumed step repeats exactly.
            seed = np.random.SeedSequence([self.seed, step, number, replica]).generate_state(1)[0] >> 1
            counts = np.array([len(rows), seed], np.int32)
            shares.append((*self.data.batch(rows[positions], step), positions.astype(np.int32), counts))
        return tf.nest.map_structure(tf.constant, shares)

    def _graph(self, name: str, replicas: Replicas) -> Callable[..., tf.Tensor]:
        def summed(shares: list[Share], scale: tf.Tensor) -> _Contribution:
            return replicas.sum(self._compute, [(*share, scale) for share in shares])

        key = name, self.recovery.generation
        if key not in self._graphs:
            if name == "commit":
                self._graphs[key] = tf.function(self._commit, reduce_retracing=True, autograph=False)
                return self._graphs[key]
            function = (lambda shares, scale: self._commit(summed(shares, scale), scale)) if name == "whole" else summed
            inputs, *arrays = self.data.batch(np.arange(1), 0)
            specs = [tf.TensorSpec((None, *array.shape[1:]), array.dtype) for array in arrays]
            # After the batch come its positions and its counts.
            share = (input_signature(inputs), *specs, tf.TensorSpec((None,), tf.int32), tf.TensorSpec((2,), tf.int32))
            signature = [share] * len(replicas.own), tf.TensorSpec((), tf.float32)
            # AutoGraph would spend seconds on code that branches on no tensor.
            self._graphs[key] = tf.function(function, autograph=False).get_concrete_function(*signature)
        return self._graphs[key]

    def _compute(
        self,
        inputs: dict[str, tf.Tensor],
        owners: tf.Tensor,
        targets: tf.Tensor,
        weights: tf.Tensor,
        positions: tf.Tensor,
        counts: tf.Tensor,
        scale: tf.Tensor,
    ) -> _Contribution:
        """`positions` are those of these rows in their batch, and `counts` is the batch's size and the seed."""
        batch_rows, seed = tf.cast(counts[0], tf.float32), counts[1]
        share = tf.cast(tf.size(positions), tf.float32) / batch_rows
        network = self.network if self.forward is None else self.forward
        states = [
            (state, tf.cast(tf.stack([seed, index * _DRAWS_PER_LAYER]), state.dtype))
            for index, state in enumerate(self._random_states)
        ]
        # Inside the scope, a layer's assignment is only recorded.
        with keras.StatelessScope(states, collect_losses=True) as scope, tf.GradientTape() as tape:
            logits = tf.cast(network(structure_inputs(network, inputs), training=True), tf.float32)
            if self.data.store.row_starts is not None:
                logits = pool_windows(logits, owners, tf.shape(weights)[0], self.data.store.pooling)
            row_losses = self.row_loss(targets, logits)
            loss = tf.reduce_sum(row_losses * weights) / batch_rows
            # `network.losses` fails in a stateless scope for a weight that the scope does not hold.
            if penalties := [*scope.losses, *(item.regularizer(item) for item in self._trainable if item.regularizer)]:
                loss += share * tf.add_n([tf.reduce_sum(tf.cast(penalty, tf.float32)) for penalty in penalties])
        found = tape.gradient(loss, [weight.value for weight in self._trainable], output_gradients=scale)
        self._statistics = [weight for weight in self._frozen if scope.get_current_value(weight) is not None]
        return _Contribution(
            loss,
            tf.math.unsorted_segment_sum(row_losses, positions, counts[0]),
            {index: gradient for index, gradient in enumerate(found) if gradient is not None},
            [share * tf.cast(scope.get_current_value(weight), tf.float32) for weight in self._statistics],
        )

    def _commit(self, contribution: _Contribution, scale: tf.Tensor) -> tf.Tensor:
        """Returns loss, whether it was applied, norms and row losses in one tensor, to be fetched at one go."""
        summed = {index: gradients.sum_duplicates(gradient) for index, gradient in contribution.gradients.items()}
        if self.loss_scale:
            summed = {index: gradients.scaled(gradient, 1 / scale) for index, gradient in summed.items()}
        norms = tf.stack([gradients.norm(summed[i]) if i in summed else -1.0 for i in range(len(self._trainable))])
        total_norm = tf.norm(tf.maximum(norms, 0.0))
        checked = [contribution.loss, total_norm, tf.reduce_sum(norms), *map(tf.reduce_sum, contribution.statistics)]
        finite = tf.reduce_all(tf.math.is_finite(tf.stack(checked)))

        def apply() -> tf.Tensor:
            updates = list(summed.values())
            if self.clip_norm:
                factor = self.clip_norm / tf.maximum(total_norm, self.clip_norm)
                updates = [gradients.scaled(gradient, factor) for gradient in updates]
            self.optimizer.apply(updates, [self._trainable[index] for index in summed])
            for weight, value in zip(self._statistics, contribution.statistics, strict=True):
                weight.assign(tf.cast(value, weight.dtype))
            return tf.constant(1.0)

        applied = tf.cond(finite, apply, lambda: tf.constant(0.0), name=COMMIT_SCOPE)
        return tf.concat([tf.stack([contribution.loss, applied]), norms, contribution.row_losses], axis=0)
