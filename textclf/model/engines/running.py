"""Opens the engine of one member of a model, and runs it on texts."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from textclf.devices.threads import usable_cpus
from textclf.model.engines.linear import LinearEngine
from textclf.model.engines.onnx import OnnxEngine
from textclf.model.member import Member
from textclf.readers import Text
from textclf.settings import MachineSettings
from textclf.support.installs import require_full_install
from textclf.support.tensorflow_start import import_tensorflow
from textclf.support.threads import thread_map

if TYPE_CHECKING:
    import keras

# The texts that a thread hashes at a time. More threads than these would only wait for Python's lock.
_NGRAM_ROWS, _NGRAM_THREADS = 512, 4


class Engine(Protocol):
    """Computes one member's logits."""

    def logits(self, store: Any, rows: np.ndarray) -> np.ndarray:
        """The logits of the given rows of `store`, which is what the member's tokenizer made of the texts."""


def raw_logits(member: Member, engine: Engine, texts: list[Text], threads: int | None = None) -> tuple[np.ndarray, int]:
    """A member's own logits for at least one text, and how many of the texts it truncated."""

    def compute(some: list[Text]) -> tuple[np.ndarray, int]:
        store = member.tokenizer.encode(some)
        return engine.logits(store, np.arange(len(some))), store.truncated_rows

    # A network's tokenizer and engine have threads of their own.
    if member.is_network or len(texts) <= _NGRAM_ROWS:
        return compute(texts)
    parts = [texts[start : start + _NGRAM_ROWS] for start in range(0, len(texts), _NGRAM_ROWS)]
    threads = min(threads or usable_cpus(), _NGRAM_THREADS)
    logits, truncated_rows = zip(*thread_map(compute, parts, threads, f"Scoring {len(texts):,} texts"), strict=True)
    return np.concatenate(logits), sum(truncated_rows)


def logits_and_vectors(member: Member, engine: Any, texts: list[Text]) -> tuple[np.ndarray, np.ndarray, int]:
    """As `raw_logits`, for an encoder, with what its head reads. A long text's vector is the mean of its windows'."""
    store: Any = member.tokenizer.encode(texts)
    windows = replace(store, row_starts=None)
    logits, vectors = engine.logits_and_vectors(windows, np.arange(len(windows)))
    if store.row_starts is not None:
        counts = np.diff(store.row_starts)
        logits = store.pooling.pooled(logits, counts)
        vectors = np.add.reduceat(vectors, store.row_starts[:-1]) / counts[:, None]
    return logits, vectors, store.truncated_rows


def open_engine(
    member: Member,
    label_count: int,
    machine: MachineSettings,
    builder: "Callable[..., keras.Model] | None" = None,
    *,
    use_keras: bool = False,
) -> Engine:
    if not member.is_network:
        return LinearEngine(member.float_weights(), label_count)
    if member.graph and not (use_keras and member.runs_in_keras):
        return OnnxEngine(member.graph, member.weights, machine.threads)
    feature = "Running the network in Keras, as on a GPU," if member.graph else "This model has no ONNX form, so it"
    require_full_install(feature, ("tensorflow", "keras"))
    import_tensorflow()
    from textclf.networks.keras_engine import KerasEngine

    return KerasEngine.open(member, label_count, machine, builder)
