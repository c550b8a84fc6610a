"""One training step: compute, sum duplicate rows, check, clip, and only then commit."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

from textclf.text.token_store import TokenStore
from textclf.training import gradients
from textclf.training.inputs import any_size, feed, pool_windows
from textclf.training.network import random_states
from textclf.training.objective import RowLoss
from textclf.training.recovery import COMMIT_SCOPE, Recovery

# A layer's random state rises by one with each draw, so layers start this far apart.
_DRAWS_PER_LAYER = 1 << 16


class Batch(NamedTuple):
    inputs: dict[str, np.ndarray]
    # For each sequence, the position of its row.
    owners: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


class BatchSource(Protocol):
    @property
    def store(self) -> TokenStore: ...

    def batch(self, rows: np.ndarray, step: int) -> Batch: ...


@dataclass(frozen=True)
class TrainingData:
    store: TokenStore
    targets: np.ndarray
    weights: np.ndarray

    def batch(self, rows: np.ndarray, step: int) -> Batch:
        return Batch(self.store.padded(rows), self.store.owners(rows), self.targets[rows], self.weights[rows])


class StepResult(NamedTuple):
    loss: float
    applied: bool
    gradient_norms: np.ndarray
    row_losses: np.ndarray


class _Computed(NamedTuple):
    loss: tf.Tensor
    row_losses: tf.Tensor
    # By the weight's position; a weight that the loss does not depend on has no entry.
    gradients: dict[int, gradients.Gradient]
    statistics: list[tf.Tensor]


class TrainStep:
    """Trains on one batch. A step that fails or is not finite leaves weights, statistics and optimizer untouched."""

    def __init__(
        self,
        network: keras.Model,
        optimizer: keras.optimizers.Optimizer,
        row_loss: RowLoss,
        data: BatchSource,
        recovery: Recovery,
        clip_norm: float,
        seed: int,
        accumulation_steps: int = 1,
    ) -> None:
        self._network = network
        self._optimizer = optimizer
        self._row_loss = row_loss
        self._data = data
        self._recovery = recovery
        self._clip_norm = clip_norm
        self._seed = seed
        self._accumulation_steps = accumulation_steps
        self._trainable = list(network.trainable_weights)
        self._random_states = random_states(network)
        self._frozen = list(network.non_trainable_weights)
        # Which of the frozen weights the forward pass updates. Tracing finds out.
        self._statistics: list[keras.Variable] = []
        self._graphs: dict[tuple[str, int], Any] = {}
        if not optimizer.built:
            optimizer.build(self._trainable)

    def __call__(self, rows: np.ndarray, step: int) -> StepResult:
        def attempt(parts: list[np.ndarray]) -> np.ndarray:
            if len(parts) == 1:
                return self._graph("whole")(*self._arguments(rows, len(rows), step, 0)).numpy()
            return self._in_parts([rows[part] for part in parts], len(rows), step)

        # Windows multiply a batch's sequences, and main memory that runs out cannot be recovered from.
        min_parts = max(self._accumulation_steps, len(self._data.store.owners(rows)) // len(rows))
        summary = self._recovery.run(self._data.store.lengths(rows), attempt, min_parts)
        return StepResult(float(summary[0]), bool(summary[1]), summary[2 : -len(rows)], summary[-len(rows) :])

    def _in_parts(self, parts: list[np.ndarray], batch_rows: int, step: int) -> np.ndarray:
        total = None
        for index, rows in enumerate(parts):
            part = self._graph("part")(*self._arguments(rows, batch_rows, step, index))
            part = part._replace(statistics=[value * (len(rows) / batch_rows) for value in part.statistics])
            if total is not None:
                part = _Computed(
                    total.loss + part.loss,
                    tf.concat([total.row_losses, part.row_losses], axis=0),
                    {key: gradients.add([value, part.gradients[key]]) for key, value in total.gradients.items()},
                    [earlier + value for earlier, value in zip(total.statistics, part.statistics, strict=True)],
                )
            total = part
        return self._graph("commit")(total).numpy()

    def _arguments(self, rows: np.ndarray, batch_rows: int, step: int, part: int) -> tuple[Any, ...]:
        # Dropout is a pure function of the seed and the step, so a retried or resumed step repeats exactly.
        seed = np.random.SeedSequence([self._seed, step, part]).generate_state(1)[0] >> 1
        arrays = self._data.batch(rows, step)
        return tf.nest.map_structure(tf.constant, (*arrays, np.float32(batch_rows), np.int32(seed)))

    def _graph(self, name: str) -> Any:
        key = name, self._recovery.generation
        if key not in self._graphs:
            if name == "commit":
                self._graphs[key] = tf.function(self._commit, reduce_retracing=True, autograph=False)
                return self._graphs[key]
            function = self._compute if name == "part" else lambda *batch: self._commit(self._compute(*batch))
            inputs, _, targets, _ = self._data.batch(np.arange(1), 0)
            self._graphs[key] = tf.function(function).get_concrete_function(
                any_size(inputs),
                tf.TensorSpec((None,), tf.int32),
                tf.TensorSpec((None, *targets.shape[1:]), targets.dtype),
                tf.TensorSpec((None,), tf.float32),
                tf.TensorSpec((), tf.float32),
                tf.TensorSpec((), tf.int32),
            )
        return self._graphs[key]

    def _compute(
        self,
        inputs: dict[str, tf.Tensor],
        owners: tf.Tensor,
        targets: tf.Tensor,
        weights: tf.Tensor,
        batch_rows: tf.Tensor,
        seed: tf.Tensor,
    ) -> _Computed:
        network = self._network
        states = [
            (state, tf.cast(tf.stack([seed, index * _DRAWS_PER_LAYER]), state.dtype))
            for index, state in enumerate(self._random_states)
        ]
        # Inside the scope, a layer's assignment is only recorded.
        with keras.StatelessScope(states, collect_losses=True) as scope, tf.GradientTape() as tape:
            logits = tf.cast(network(feed(network, inputs), training=True), tf.float32)
            if self._data.store.row_starts is not None:
                logits = pool_windows(logits, owners, tf.shape(weights)[0])
            row_losses = self._row_loss(targets, logits)
            loss = tf.reduce_sum(row_losses * weights) / batch_rows
            # `network.losses` fails in a stateless scope for a weight that the scope does not hold.
            if penalties := [*scope.losses, *(item.regularizer(item) for item in self._trainable if item.regularizer)]:
                share = tf.cast(tf.shape(logits)[0], tf.float32) / batch_rows
                loss += share * tf.add_n([tf.reduce_sum(tf.cast(penalty, tf.float32)) for penalty in penalties])
        found = tape.gradient(loss, [weight.value for weight in self._trainable])
        self._statistics = [weight for weight in self._frozen if scope.get_current_value(weight) is not None]
        return _Computed(
            loss,
            row_losses,
            {index: gradient for index, gradient in enumerate(found) if gradient is not None},
            [tf.cast(scope.get_current_value(weight), tf.float32) for weight in self._statistics],
        )

    def _commit(self, computed: _Computed) -> tf.Tensor:
        """Returns loss, whether it was applied, norms and row losses in one tensor, to be fetched at one go."""
        summed = {index: gradients.sum_duplicates(gradient) for index, gradient in computed.gradients.items()}
        norms = tf.stack([gradients.norm(summed[i]) if i in summed else -1.0 for i in range(len(self._trainable))])
        total_norm = tf.norm(tf.maximum(norms, 0.0))
        checked = [computed.loss, total_norm, tf.reduce_sum(norms), *map(tf.reduce_sum, computed.statistics)]
        finite = tf.reduce_all(tf.math.is_finite(tf.stack(checked)))

        def apply() -> tf.Tensor:
            updates = list(summed.values())
            if self._clip_norm:
                factor = self._clip_norm / tf.maximum(total_norm, self._clip_norm)
                updates = [gradients.scaled(gradient, factor) for gradient in updates]
            self._optimizer.apply(updates, [self._trainable[index] for index in summed])
            for weight, value in zip(self._statistics, computed.statistics, strict=True):
                weight.assign(tf.cast(value, weight.dtype))
            return tf.constant(1.0)

        applied = tf.cond(finite, apply, lambda: tf.constant(0.0), name=COMMIT_SCOPE)
        return tf.concat([tf.stack([computed.loss, applied]), norms, computed.row_losses], axis=0)
