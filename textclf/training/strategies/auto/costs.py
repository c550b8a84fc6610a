"""Estimates, before anything is loaded or downloaded, how long a candidate needs, and how deep it can fine-tune."""

import math
import sys
import time
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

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
_MIN_STEPS = 150
# More blocks are worth training only if they get this many epochs.
_WANTED_EPOCHS = 2.5
_MIN_HEAD_ROWS, _MIN_HEAD_ROWS_PER_LABEL = 300, 5
_PIECES_PER_WORD = 1.15
_TEXTS_TO_MEASURE = 500


class Costs:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        sample = plan.texts[:: math.ceil(len(plan.texts) / _TEXTS_TO_MEASURE)]
        words = [len(rules.UNIT.findall(text_part(text)[:100_000])) for text in sample]
        self._lengths = np.array(words) * _PIECES_PER_WORD
        wanted_rows = max(_MIN_HEAD_ROWS, _MIN_HEAD_ROWS_PER_LABEL * len(plan.space.classes))
        self.min_head_rows = min(len(plan.training_rows), wanted_rows)
        self._speed = cache(_operations_per_second)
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
        plan, layers, frozen = self._plan, checkpoint.architecture["layers"], settings.network["freeze_layers"]
        most = layers - (round(frozen * layers) if isinstance(frozen, float) else frozen)
        per_epoch = batch_count(len(plan.training_rows), settings.batch_size)
        epochs = settings.epochs or max(_WANTED_EPOCHS, settings.min_steps / per_epoch)
        forward = epochs * self._runs(settings) * self._seconds_per_row(settings, 2 * checkpoint.block_weights / layers)

        def needed(blocks: int) -> float:
            passes = blocks + (0 if cached else layers - blocks)
            training = len(plan.training_rows) * (passes + (_BLOCK_TRAINING_FACTOR - 1) * blocks)
            return self._startup_seconds(settings) + forward * (training + len(plan.validation_rows) * passes)

        return max((blocks for blocks in range(1, most + 1) if needed(blocks) <= seconds), default=min(1, most))

    def _runs(self, settings: Settings) -> int:
        return len(self._plan.folds) + 1 if self._plan.cross_validates else 1 + settings.refit

    def _startup_seconds(self, settings: Settings) -> float:
        return _TENSORFLOW_SECONDS * ("tensorflow" not in sys.modules) + self._runs(settings) * _NETWORK_SECONDS

    def _seconds_per_row(self, settings: Settings, operations_per_token: float) -> float:
        longest = settings.max_length * (settings.max_windows if settings.long_text == "windows" else 1)
        tokens = float(np.minimum(self._lengths + 2, longest).mean())
        return tokens * operations_per_token / (_EFFICIENCY * self._speed(self.tensorflow_is_set_up))


def _operations_per_second(in_tensorflow: bool) -> float:
    """In matrix products: on TensorFlow's device, or in NumPy."""
    size, times = 1024, []
    matrix, multiply = np.ones((size, size), np.float32), np.matmul
    if in_tensorflow:
        import tensorflow as tf

        matrix, multiply = tf.constant(matrix), tf.matmul
    for _ in range(4):
        started = time.perf_counter()
        # Fetching one number waits for a GPU to finish.
        float(multiply(matrix, matrix)[0, 0])
        times.append(time.perf_counter() - started)
    return 2 * size**3 / float(np.median(times[1:]))
