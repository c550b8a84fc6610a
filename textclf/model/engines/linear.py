"""The linear model over TF-IDF weighted n-grams."""

from itertools import pairwise

import numpy as np

from textclf.errors import ModelFolderError
from textclf.model.member import arrays_by_target
from textclf.text.ngrams import KIND_SHIFT, NgramStore

# Few enough n-grams that their arrays stay in a core's cache.
_BLOCK_CELLS = 2**18
# With more labels than this, a matrix product for each text is quicker than a sum for each label.
_MOST_LABELS_TO_SUM = 4
_SLOTS_PER_KEY_BITS, _MOST_SLOT_BITS = 2, 22
# In place of `kernel`: the three arrays of a compressed sparse row matrix.
SPARSE_KERNEL = ("kernel_values", "kernel_labels", "kernel_starts")


class KeyIndex:
    """Finds keys in a sorted array. They are hashes, so their top bits nearly give their place."""

    def __init__(self, keys: np.ndarray) -> None:
        bits = min(len(keys).bit_length() + _SLOTS_PER_KEY_BITS, _MOST_SLOT_BITS)
        self._shift, self._keys = 32 - bits, np.append(keys, np.uint32(2**32 - 1))
        counts = np.bincount(keys >> self._shift, minlength=2**bits)
        self._starts = (np.cumsum(counts) - counts).astype(np.int32)

    def columns(self, wanted: np.ndarray) -> np.ndarray:
        """The place of each, or the number of keys for one that is not among them."""
        places = self._starts.take(wanted >> self._shift).astype(np.intp)
        found = self._keys.take(places)
        later = np.flatnonzero(found < wanted)
        while len(later):
            places[later] += 1
            found[later] = next_keys = self._keys.take(places[later])
            later = later[next_keys < wanted[later]]
        np.putmask(places, found != wanted, len(self._keys) - 1)
        return places


def weigh(store: NgramStore, index: KeyIndex, idf: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values, columns and row offsets of a sparse matrix with one column for each key of `index`."""
    values, columns = _weighted(store, index, idf)
    known = columns < len(idf) - 1
    return values[known], columns[known].astype(np.int32), np.append(0, np.cumsum(known))[store.offsets]


def _weighted(store: NgramStore, index: KeyIndex, idf: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and the column of each n-gram.

    Unknown n-grams get the column after the last, and count in the norm with the last value of `idf`. So the less of
    a text is known, the nearer its scores are to those of an empty one.
    """
    columns = index.columns(store.keys)
    values = (1 + np.log(store.counts, dtype=np.float32)) * idf.take(columns)
    kinds = store.keys >> KIND_SHIFT
    is_bound = np.ones(len(kinds) + 1, bool)
    is_bound[1:-1] = kinds[1:] != kinds[:-1]
    is_bound[store.offsets] = True
    bounds = np.flatnonzero(is_bound)
    norms = np.sqrt(np.add.reduceat(values * values, bounds[:-1], dtype=np.float64)).astype(np.float32)
    values /= norms.repeat(bounds[1:] - bounds[:-1])
    return values, columns


class LinearEngine:
    """The texts are hashed once, and each target has a table of its own."""

    def __init__(self, weights: dict[str, np.ndarray], label_count: int) -> None:
        tables = arrays_by_target(weights)
        if (found := sum(len(table.get("bias", ())) for table in tables)) != label_count:
            raise ModelFolderError(
                f"The stored weights are for {found} labels, not {label_count}. Restore the folder or train again."
            )
        self._tables = list(map(_Table, tables))

    def logits(self, store: NgramStore, rows: np.ndarray) -> np.ndarray:
        logits = [table.logits(store, rows) for table in self._tables]
        return logits[0] if len(logits) == 1 else np.hstack(logits)


class _Table:
    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        features, label_count = len(weights.get("keys", ())), len(weights["bias"])
        shapes: dict[str, tuple[int, ...]] = {"keys": (features,), "idf": (features + 1,), "bias": (label_count,)}
        if "kernel_values" in weights:
            entries = weights["kernel_values"].shape
            shapes |= dict(zip(SPARSE_KERNEL, (entries, entries, (features + 1,)), strict=True))
        else:
            shapes |= {"kernel": (features, label_count)}
        if not features or {name: array.shape for name, array in weights.items()} != shapes:
            raise ModelFolderError(
                f"The stored weights do not have shapes {shapes}. Restore the folder or train again."
            )
        self._index, self._idf, self._bias = KeyIndex(weights["keys"]), weights["idf"], weights["bias"]
        self._kernel = weights.get("kernel")
        if self._kernel is None:
            values, self._labels, starts = (weights[name] for name in SPARSE_KERNEL)
            self._values, self._starts = values.astype(np.float32), starts.astype(np.intp)

    def logits(self, store: NgramStore, rows: np.ndarray) -> np.ndarray:
        logits, known_count = np.tile(self._bias, (len(rows), 1)), len(self._idf) - 1
        for place, some in store.blocks(rows, _BLOCK_CELLS):
            values, columns = _weighted(some, self._index, self._idf)
            values *= columns < known_count
            # An unknown n-gram now has the value 0, so any row of the kernel will do for it.
            np.minimum(columns, known_count - 1, out=columns)
            if self._kernel is not None and len(self._bias) <= _MOST_LABELS_TO_SUM:
                filled = np.flatnonzero(np.diff(some.offsets))
                for label, own in enumerate(self._kernel.take(columns, axis=0).T):
                    logits[place.start + filled, label] += np.add.reduceat(values * own, some.offsets[filled])
                continue
            for row, (start, end) in enumerate(pairwise(some.offsets.tolist()), place.start):
                logits[row] += self._product(values[start:end], columns[start:end])
        return logits

    def _product(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """One text's features times the kernel."""
        if self._kernel is not None:
            return values @ self._kernel.take(columns, axis=0)
        starts = self._starts.take(columns)
        counts = self._starts.take(columns + 1) - starts
        entries = (starts - counts.cumsum() + counts).repeat(counts) + np.arange(counts.sum())
        terms = self._values.take(entries) * values.repeat(counts)
        return np.bincount(self._labels.take(entries), terms, len(self._bias))
