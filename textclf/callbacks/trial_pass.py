"""One forward and backward pass that changes nothing in the model, on any Keras backend."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from textclf.layers.ops.masking import Tensor

Gradients = tuple[Tensor, list[Tensor | None]]


def as_tensors(arrays: object) -> Any:
    return keras.tree.map_structure(lambda part: ops.convert_to_tensor(ops.convert_to_numpy(part)), arrays)


def gradient_norms(model: keras.Model, inputs: Any, loss_of: Callable[[Any], Tensor]) -> tuple[float, list[float]]:
    """The loss of the model's outputs, and each trainable weight's gradient norm: -1 if it has no gradient at all.

    JAX gives zeros for those, so there the norm is 0.
    """
    if not model.built:
        model(inputs)
    weights = model.trainable_weights

    def loss_with(values: list[Tensor]) -> Tensor:
        # The scope keeps the pass from moving batch-norm statistics, random state or metrics.
        with keras.StatelessScope(list(zip(weights, values, strict=True)), collect_losses=True):
            return loss_of(model(inputs, training=True))

    differentiate = {"tensorflow": _on_tensorflow, "jax": _on_jax, "torch": _on_torch}[keras.config.backend()]
    loss, gradients = differentiate(loss_with, [weight.value for weight in weights], bool(model.jit_compile))
    norms = [-1.0 if item is None else float(np.linalg.norm(ops.convert_to_numpy(item))) for item in gradients]
    return float(ops.convert_to_numpy(loss)), norms


def _on_tensorflow(function: Callable[[list[Tensor]], Tensor], values: list[Tensor], jit: bool) -> Gradients:
    import tensorflow as tf

    def run() -> Gradients:
        with tf.GradientTape() as tape:
            loss = function(values)
        return loss, [None if item is None else tf.convert_to_tensor(item) for item in tape.gradient(loss, values)]

    return tf.function(run, jit_compile=jit)()


def _on_jax(function: Callable[[list[Tensor]], Tensor], values: list[Tensor], jit: bool) -> Gradients:
    import jax

    run = jax.value_and_grad(function)
    return (jax.jit(run) if jit else run)(values)


def _on_torch(function: Callable[[list[Tensor]], Tensor], values: list[Tensor], jit: bool) -> Gradients:
    import torch

    with torch.enable_grad():
        loss = function(values)
    return loss, list(
        torch.autograd.grad(loss, values, allow_unused=True) if loss.requires_grad else [None] * len(values)
    )
