"""Moves a network off cuDNN, XLA and at last the GPU when they fail."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras
import numpy as np
from keras import ops

from textclf.callbacks.base import Logs, RunCallback
from textclf.callbacks.trial_pass import as_tensors, gradient_norms
from textclf.devices.gpu_errors import backend_failure, remedy_for
from textclf.errors import DeviceError
from textclf.findings import Finding
from textclf.layers import TextConvolution
from textclf.layers.ops.fast_ops import for_the_cpu
from textclf.support import keras_internals

_PROBE_SIZE = 8


class ConvAlgorithmFallback(RunCallback):
    """Answers a failure in cuDNN or in autotuning with the next of these moves, keeping every weight:
    another convolution algorithm, RNNs without cuDNN, no XLA, and last the CPU.

    textclf's loop and its prediction retry the failed batch after each move. In stock `fit` a callback cannot catch
    a failed step, so it tries one forward and backward pass before training and makes its moves then; it cannot
    move stock `fit` to the CPU. Any other error passes through unchanged.

    Args:
        batch: For stock `fit`, inputs to try. By default they are made from the model's input shapes.
        allow_cpu: Whether the last move is allowed.

    Attributes:
        moves: The names of the moves made.
    """

    _state_names = ("moves",)

    def __init__(self, batch: object = None, allow_cpu: bool = True) -> None:
        super().__init__()
        self.batch = batch
        self.allow_cpu = allow_cpu
        self.moves: list[str] = []

    def set_model(self, model: keras.Model | None) -> None:
        if model is not None and model is not self.model:
            self.moves = []
        super().set_model(model)

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        if not self._in_stock_fit:
            return
        inputs = self._probe_inputs()
        while inputs is not None:
            try:
                gradient_norms(self.model, inputs, _sum_of)
                break
            except Exception as error:
                # Each backend has its own error classes, and `recover` goes by the text.
                self.recover(error, can_move_device=False)
        if self.moves:
            self.model.make_train_function(force=True)
            self.model.test_function = self.model.predict_function = None

    def recover(self, error: Exception, can_move_device: bool = True) -> None:
        """Make the next move, after which the caller must trace its graph again. Raise if no move can help."""
        symptom = backend_failure(getattr(error, "message", str(error)))
        if symptom is None:
            raise error
        for name, move in self._moves().items():
            if name not in self.moves and (can_move_device or name != "cpu") and (done := move()):
                self.moves.append(name)
                self._warn("fallback", f'The step failed with "{symptom}". Going on {done}. {remedy_for(symptom)}')
                return
        tried = f" after falling back ({', '.join(self.moves)})" if self.moves else ""
        raise DeviceError(
            f'The network still fails with "{symptom}"{tried}, and no fallback is left. Use --device cpu, or '
            f"CUDA_VISIBLE_DEVICES=-1 in your own program. {remedy_for(symptom)}"
        ) from error

    def follow(self, moves: list[str], findings: list[Finding]) -> None:
        """Make the moves that another worker has made, and repeat what it said about them."""
        if new := [name for name in moves if name not in self.moves]:
            for name in new:
                self._moves()[name]()
            self.moves += new
            for finding in findings[-len(new) :]:
                self._warn(finding.code, f"On another worker: {finding.message}")

    def device_scope(self) -> AbstractContextManager[object]:
        return for_the_cpu() if "cpu" in self.moves else nullcontext()

    def set_state(self, state: dict[str, Any], arrays: list[np.ndarray]) -> None:
        super().set_state(state, arrays)
        # The GPU gets a new chance, since it may have been mended between the runs.
        self.moves = [name for name in self.moves if name != "cpu"]
        for name in self.moves:
            self._moves()[name]()

    def _moves(self) -> dict[str, Callable[[], str | None]]:
        return {
            "convolution": self._use_matmul_convolution,
            "rnn": self._disable_cudnn,
            "xla": self._disable_xla,
            "cpu": self._move_to_cpu,
        }

    def _layers(self, kind: type) -> list[keras.layers.Layer]:
        return [layer for layer in keras_internals.all_layers(self.model) if isinstance(layer, kind)]

    def _use_matmul_convolution(self) -> str | None:
        layers = [layer for layer in self._layers(TextConvolution) if layer.chosen_algorithm == "native"]
        for layer in layers:
            layer.algorithm = "matmul"
        return "with the matmul convolution, which needs no cuDNN" if layers else None

    def _disable_cudnn(self) -> str | None:
        layers = [layer for layer in self._layers(keras.layers.RNN) if getattr(layer, "use_cudnn", False)]
        for layer in layers:
            layer.use_cudnn = False
        return "with RNNs that do not use cuDNN" if layers else None

    def _disable_xla(self) -> str | None:
        if not getattr(self.model, "jit_compile", False):
            return None
        self.model.jit_compile = False
        return "without XLA"

    def _move_to_cpu(self) -> str | None:
        # Only textclf's own loop makes this move, and that runs on TensorFlow.
        import tensorflow as tf

        return "on the CPU" if self.allow_cpu and tf.config.list_logical_devices("GPU") else None

    def _probe_inputs(self) -> object:
        if self.batch is not None:
            return as_tensors(self.batch)
        if not getattr(self.model, "inputs", None):
            self._warn("no_probe", "The model has no input shapes to try. Pass ConvAlgorithmFallback(batch=x).")
            return None
        inputs = self.model.inputs[0] if isinstance(self.model, keras.Sequential) else self.model.input
        return keras.tree.map_structure(
            lambda spec: ops.ones([size or _PROBE_SIZE for size in spec.shape], spec.dtype), inputs
        )


def _sum_of(outputs: object) -> object:
    return sum(ops.sum(ops.cast(output, "float32")) for output in keras.tree.flatten(outputs))
