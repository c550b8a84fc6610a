"""Turns row numbers into what a training step is given, from memory or from the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from textclf.data.cache.stream import Stream
from textclf.model.labels.space import LabelSpace
from textclf.text.token_store import TokenStore
from textclf.training.planning.weights import row_weights


class Batch(NamedTuple):
    inputs: dict[str, np.ndarray]
    # For each sequence, the position of its row.
    owners: np.ndarray
    # Whatever the loss compares logits with: class numbers, 0/1 rows, or a teacher's probabilities.
    targets: np.ndarray
    weights: np.ndarray


class BatchSource(Protocol):
    """The data of a `Loop`."""

    @property
    def store(self) -> TokenStore: ...

    @property
    def rows(self) -> np.ndarray:
        """The rows of `store` that are trained on."""

    @property
    def place(self) -> Callable[[int], str]:
        """Says where a row is in the user's data, for messages."""

    def batch(self, rows: np.ndarray, step: int) -> Batch: ...


@dataclass(frozen=True, kw_only=True)
class InMemoryBatches:
    store: TokenStore
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    place: Callable[[int], str] = "row {}".format

    def batch(self, rows: np.ndarray, step: int) -> Batch:
        return Batch(self.store.padded(rows), self.store.owners(rows), self.targets[rows], self.weights[rows])


class StreamedBatches:
    def __init__(self, stream: Stream, space: LabelSpace, *, refit: bool) -> None:
        self.store, self.rows, self.place = stream.tokens.store(), stream.rows(refit), stream.corpus.place
        self._stream, self._space, self._labels = stream, space, stream.corpus.encode_labels(space)

    def batch(self, rows: np.ndarray, step: int) -> Batch:
        truth = self._labels.subset(rows)
        weights = (row_weights(self._stream.class_weights, truth) / self._stream.mean_weight).astype(np.float32)
        return Batch(self.store.padded(rows), self.store.owners(rows), self._space.targets(truth), weights)
