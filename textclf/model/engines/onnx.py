"""Computes logits with ONNX Runtime."""

import ctypes
import os
import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from textclf.devices.threads import usable_cpus
from textclf.errors import ModelFolderError
from textclf.support.threads import thread_map
from textclf.text.batching import equal_length_batches, prediction_batches
from textclf.text.token_store import TokenStore

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# For each thread that works on a batch: few enough that its activations stay in the core's cache.
_TOKENS, _ENCODER_TOKENS = 768, 256
# This bounds the memory of an encoder's attention.
_MAX_BATCH_TOKENS = 4096
_SESSIONS: "weakref.WeakSet[InferenceSession]" = weakref.WeakSet()


def _never_free_sessions() -> None:
    """Freeing a session waits for its threads, which a forked child does not have, so the child would hang at exit."""
    for session in _SESSIONS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_free_sessions)


def new_session(graph: bytes, weights: Mapping[str, np.ndarray], threads: int | None) -> "InferenceSession":
    """A session for a graph whose weights, if it has none of its own, are the given arrays."""
    # The official builds report usage to Microsoft unless this is set before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads or usable_cpus()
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
    """Runs a network's graph. Threads may share it, and a forked child makes sessions of its own.

    ONNX Runtime spreads an encoder's large matrix products over threads well, and little else. So other networks run
    a batch on each thread. So does an int8 encoder with enough texts, in a second session: its weights are small.
    """

    def __init__(self, graph: bytes, weights: Mapping[str, np.ndarray], threads: int | None = None) -> None:
        self._graph, self._weights, self._threads = graph, weights, threads or usable_cpus()
        encoder = any("query_key_value" in name or name.endswith("encoder/operators") for name in weights)
        self._tokens = _ENCODER_TOKENS if encoder else _TOKENS
        # The threads that work on one batch: when there is little to do, and when there is a batch for each thread.
        self._threads_for_few = self._threads if encoder else 1
        is_int8 = any(array.dtype == np.int8 for array in weights.values())
        self._threads_for_bulk = 1 if is_int8 else self._threads_for_few
        # Padding changes the last digit of a sum, which in 8 bits can tip a rounding.
        self._batches = equal_length_batches if encoder and is_int8 else prediction_batches
        # By process and number of threads.
        self._sessions: dict[tuple[int, int], InferenceSession] = {}
        self._names = [item.name for item in self._session(self._threads_for_few).get_inputs()]

    def logits(self, store: TokenStore, rows: np.ndarray) -> np.ndarray:
        """The logits of the given rows, of which there is at least one, in their order."""
        if store.row_starts is not None:
            windows = self.logits(replace(store, row_starts=None), store.sequences(rows))
            return store.pooling.pooled(windows, np.bincount(store.owners(rows)))
        return self._run(store, rows, ["logits"])[0]

    def logits_and_vectors(self, store: TokenStore, rows: np.ndarray) -> list[np.ndarray]:
        """For an encoder and a store without windows: the logits, and what its head reads."""
        return self._run(store, rows, ["logits", "vectors"])

    def close(self) -> None:
        """Free the sessions' copies of the weights. The next texts open them again."""
        self._sessions = {}

    def _run(self, store: TokenStore, rows: np.ndarray, outputs: list[str]) -> list[np.ndarray]:
        def run_batch(session: "InferenceSession", some: np.ndarray) -> list[np.ndarray]:
            inputs = store.padded(some)
            return session.run(outputs, {name: inputs[name] for name in self._names})

        if len(rows) == 1:
            return run_batch(self._session(self._threads_for_few), rows)
        lengths = np.maximum(store.lengths(rows), store.padded_length)
        bulk = len(rows) >= self._threads and lengths.sum() >= self._tokens * self._threads
        threads = self._threads_for_bulk if bulk else self._threads_for_few
        session = self._session(threads)
        batches = list(self._batches(lengths, max_tokens=min(self._tokens * threads, _MAX_BATCH_TOKENS)))
        name = f"Scoring {len(rows):,} texts"
        results = thread_map(lambda batch: run_batch(session, rows[batch]), batches, self._threads // threads, name)
        order = np.argsort(np.concatenate(batches))
        return [np.concatenate(parts)[order] for parts in zip(*results, strict=True)]

    def _session(self, threads: int) -> "InferenceSession":
        key = os.getpid(), threads
        if key not in self._sessions:
            try:
                self._sessions.setdefault(key, new_session(self._graph, self._weights, threads))
            except ImportError:
                raise
            except Exception as error:
                # ONNX Runtime's errors have no base class of their own.
                raise ModelFolderError(
                    f"ONNX Runtime cannot open the model's graph ({str(error)[:300]}). Restore the folder, or open it "
                    "with textclf.load and save it again."
                ) from error
        return self._sessions[key]
