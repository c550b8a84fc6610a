"""Starts TensorFlow without its start-up messages, and refuses to where a fork would make it hang."""

import gc
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from textclf.errors import DeviceError

_TENSORFLOWS_LINE = re.compile(
    rb"[IWE]\d{4} \d\d:|\d{4}-\d\d-\d\d [\d:.]+: [IWE] |WARNING: All log messages before absl|To enable the following "
    rb"|=== Source Location|external/|\s*$"
)
_HIDING = threading.RLock()
_started_before_fork = False


def _note_fork() -> None:
    global _started_before_fork
    # TensorFlow has no public way to ask whether it has started. A test of forking says if this one breaks.
    context = getattr(sys.modules.get("tensorflow.python.eager.context"), "_context", None)
    _started_before_fork = bool(getattr(context, "_initialized", False))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def require_no_fork() -> None:
    if _started_before_fork:
        raise DeviceError(
            "This process was forked after TensorFlow had started, and TensorFlow would hang in it. Start workers with "
            'multiprocessing.get_context("spawn"). textclf.Predictor works in a forked process.'
        )


def import_tensorflow() -> None:
    """Call this before the first import of a module that needs TensorFlow."""
    require_no_fork()
    if "tensorflow" not in sys.modules:
        # The import makes millions of objects that stay, and sweeping them takes a third of its time.
        thresholds = gc.get_threshold()
        gc.set_threshold(0)
        try:
            with quiet():
                import tensorflow  # noqa: F401
        finally:
            gc.set_threshold(*thresholds)


@cache
def run_first_graph() -> None:
    """The first graph that transposes integers makes oneDNN log a harmless line as an error."""
    import tensorflow as tf

    with quiet():
        tf.function(tf.transpose, autograph=False)(tf.zeros((2, 2), tf.int32))


@contextmanager
def quiet() -> Iterator[None]:
    """Drop TensorFlow's own lines from descriptor 2, unless the block fails or TF_CPP_MIN_LOG_LEVEL is 0."""
    # Level 1 need not be the user's wish: JAX sets it on import, and TensorFlow imports JAX if it is installed.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0" or sys.__stderr__ is None:
        yield
        return
    with _HIDING, tempfile.TemporaryFile() as caught, os.fdopen(os.dup(2), "wb") as screen:
        os.dup2(caught.fileno(), 2)
        failed = True
        try:
            yield
            failed = False
        finally:
            os.dup2(screen.fileno(), 2)
            caught.seek(0)
            screen.writelines(line for line in caught if failed or not _TENSORFLOWS_LINE.match(line))
