"""Turns row numbers into what a training step is given, from memory or from the cache."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from textclf.runtime.tasks import Task
from textclf.streaming.stream import Stream
from textclf.text.token_store import TokenStore
from textclf.training.plan import row_weights


class Batch(NamedTuple):
    inputs: dict[str, np.ndarray]
    # For each sequence, the position of its row.
    owners: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


class BatchSource(Protocol):
    @property
    def store(self) -> TokenStore: ...

    def batch(self, rows: np.ndarray, step: int) -> Batch: ...


@dataclass(frozen=True)
class TrainingData:
    store: TokenStore
    targets: np.ndarray
    weights: np.ndarray

    def batch(self, rows: np.ndarray, step: int) -> Batch:
        return Batch(self.store.padded(rows), self.store.owners(rows), self.targets[rows], self.weights[rows])


class StreamedData:
    def __init__(self, stream: Stream, task: Task) -> None:
        self.store, self._labels = stream.tokens.store(), stream.corpus.labels(task)
        self._stream, self._task = stream, task

    def batch(self, rows: np.ndarray, step: int) -> Batch:
        truth = self._labels.of(rows)
        weights = (row_weights(self._stream.class_weights, truth) / self._stream.mean_weight).astype(np.float32)
        return Batch(self.store.padded(rows), self.store.owners(rows), self._task.targets(truth), weights)
