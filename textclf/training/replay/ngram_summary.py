"""`NgramSummary`: how often each group of rows had each n-gram or token, in no order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix, vstack

from textclf.model.labels.label_map import LabelMap
from textclf.training.replay.groups import LEAST_ROWS, Groups, StandIns, in_fewest_bytes

# Rates and values are stored in a byte, as their roots. No value of a normalized row is as large as this.
_STEPS, _LARGEST_VALUE = 255, 2.0
_BYTES_PER_ENTRY, _BYTES_PER_COLUMN, _BYTES_PER_GROUP, _ENTRIES_PER_GROUP = 3, 6, 20, 100


@dataclass(frozen=True)
class NgramSummary:
    groups: Groups
    # For each group and feature: the share of the rows that had it, and its mean value over all of them.
    rates: csr_matrix
    means: csr_matrix

    @classmethod
    def of(cls, features: csr_matrix, rows: Groups, room: float, earlier: "NgramSummary | None" = None) -> Self:
        """The summary of `rows`, and of those of an `earlier` one, in about `room` bytes."""
        means = features.astype(np.float32)
        rates = csr_matrix((np.ones_like(means.data), means.indices, means.indptr), means.shape)
        if earlier:
            rows = earlier.groups.followed_by(rows)
            rates, means = vstack([earlier.rates, rates], "csr"), vstack([earlier.means, means], "csr")
        groups, averaging = rows.merged(means, room / (_BYTES_PER_ENTRY * _ENTRIES_PER_GROUP))
        rates, means = averaging @ rates, averaging @ means
        # The commonest features are those through which a change would reach the earlier rows.
        support, entries = groups.sizes @ rates, np.bincount(rates.indices, minlength=rates.shape[1])
        order = np.flatnonzero(support > LEAST_ROWS - 0.5)
        order = order[np.argsort(-support[order], kind="stable")]
        costs = np.cumsum((_BYTES_PER_ENTRY + (len(groups.sizes) > 256)) * entries[order] + _BYTES_PER_COLUMN)
        is_kept = np.zeros(rates.shape[1], bool)
        is_kept[order[costs <= room - _BYTES_PER_GROUP * len(groups.sizes)]] = True
        for matrix in (rates, means):
            matrix.data *= is_kept[matrix.indices]
            matrix.eliminate_zeros()
            matrix.sort_indices()
        return cls(groups, rates, means)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], labels: LabelMap, places: np.ndarray, width: int) -> Self:
        """The stored summary, for a later model with `width` features, among which the earlier have these `places`."""
        groups, rates = Groups.from_arrays(arrays, labels), np.square(arrays["rates"] / np.float32(_STEPS))
        values = _LARGEST_VALUE * np.square(arrays["values"] / np.float32(_STEPS))
        cells = arrays["entry_groups"], places[arrays["columns"]].repeat(arrays["column_entries"])
        rates, means = (csr_matrix((data, cells), (len(groups.sizes), width)) for data in (rates, rates * values))
        return cls(groups, rates, means)

    def arrays(self) -> dict[str, np.ndarray]:
        rates, means = csc_matrix(self.rates), csc_matrix(self.means)
        columns = np.flatnonzero(entries := np.diff(rates.indptr))
        return self.groups.arrays() | {
            "columns": columns.astype(np.uint32),
            "column_entries": in_fewest_bytes(entries[columns]),
            "entry_groups": in_fewest_bytes(rates.indices),
            "rates": _in_a_byte(rates.data),
            "values": _in_a_byte(means.data / rates.data / _LARGEST_VALUE),
        }

    def rare_features(self, shares: np.ndarray, weights: np.ndarray, random: np.random.Generator) -> csr_matrix:
        """To add to the stand-ins: the features that were too rare to keep, each in its share of the rows, at random.

        Their values are as large for their `weights` as those of the other features are.
        """
        count, is_rare = self.groups.stand_in_counts().sum(), self.rates.getnnz(axis=0) == 0
        scale = np.median(self.means.data / self.rates.data / weights[self.rates.indices]) if self.rates.nnz else 0
        columns = np.arange(len(shares)).repeat((is_rare * shares * count + random.random(len(shares))).astype(int))
        cells = random.integers(count, size=len(columns)), columns
        return csr_matrix(((scale * weights[columns]).astype(np.float32), cells), (count, len(shares)))

    def stand_ins(self, random: np.random.Generator) -> StandIns:
        """Each feature goes to its share of its group's stand-ins, whichever features they have already."""
        counts, parts = self.groups.stand_in_counts(), []
        for count, start, end in zip(counts.tolist(), self.rates.indptr, self.rates.indptr[1:], strict=False):
            rates, ranks = self.rates.data[start:end], np.tile(np.arange(count, dtype=np.int16), (end - start, 1))
            is_drawn = random.permuted(ranks, axis=1) < np.floor(rates * count + random.random(end - start))[:, None]
            entries, rows = np.nonzero(is_drawn)
            cells = rows, self.rates.indices[start:end][entries]
            parts.append(
                csr_matrix(((self.means.data[start:end] / rates)[entries], cells), (count, self.rates.shape[1]))
            )
        return self.groups.stand_ins(vstack(parts, "csr"), counts)


def _in_a_byte(shares: np.ndarray) -> np.ndarray:
    return np.clip(np.round(_STEPS * np.sqrt(shares)), 1, _STEPS).astype(np.uint8)
