"""Computes logits with ONNX Runtime."""

import ctypes
import os
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from textclf.errors import ModelFolderError
from textclf.text.batching import prediction_batches
from textclf.text.token_store import TokenStore

# Small enough that a batch's activations stay in the processor's cache.
_TOKENS_PER_BATCH = 2048
_SESSIONS: "weakref.WeakSet[Any]" = weakref.WeakSet()


def _never_free_sessions() -> None:
    """Freeing a session waits for its threads, which a forked child does not have, so the child would hang at exit."""
    for session in _SESSIONS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_free_sessions)


def new_session(graph: bytes, weights: Mapping[str, np.ndarray], threads: int | None) -> Any:
    """A session for a graph whose weights, if it has none of its own, are the given arrays."""
    # The official builds report usage to Microsoft unless this is set before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from joblib.externals.loky import cpu_count

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Unlike ONNX Runtime's own count, this one follows CPU affinity and container limits.
    options.intra_op_num_threads = threads or cpu_count()
    # Threads that spin while they wait would take the processor from tokenizing and from other requests.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory plan is kept for each input shape, and texts come in every length.
    options.enable_mem_pattern = False
    used = {name: array for name, array in weights.items() if name.encode() in graph}
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in used.values()]
    if used:
        options.add_external_initializers(list(used), values)
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    _SESSIONS.add(session)
    return session


class OnnxEngine:
    """Threads may share it, and a forked child makes a session of its own."""

    def __init__(self, graph: bytes, weights: Mapping[str, np.ndarray], threads: int | None = None) -> None:
        self._source = graph, weights, threads
        self._open()

    def logits(self, store: TokenStore, rows: np.ndarray) -> np.ndarray:
        """The logits of the given rows, of which there is at least one, in their order."""
        if self._process != os.getpid():
            self._open()
        if len(rows) == 1:
            return self._batch_logits(store, rows)
        batches = list(prediction_batches(store.lengths(rows), max_tokens=_TOKENS_PER_BATCH))
        outputs = np.concatenate([self._batch_logits(store, rows[batch]) for batch in batches])
        return outputs[np.argsort(np.concatenate(batches))]

    def _open(self) -> None:
        try:
            session = new_session(*self._source)
        except ImportError:
            raise
        except Exception as error:
            # ONNX Runtime's errors have no base class of their own.
            raise ModelFolderError(
                f"ONNX Runtime cannot open the model's graph ({str(error)[:300]}). Restore the folder, or open it "
                "with textclf.load and save it again."
            ) from error
        self._names = [item.name for item in session.get_inputs()]
        self._session, self._process = session, os.getpid()

    def _batch_logits(self, store: TokenStore, rows: np.ndarray) -> np.ndarray:
        inputs = store.padded(rows)
        (logits,) = self._session.run(None, {name: inputs[name] for name in self._names})
        if store.row_starts is None:
            return logits
        # As in training: the log of the mean of the windows' exponentials.
        counts = np.bincount(store.owners(rows))
        return np.logaddexp.reduceat(logits, np.cumsum(counts) - counts) - np.log(counts, dtype=np.float32)[:, None]
