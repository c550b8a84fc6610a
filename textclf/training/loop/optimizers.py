"""Optimizers that update only the embedding rows of the batch. They expect each row once: see `gradients.py`."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from textclf.errors import SettingsError
from textclf.settings import Settings
from textclf.support.keras_internals import variable_index
from textclf.training.loop.gradients import Gradient


class _RowwiseOptimizer(keras.optimizers.Optimizer):
    """Adds weight decay that is row-wise too, and spares biases and norms.

    The decay is decoupled under `adamw`, and else an L2 penalty.
    """

    def __init__(self, settings: Settings, learning_rate: float, rate_factors: Sequence[float]) -> None:
        super().__init__(learning_rate=learning_rate, name=settings.optimizer)
        self.epsilon = settings.epsilon
        self.decay, self.decoupled = settings.weight_decay, settings.optimizer == "adamw"
        # By a weight's position, what its learning rate is multiplied by.
        self.rate_factors = dict(enumerate(rate_factors))

    def update_step(self, gradient: Gradient, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        rate = tf.cast(learning_rate, variable.dtype) * self.rate_factors.get(variable_index(self, variable), 1.0)
        decay = self.decay if variable.shape.rank > 1 else 0.0
        if isinstance(gradient, tf.IndexedSlices):
            rows, values = gradient.indices, gradient.values
            if decay:
                # The padding row is fetched without getting a gradient, and must not decay with the amount of padding.
                used = tf.reduce_any(values != 0, axis=list(range(1, variable.shape.rank)), keepdims=True)
                penalty = decay * tf.cast(used, variable.dtype) * tf.gather(variable, rows)
            if decay and not self.decoupled:
                values += penalty
            change = self._row_change(values, rows, variable, rate)
            if decay and self.decoupled:
                change += rate * penalty
            # On a CPU this is faster than `scatter_sub`.
            variable.scatter_update(tf.IndexedSlices(tf.gather(variable, rows) - change, rows))
            return
        if decay and self.decoupled:
            variable.assign(variable * (1 - rate * decay))
        elif decay:
            gradient += decay * variable
        self._update_whole(gradient, variable, rate)

    def _row_change(self, values: tf.Tensor, rows: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _update_whole(self, gradient: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> None:
        raise NotImplementedError


class RowwiseAdam(_RowwiseOptimizer):
    """Adam as in the paper, with `epsilon` added after bias correction. A row outside the batch does not move."""

    beta_1 = 0.9
    beta_2 = 0.999

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self.first_moments, self.second_moments = self.add_optimizer_variables(variables, ["first", "second"])

    def _state(self, variable: tf.Variable) -> tuple[tf.Variable, tf.Variable, tf.Tensor, tf.Tensor]:
        index = variable_index(self, variable)
        step = tf.cast(self.iterations + 1, variable.dtype)
        powers = self.beta_1**step, self.beta_2**step
        return self.first_moments[index].value, self.second_moments[index].value, *powers

    def _epsilon(self, power_2: tf.Tensor) -> tf.Tensor:
        # The kernels add epsilon before bias correction. The floor keeps it from being flushed to zero.
        return tf.maximum(self.epsilon * tf.sqrt(1 - power_2), 1e-37)

    def _row_change(self, values: tf.Tensor, rows: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> tf.Tensor:
        firsts, seconds, power_1, power_2 = self._state(variable)
        first = self.beta_1 * tf.gather(firsts, rows) + (1 - self.beta_1) * values
        second = self.beta_2 * tf.gather(seconds, rows) + (1 - self.beta_2) * tf.square(values)
        firsts.scatter_update(tf.IndexedSlices(first, rows))
        seconds.scatter_update(tf.IndexedSlices(second, rows))
        return (rate * tf.sqrt(1 - power_2) / (1 - power_1)) * first / (tf.sqrt(second) + self._epsilon(power_2))

    def _update_whole(self, gradient: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> None:
        first, second, power_1, power_2 = self._state(variable)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=first.handle,
            v=second.handle,
            beta1_power=power_1,
            beta2_power=power_2,
            lr=rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self._epsilon(power_2),
            grad=gradient,
        )


class RowwiseMomentum(_RowwiseOptimizer):
    """Stochastic gradient descent with momentum. A row outside the batch does not move."""

    momentum = 0.9

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self.velocities = self.add_optimizer_variables(variables, "velocity")

    def _row_change(self, values: tf.Tensor, rows: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> tf.Tensor:
        velocities = self.velocities[variable_index(self, variable)].value
        velocity = self.momentum * tf.gather(velocities, rows) + values
        velocities.scatter_update(tf.IndexedSlices(velocity, rows))
        return rate * velocity

    def _update_whole(self, gradient: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> None:
        velocity = self.velocities[variable_index(self, variable)].value
        tf.raw_ops.ResourceApplyMomentum(
            var=variable.handle, accum=velocity.handle, lr=rate, grad=gradient, momentum=self.momentum
        )


def make_optimizer(
    settings: Settings,
    learning_rate: float,
    rate_factors: Sequence[float] = (),
    user_optimizer: keras.optimizers.Optimizer | None = None,
) -> keras.optimizers.Optimizer:
    """Ours; or a copy of the user's, so that their object stays unused and a second fit starts afresh."""
    if user_optimizer is None:
        kind = RowwiseMomentum if settings.optimizer == "momentum" else RowwiseAdam
        return kind(settings, learning_rate, rate_factors)
    if not isinstance(user_optimizer, keras.optimizers.Optimizer):
        raise SettingsError(f"optimizer must be adam, adamw, momentum or a Keras optimizer (got {user_optimizer!r}).")
    if user_optimizer.use_ema:
        raise SettingsError("An optimizer with use_ema is not supported: the best epoch's weights are kept instead.")
    return type(user_optimizer).from_config(user_optimizer.get_config())
