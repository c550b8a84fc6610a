"""Gives back what earlier candidates no longer need, so that a search's peak is that of its largest candidate."""

import ctypes
import gc
import sys
from collections.abc import Iterable

from textclf.model.engines.onnx import OnnxEngine
from textclf.training.strategies.auto.trial import Trial


def release_memory(trials: Iterable[Trial]) -> None:
    for engine in (engine for trial in trials for engine in trial.output.engines or ()):
        if isinstance(engine, OnnxEngine):
            engine.close()
    # Keras networks and optimizers are full of reference cycles.
    gc.collect()
    # glibc keeps freed memory for the thread that used it, and the next candidate has other threads.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
