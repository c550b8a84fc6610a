"""The loss of each row, from a batch's targets and logits."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf

from textclf.errors import SettingsError
from textclf.model.labels.kinds import default_decision
from textclf.model.labels.space import LabelSpace
from textclf.training.planning.targets import JointSpace

RowLoss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
# What the user may give: a Keras loss, its name, or a function of `(y_true, logits)`.
Loss: TypeAlias = str | RowLoss

_RANK_WEIGHT = 10.0


def _softmax_loss(targets: tf.Tensor, logits: tf.Tensor, smoothing: float) -> tf.Tensor:
    count = logits.shape[-1]
    if targets.dtype.is_floating:
        smoothed = (1 - smoothing) * targets + smoothing / count
    else:
        smoothed = tf.one_hot(targets, count, 1 - smoothing + smoothing / count, smoothing / count, dtype=logits.dtype)
    return -tf.reduce_sum(smoothed * tf.nn.log_softmax(logits), axis=-1)


def _ordered_loss(targets: tf.Tensor, logits: tf.Tensor, smoothing: float) -> tf.Tensor:
    """Cross-entropy, plus the ranked probability score, under which a near miss costs less than a far one."""
    wanted = targets if targets.dtype.is_floating else tf.one_hot(targets, logits.shape[-1], dtype=logits.dtype)
    gaps = tf.cumsum(tf.nn.softmax(logits) - wanted, axis=-1)
    return _softmax_loss(targets, logits, smoothing) + _RANK_WEIGHT * tf.reduce_mean(tf.square(gaps), axis=-1)


def _sigmoid_loss(targets: tf.Tensor, logits: tf.Tensor, smoothing: float) -> tf.Tensor:
    # Smoothing is left out: spread over many absent labels, it would outweigh the few that are present.
    return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(targets, logits.dtype), logits), axis=-1)


# For each kind of label.
_LOSSES = {
    "single_label": _softmax_loss,
    "hierarchy": _softmax_loss,
    "ordered": _ordered_loss,
    "multi_label": _sigmoid_loss,
}
_ON_PROBABILITIES = (keras.losses.kl_divergence, keras.losses.dice, keras.losses.tversky, keras.losses.poisson)
# The forms of target that a user's loss may want, in the order in which they are tried.
_TARGET_FORMS: dict[str, list[Callable[[tf.Tensor, int], tf.Tensor]]] = {
    "softmax": [lambda targets, _: targets, tf.one_hot],
    "sigmoid": [lambda targets, _: tf.cast(targets, tf.float32)],
}


def _joint_loss(space: JointSpace, smoothing: float, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """`targets` are as `Plan.with_target_weights` gives them."""
    weights = tf.unstack(targets[:, len(space.classes) :], len(space.parts), axis=1)
    parts = zip(space.parts.values(), space.columns, weights, strict=True)
    return tf.add_n(
        [weight * _LOSSES[own.kind](targets[:, at.span], logits[:, at.span], smoothing) for own, at, weight in parts]
    )


def make_row_loss(space: LabelSpace, smoothing: float, user_loss: Loss | None, weighted: bool) -> RowLoss:
    """Cross-entropy, or the user's loss once a trial on a few rows has shown that it gives one value for each."""
    if isinstance(space, JointSpace):
        if user_loss is not None:
            raise SettingsError("Each of several targets has the loss of its kind of label. Leave loss out.")
        return partial(_joint_loss, space, smoothing)
    if user_loss is None:
        return lambda targets, logits: _LOSSES[space.kind](targets, logits, smoothing)
    try:
        loss = keras.losses.get(user_loss)
    except (TypeError, ValueError):
        raise SettingsError(f"loss must be a Keras loss, its name, or a function (got {user_loss!r}).") from None
    function = loss.call if isinstance(loss, keras.losses.Loss) else loss
    activation = keras.activations.get(space.activation) if _wants_probabilities(loss) else tf.identity
    count = len(space.classes)
    # The sizes differ so that a loss cannot mix up its axes unnoticed.
    rows = 5 if count in (2, 3) else 3
    logits = tf.constant(np.linspace(-1, 1, rows * count).reshape(rows, count), tf.float32)
    targets = tf.constant(space.targets(default_decision(space).answers(space.probabilities(logits.numpy())).labels))
    problem: Exception | None = None
    for form in _TARGET_FORMS[space.activation]:
        # The user's code may need AutoGraph, which the rest of the training step goes without.
        @tf.autograph.to_graph
        def values(targets: tf.Tensor, logits: tf.Tensor, form: Callable[..., tf.Tensor] = form) -> tf.Tensor:
            return tf.cast(function(form(targets, count), activation(logits)), logits.dtype)

        try:
            shape = tuple(tf.function(values).get_concrete_function(targets, logits).structured_outputs.shape)
            if None in shape:
                shape = tuple(values(targets, logits).shape)
        except (TypeError, ValueError, IndexError, tf.errors.InvalidArgumentError) as error:
            problem = problem or error
            continue
        return _one_value_per_row(values, shape, rows, weighted)
    raise SettingsError(
        f"The loss failed on a trial batch of {rows} rows and {count} labels: {str(problem).strip().splitlines()[-1]} "
        "It is called as loss(y_true, logits), with y_true as class numbers or as rows of 0 and 1."
    ) from problem


def _wants_probabilities(loss: RowLoss) -> bool:
    """Keras's cross-entropies take probabilities unless told otherwise, and would learn nonsense from logits."""
    if getattr(loss, "fn", loss) in _ON_PROBABILITIES:
        return True
    if isinstance(loss, keras.losses.Loss):
        return not getattr(loss, "from_logits", loss.get_config().get("from_logits", True))
    parameter = inspect.signature(loss).parameters.get("from_logits")
    return parameter is not None and parameter.default is False


def _one_value_per_row(values: RowLoss, shape: tuple[int, ...], rows: int, weighted: bool) -> RowLoss:
    if shape in ((), (1,)):
        if weighted:
            raise SettingsError(
                "The loss returns one number for the whole batch, so class and sample weights cannot be applied. "
                "Return one value for each row."
            )
        return lambda targets, logits: tf.reshape(values(targets, logits), ()) * tf.ones_like(logits[:, 0])
    if shape[0] != rows or rows in shape[1:]:
        raise SettingsError(
            f"The loss has shape {shape} for a batch of {rows} rows, so it cannot be reduced to one value a row. "
            f"Return shape ({rows},) or a scalar; a repeated batch size means that two arrays were broadcast."
        )
    return lambda targets, logits: tf.reduce_mean(values(targets, logits), axis=list(range(1, len(shape))))
