"""The linear model over TF-IDF weighted n-grams."""

from itertools import pairwise

import numpy as np

from textclf.errors import ModelFolderError
from textclf.text.ngrams import KIND_SHIFT, NgramStore

_KINDS = 1 << (32 - KIND_SHIFT)


def weigh(store: NgramStore, keys: np.ndarray, idf: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values, columns and row offsets of a sparse matrix with one column for each of `keys`.

    Unknown n-grams have no column, but count in the norm with the last value of `idf`. So the less of a text is
    known, the nearer its scores are to those of an empty one.
    """
    columns = np.minimum(np.searchsorted(keys, store.keys), len(keys) - 1)
    known = keys[columns] == store.keys
    values = (1 + np.log(store.counts, dtype=np.float32)) * np.where(known, idf[columns], idf[-1])
    groups = np.repeat(np.arange(len(store)) * _KINDS, np.diff(store.offsets)) + (store.keys >> KIND_SHIFT)
    values /= np.sqrt(np.bincount(groups, values * values)).astype(np.float32)[groups]
    return values[known], columns[known].astype(np.int32), np.append(0, np.cumsum(known))[store.offsets]


class LinearEngine:
    def __init__(self, weights: dict[str, np.ndarray], label_count: int) -> None:
        features = len(weights.get("keys", ()))
        shapes = {
            "keys": (features,),
            "idf": (features + 1,),
            "kernel": (features, label_count),
            "bias": (label_count,),
        }
        if not features or {name: array.shape for name, array in weights.items()} != shapes:
            raise ModelFolderError(
                f"The stored weights do not have shapes {shapes}. Restore the folder or train again."
            )
        self._weights = weights

    def logits(self, store: NgramStore, rows: np.ndarray) -> np.ndarray:
        weights, kernel = self._weights, self._weights["kernel"]
        logits = np.tile(weights["bias"], (len(rows), 1))
        for place, some in store.blocks(rows):
            values, columns, offsets = weigh(some, weights["keys"], weights["idf"])
            for row, (start, end) in enumerate(pairwise(offsets.tolist()), place.start):
                logits[row] += values[start:end] @ kernel.take(columns[start:end], axis=0)
        return logits
