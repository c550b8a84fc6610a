"""Batch normalization over real tokens only."""

import keras
from keras import ops

from textclf.errors import SettingsError
from textclf.layers.ops.masking import Shape, Tensor, real_positions, serializable, zero_padding


@serializable
class SafeBatchNorm(keras.layers.Layer):
    """Normalizes the last axis with statistics over every real position of the batch, on all replicas.

    It uses plain float32 operations, so there is no fused kernel and no limit on rows. The moving statistics are
    those of the positions seen so far, with older batches fading by `momentum`: nothing of their initial values
    remains after one batch, and a batch without a real position changes nothing. Masked positions come out as 0.

    Args:
        momentum: How much of its weight each earlier batch keeps at a step.
        epsilon: Added to the variance.
        synchronized: Whether statistics span the replicas of a `tf.distribute` strategy.
    """

    def __init__(
        self, momentum: float = 0.95, epsilon: float = 1e-5, synchronized: bool = True, **kwargs: object
    ) -> None:
        super().__init__(**kwargs)
        if not 0 <= momentum < 1:
            raise SettingsError(f"momentum must be at least 0 and below 1 (got {momentum}). The default is 0.95.")
        if not epsilon > 0:
            raise SettingsError(
                f"epsilon must be above 0 (got {epsilon}): a constant feature would give 0/0. The default is 1e-5."
            )
        self.momentum = momentum
        self.epsilon = epsilon
        self.synchronized = synchronized
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        def add(name: str, initializer: str, shape: Shape = (input_shape[-1],), trainable: bool = False) -> Tensor:
            return self.add_weight(
                name=name,
                shape=shape,
                initializer=initializer,
                trainable=trainable,
                dtype="float32",
                autocast=False,
                aggregation="none" if trainable else "mean",
            )

        self.gamma = add("gamma", "ones", trainable=True)
        self.beta = add("beta", "zeros", trainable=True)
        self.moving_mean = add("moving_mean", "zeros")
        self.moving_variance = add("moving_variance", "ones")
        self.moving_count = add("moving_count", "zeros", shape=())

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool | None = False) -> Tensor:
        values = ops.cast(inputs, "float32")
        real = real_positions(inputs, mask)

        def clear(tensor: Tensor) -> Tensor:
            return tensor if mask is None else zero_padding(tensor, real)

        values = clear(values)
        if training and self.trainable:
            axes = list(range(len(inputs.shape) - 1))
            count = self._across_replicas(ops.sum(ops.cast(real, "float32")))

            def average(tensor: Tensor) -> Tensor:
                return self._across_replicas(ops.sum(tensor, axis=axes)) / ops.maximum(count, 1.0)

            # Centring on a first estimate keeps the sums small, so a large mean costs no precision.
            estimate = ops.stop_gradient(average(values))
            shifted = clear(values - estimate)
            correction = average(shifted)
            centred = clear(shifted - correction)
            variance = average(ops.square(centred))
            self._update_moving_statistics(count, estimate + correction, variance)
        else:
            centred, variance = ops.subtract(values, self.moving_mean), self.moving_variance
        outputs = ops.add(centred * (self.gamma * ops.rsqrt(variance + self.epsilon)), self.beta)
        return ops.cast(clear(outputs), self.compute_dtype)

    def _update_moving_statistics(self, count: Tensor, mean: Tensor, variance: Tensor) -> None:
        # JAX's operators do not take a Keras variable.
        old_count, old_mean, old_variance = map(
            ops.convert_to_tensor, (self.moving_count, self.moving_mean, self.moving_variance)
        )
        total = ops.where(count > 0, self.momentum * old_count + count, old_count)
        share = count / ops.maximum(total, 1.0)
        drift = mean - old_mean
        # The last term is the spread between batches, which a small or length-grouped batch cannot show alone.
        spread = (share * (1 - share) * drift) * drift
        self.moving_variance.assign((1 - share) * old_variance + share * variance + spread)
        self.moving_mean.assign(old_mean + share * drift)
        self.moving_count.assign(total)

    def _across_replicas(self, tensor: Tensor) -> Tensor:
        if not self.synchronized or keras.config.backend() != "tensorflow":
            return tensor
        import tensorflow as tf

        context = tf.distribute.get_replica_context()
        if context is None or context.num_replicas_in_sync == 1:
            return tensor
        return context.all_reduce(tf.distribute.ReduceOp.SUM, tensor)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
