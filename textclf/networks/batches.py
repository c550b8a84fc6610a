"""Batches of token ids for Keras's own `fit`, `evaluate` and `predict`."""

from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np

from textclf.text.batching import epoch_batches
from textclf.text.token_store import TokenStore

_LENGTH_POOL = 16
_SHORTEST = 8


class TokenBatches(keras.utils.PyDataset):
    """A batch is the inputs and their rows of `columns`. With a `seed`, rows are shuffled and grouped by length."""

    def __init__(
        self, store: TokenStore, columns: Sequence[np.ndarray], *, batch_size: int, max_length: int, seed: int | None
    ) -> None:
        super().__init__()
        self._store, self._columns, self._batch_size = store, columns, batch_size
        self._max_length, self._seed = max_length, seed
        self._epoch, self._pads_fully = 0, False
        self._plan_epoch()

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> object:
        rows = self._batches[index]
        inputs = replace(self._store, padded_length=self._widths[index]).padded(rows)
        return (inputs, *(column[rows] for column in self._columns)) if self._columns else inputs

    def on_epoch_end(self) -> None:
        self._epoch += 1
        self._plan_epoch()

    def _plan_epoch(self) -> None:
        store, size, rows = self._store, self._batch_size, np.arange(len(self._store))
        if self._seed is None:
            batches = np.split(rows, range(size, len(rows), size))
        else:
            options = {"batch_size": size, "pool": _LENGTH_POOL, "seed": self._seed, "epoch": self._epoch}
            batches = list(epoch_batches(rows, store.lengths, **options))
            narrowest = min(range(len(batches)), key=lambda at: store.lengths(batches[at]).max())
            batches.insert(0, batches.pop(narrowest))
        widths = [self._rounded(store.lengths(batch).max()) for batch in batches]
        # On TensorFlow, Keras requires of all batches whatever length the first two share.
        if len(widths) > 1 and widths[0] == widths[1]:
            widths[1] = self._rounded(widths[1] + 1)
            self._pads_fully |= widths[0] == widths[1]
        self._batches, self._widths = batches, [self._max_length] * len(widths) if self._pads_fully else widths

    def _rounded(self, length: int) -> int:
        """JAX compiles a step for each shape, so there are two lengths for each doubling: 8, 16, 24, 32, 48, 64..."""
        step = max(_SHORTEST, 2 ** (int(length - 1).bit_length() - 2))
        return min(int(np.ceil(length / step) * step), self._max_length)
