"""Computes a frozen encoder's features in ONNX Runtime, in int8 where that keeps them nearly the same."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from textclf.devices.threads import usable_cpus
from textclf.encoders.graphs import TOKEN_TABLE, feature_graph, part_starts
from textclf.export.int8 import quantize
from textclf.model.engines.onnx import new_session
from textclf.settings import Architecture
from textclf.support.threads import thread_map
from textclf.text.batching import equal_length_batches
from textclf.text.token_store import TokenStore

# Few enough that a batch's activations stay in one core's cache.
_BATCH_TOKENS = 256
_TRIAL_TOKENS, _MIN_TRIAL_TEXTS = 800, 6
# int8 is used if its error is at most this share of the variance between texts.
_MAX_INT8_NOISE = 0.05


class Outputs(NamedTuple):
    features: np.ndarray
    # For each sequence, `(length, hidden_dim)`. Empty if no depth was asked for.
    states: list[np.ndarray]


class OnnxRunner:
    """With `int8_trial`, some of its sequences are computed both ways, to see whether int8 will do."""

    def __init__(
        self,
        architecture: Architecture,
        weights: Mapping[str, np.ndarray],
        threads: int | None,
        int8_trial: TokenStore | None,
    ) -> None:
        self._architecture, self._threads = architecture, threads or usable_cpus()
        self._table = {path: array for path, array in weights.items() if path == TOKEN_TABLE}
        self._weights = {path: array for path, array in weights.items() if path != TOKEN_TABLE}
        self._shift: np.ndarray | float = 0.0
        self.description = f"CPU, {self._threads} thread{'s' * (self._threads != 1)}"
        self._open(int8=False)
        if int8_trial is not None:
            self._try_int8(int8_trial)

    def run(self, store: TokenStore, sequences: np.ndarray, depth: int | None) -> Outputs:
        """The features of these sequences of a store without windows, and their states after `depth` blocks."""
        names = ["features", *([] if depth is None else [f"states_{depth}"])]
        batches = list(equal_length_batches(store.lengths(sequences), _BATCH_TOKENS))

        def run_batch(batch: np.ndarray) -> list[np.ndarray]:
            inputs = store.padded(sequences[batch])
            # A session would copy the table, which can be most of the encoder.
            return self._session.run(names, inputs | self._table)

        outputs, order = thread_map(run_batch, batches, self._threads), np.argsort(np.concatenate(batches))
        states = [own for _, *rest in outputs for batch in rest for own in batch]
        features = np.concatenate([features for features, *_ in outputs])[order] + self._shift
        return Outputs(features, [states[place] for place in order] if states else [])

    def _open(self, *, int8: bool) -> None:
        self.is_int8 = int8
        graph, weights = feature_graph(self._architecture, self._weights), self._weights
        if int8:
            graph, weights = quantize(graph, weights)
        self._session = new_session(graph, weights, threads=1)

    def _try_int8(self, store: TokenStore) -> None:
        count = min(len(store), max(_MIN_TRIAL_TEXTS, _TRIAL_TOKENS * len(store) // len(store.ids)))
        sample = np.linspace(0, len(store) - 1, count).astype(int)
        exact = self.run(store, sample, None).features
        self._open(int8=True)
        errors = exact - self.run(store, sample, None).features
        # Each part of the features is scaled by itself later, so each must hold.
        sizes = self._architecture
        starts = part_starts(exact.shape[1], sizes["hidden_dim"], len(sizes.get("inner_layers", ())))
        noise, signal = (np.add.reduceat(array.var(axis=0), starts) for array in (errors, exact))
        if (noise <= _MAX_INT8_NOISE * signal).all():
            # Rounded weights move all features alike. The saved model is float32, so its head must not learn that.
            self._shift = errors.mean(axis=0)
        else:
            self._open(int8=False)
