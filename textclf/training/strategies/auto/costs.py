"""Estimates, before anything is loaded or downloaded, how long a candidate needs, and how deep it can fine-tune."""

import math
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from textclf.export.onnx_graph import FLOAT, Graph
from textclf.model.engines.onnx import new_session
from textclf.readers import text_part
from textclf.settings import Settings
from textclf.text import rules
from textclf.text.batching import batch_count
from textclf.training.planning.plan import Plan

if TYPE_CHECKING:
    from textclf.checkpoints.checkpoint import Pretrained

_TENSORFLOW_SECONDS = 8.0
# Building a network and tracing its graphs.
_NETWORK_SECONDS = 6.0
# A network does more than matrix products, and reaches about this share of their speed.
_EFFICIENCY = 0.7
# A network that is not an encoder has no simple count. This is the count that `cnn`'s measured speed amounts to.
_OPERATIONS_PER_TOKEN = 3e5
_BACKWARD_FACTOR = 2.5
# Training a block costs this many forward passes, with the optimizer's work.
_BLOCK_TRAINING_FACTOR = 3.6
# A frozen encoder runs in int8, at least this many times as fast.
_INT8_SPEEDUP = 2.0
_ENCODER_SECONDS = 3.0
# Storing an encoder takes about as long as running it on so many tokens.
_CLOSING_TOKENS = 24_000
# What an encoder's pass over the validation rows adds to its training.
_LAST_PASS = 0.15
# Six base-size blocks. With their gradients and the optimizer's moments, more would take a search past 4 GB.
_MOST_TRAINED_WEIGHTS = 43_000_000
_MIN_STEPS = 150
# More blocks are worth training only if they get this many epochs.
_WANTED_EPOCHS = 2
_MIN_HEAD_ROWS, _MIN_HEAD_ROWS_PER_LABEL = 300, 5
_PIECES_PER_WORD = 1.15
_TEXTS_TO_MEASURE = 500
_MATRIX_SIZE, _TIMED_PRODUCTS = 1024, 8


class Costs:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        sample = plan.texts[:: math.ceil(len(plan.texts) / _TEXTS_TO_MEASURE)]
        words = [len(rules.UNIT.findall(text_part(text)[:100_000])) for text in sample]
        self._lengths = np.array(words) * _PIECES_PER_WORD
        wanted_rows = max(_MIN_HEAD_ROWS, _MIN_HEAD_ROWS_PER_LABEL * len(plan.space.classes))
        self.min_head_rows = min(len(plan.training_rows), wanted_rows)
        self._speed = cache(partial(_operations_per_second, plan.settings.threads))
        # Set once a candidate has set TensorFlow up. To time it earlier would start it with the wrong threads.
        self.tensorflow_is_set_up = False

    def min_seconds(self, settings: Settings, encoder_weights: int | None = None, has_features: bool = False) -> float:
        """The shortest useful run. `has_features` says whether an earlier candidate has embedded the rows already."""
        if settings.trainer == "svm":
            return 0.0
        plan, seconds = self._plan, 0.0
        per_row = self._seconds_per_row(settings, 2 * encoder_weights if encoder_weights else _OPERATIONS_PER_TOKEN)
        if settings.takes_encoder and not has_features:
            seconds += _ENCODER_SECONDS + (self.min_head_rows + len(plan.validation_rows)) * per_row / _INT8_SPEEDUP
        if settings.trainer == "head":
            return seconds
        # Of an encoder whose features are there, training the top sixth is enough to be of use.
        per_row *= _BACKWARD_FACTOR / (4 if has_features else 1)
        rows = self._runs(settings) * _MIN_STEPS * min(settings.batch_size, len(plan.training_rows))
        rows_with_validation = rows + len(plan.validation_rows) / _BACKWARD_FACTOR
        return seconds + self._startup_seconds(settings) + rows_with_validation * per_row

    def trainable_blocks(self, settings: Settings, checkpoint: "Pretrained", seconds: float, *, cached: bool) -> int:
        """How many of the top blocks can be fine-tuned in that time. `cached` says that the others cost nothing."""
        most = most_trainable_blocks(settings, checkpoint)
        fitting = (
            n for n in range(1, most + 1) if self.seconds_to_fine_tune(settings, checkpoint, n, cached) <= seconds
        )
        return max(fitting, default=min(1, most))

    def seconds_to_fine_tune(self, settings: Settings, checkpoint: "Pretrained", blocks: int, cached: bool) -> float:
        plan, layers = self._plan, checkpoint.architecture["layers"]
        per_epoch = batch_count(len(plan.training_rows), settings.batch_size)
        epochs = settings.epochs or max(_WANTED_EPOCHS, settings.min_steps / per_epoch)
        forward = epochs * self._runs(settings) * self._seconds_per_row(settings, 2 * checkpoint.block_weights / layers)
        passes = blocks + (0 if cached else layers - blocks)
        training = len(plan.training_rows) * (passes + (_BLOCK_TRAINING_FACTOR - 1) * blocks)
        fixed = self._startup_seconds(settings) + self.closing_seconds(checkpoint.block_weights)
        return fixed + forward * (training + len(plan.validation_rows) * passes)

    def closing_seconds(self, encoder_weights: int) -> float:
        """For putting a trained encoder in int8, checking and timing that, and saving it."""
        return _CLOSING_TOKENS * 2 * encoder_weights / self._speed(False)

    def frozen_seconds_per_weight(self) -> float:
        """For one row. It is for an encoder that has not been timed."""
        return float(self._lengths.mean() + 2) * 2 / (_INT8_SPEEDUP * _EFFICIENCY * self._speed(False))

    def _runs(self, settings: Settings) -> float:
        if self._plan.cross_validates:
            return len(self._plan.folds) + 1
        return 1 + settings.refit * (_LAST_PASS if settings.takes_encoder else 1)

    def _startup_seconds(self, settings: Settings) -> float:
        return (
            _TENSORFLOW_SECONDS * ("tensorflow" not in sys.modules) + math.ceil(self._runs(settings)) * _NETWORK_SECONDS
        )

    def _seconds_per_row(self, settings: Settings, operations_per_token: float) -> float:
        longest = settings.max_length * (settings.max_windows if settings.long_text in ("auto", "windows") else 1)
        tokens = float(np.minimum(self._lengths + 2, longest).mean())
        return tokens * operations_per_token / (_EFFICIENCY * self._speed(self.tensorflow_is_set_up))


def most_trainable_blocks(settings: Settings, checkpoint: "Pretrained") -> int:
    layers, frozen = checkpoint.architecture["layers"], settings.network["freeze_layers"]
    for_memory = max(1, _MOST_TRAINED_WEIGHTS * layers // checkpoint.block_weights)
    return min(for_memory, layers - (round(frozen * layers) if isinstance(frozen, float) else frozen))


def _operations_per_second(threads: int | None, in_tensorflow: bool) -> float:
    """In matrix products: on TensorFlow's device, or else in ONNX Runtime, whose speed on a CPU is about the same."""
    multiply, times = _product(threads, in_tensorflow), []
    for _ in range(_TIMED_PRODUCTS):
        started = time.perf_counter()
        # Fetching one number waits for a GPU to finish.
        float(multiply()[0, 0])
        times.append(time.perf_counter() - started)
    return 2 * _MATRIX_SIZE**3 / min(times)


def _product(threads: int | None, in_tensorflow: bool) -> Callable[[], Any]:
    matrix = np.ones((_MATRIX_SIZE, _MATRIX_SIZE), np.float32)
    if in_tensorflow:
        import tensorflow as tf

        return partial(tf.matmul, *[tf.constant(matrix)] * 2)
    graph = Graph()
    output = graph.output(graph.MatMul("rows", graph.external("matrix", matrix.shape)), "product", _MATRIX_SIZE)
    try:
        session = new_session(graph.model({"rows": FLOAT}, [output]).SerializeToString(), {"matrix": matrix}, threads)
    except ImportError:
        return partial(np.matmul, matrix, matrix)
    return lambda: session.run(None, {"rows": matrix})[0]
