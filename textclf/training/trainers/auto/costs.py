"""Estimates, before anything is loaded or downloaded, the least time in which a candidate can be of use."""

import math
import sys
import time

import numpy as np

from textclf.readers import text_part
from textclf.settings import Settings
from textclf.text import rules
from textclf.training.planning.plan import Plan

_TENSORFLOW_SECONDS = 8.0
# Building a network and tracing its graphs.
_NETWORK_SECONDS = 6.0
# A network does more than matrix products, and reaches about this share of their speed.
_EFFICIENCY = 0.7
# A network that is not an encoder has no simple count. This is the count that `cnn`'s measured speed amounts to.
_OPERATIONS_PER_TOKEN = 3e5
_BACKWARD_FACTOR = 2.5
_MIN_STEPS = 150
_MIN_HEAD_ROWS, _MIN_HEAD_ROWS_PER_LABEL = 1500, 20
_PIECES_PER_WORD = 1.15
_TEXTS_TO_MEASURE = 500


class Costs:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        sample = plan.texts[:: math.ceil(len(plan.texts) / _TEXTS_TO_MEASURE)]
        self._lengths = (
            np.array([len(rules.UNIT.findall(text_part(text)[:100_000])) for text in sample]) * _PIECES_PER_WORD
        )
        self._speeds: dict[bool, float] = {}
        # Set once a candidate has set TensorFlow up. To time it earlier would start it with the wrong threads.
        self.tensorflow_is_set_up = False

    def min_head_rows(self) -> int:
        wanted = max(_MIN_HEAD_ROWS, _MIN_HEAD_ROWS_PER_LABEL * len(self._plan.task.classes))
        return min(len(self._plan.training_rows), wanted)

    def min_seconds(self, settings: Settings, encoder_weights: int | None, has_features: bool) -> float:
        """The shortest useful run. `has_features` says whether an earlier candidate has embedded the rows already."""
        if settings.trainer == "svm":
            return 0.0
        plan = self._plan
        longest = settings.max_length * (settings.max_windows if settings.long_text == "windows" else 1)
        operations = 2 * encoder_weights if encoder_weights else _OPERATIONS_PER_TOKEN
        per_row = float(np.minimum(self._lengths + 2, longest).mean()) * operations / (_EFFICIENCY * self._speed())
        head_rows = self.min_head_rows() if encoder_weights and not has_features else 0
        runs, rows = 1, float(head_rows + len(plan.validation_rows))
        if settings.trainer == "loop":
            runs = len(plan.folds) + 1 if plan.cross_validates else 1 + settings.refit
            rows += runs * _BACKWARD_FACTOR * _MIN_STEPS * min(settings.batch_size, len(plan.training_rows))
        return _TENSORFLOW_SECONDS * ("tensorflow" not in sys.modules) + runs * _NETWORK_SECONDS + rows * per_row

    def _speed(self) -> float:
        """Operations a second in matrix products: on TensorFlow's device once that is in use, and else in NumPy."""
        on_device = self.tensorflow_is_set_up
        if on_device not in self._speeds:
            self._speeds[on_device] = _operations_per_second(on_device)
        return self._speeds[on_device]


def _operations_per_second(in_tensorflow: bool) -> float:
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
