"""Estimates, before anything is loaded or downloaded, the least time in which a candidate can be of use."""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from textclf.readers import text_part
from textclf.settings import Settings
from textclf.text import rules
from textclf.training.plan import Plan

_TENSORFLOW_SECONDS = 8.0
# Building a network and tracing its graphs.
_NETWORK_SECONDS = 6.0
# A network does more than matrix products, and reaches about this share of their speed.
_EFFICIENCY = 0.7
# A network that is not an encoder has no simple count. This is what `cnn` was measured to be worth.
_OPERATIONS_PER_TOKEN = 3e5
_BACKWARD_FACTOR = 2.5
_LEAST_STEPS = 150
_LEAST_HEAD_ROWS, _LEAST_HEAD_ROWS_PER_LABEL = 1500, 20
_PIECES_PER_WORD = 1.15
_TEXTS_TO_MEASURE = 500


class Costs:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        sample = plan.texts[:: -(-len(plan.texts) // _TEXTS_TO_MEASURE)]
        self._lengths = (
            np.array([len(rules.UNIT.findall(text_part(text)[:100_000])) for text in sample]) * _PIECES_PER_WORD
        )
        self._speeds: dict[bool, float] = {}

    def least_head_rows(self) -> int:
        wanted = max(_LEAST_HEAD_ROWS, _LEAST_HEAD_ROWS_PER_LABEL * len(self._plan.task.classes))
        return min(len(self._plan.training_rows), wanted)

    def least_seconds(self, settings: Settings, encoder_weights: int | None, has_features: bool) -> float:
        """`has_features` says whether an earlier candidate has run this encoder over the rows."""
        if settings.trainer == "svm":
            return 0.0
        plan = self._plan
        longest = settings.max_length * (settings.max_windows if settings.long_text == "windows" else 1)
        operations = 2 * encoder_weights if encoder_weights else _OPERATIONS_PER_TOKEN
        per_row = float(np.minimum(self._lengths + 2, longest).mean()) * operations / (_EFFICIENCY * self._speed())
        head_rows = self.least_head_rows() if encoder_weights and not has_features else 0
        runs, rows = 1, float(head_rows + len(plan.validation_rows))
        if settings.trainer == "loop":
            runs = len(plan.folds) + 1 if plan.cross_validates else 1 + settings.refit
            rows += runs * _BACKWARD_FACTOR * _LEAST_STEPS * min(settings.batch_size, len(plan.training_rows))
        return _TENSORFLOW_SECONDS * ("tensorflow" not in sys.modules) + runs * _NETWORK_SECONDS + rows * per_row

    def _speed(self) -> float:
        """Operations a second in matrix products: on TensorFlow's device once that is in use, and else in NumPy."""
        started = "textclf.training.network" in sys.modules
        if started not in self._speeds:
            self._speeds[started] = _operations_per_second(*(_in_tensorflow() if started else (np.asarray, np.matmul)))
        return self._speeds[started]


def _in_tensorflow() -> tuple[Callable[..., Any], Callable[..., Any]]:
    import tensorflow as tf

    # Fetching one number waits for a GPU to finish.
    return tf.constant, lambda left, right: tf.matmul(left, right)[0, 0].numpy()


def _operations_per_second(convert: Callable[..., Any], multiply: Callable[..., Any]) -> float:
    size, times = 1024, []
    matrix = convert(np.ones((size, size), np.float32))
    for _ in range(4):
        started = time.perf_counter()
        multiply(matrix, matrix)
        times.append(time.perf_counter() - started)
    return 2 * size**3 / float(np.median(times[1:]))
