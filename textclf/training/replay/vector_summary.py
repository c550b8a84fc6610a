"""`VectorSummary`: the mean of an encoder's vectors for each group of rows, and how they spread around those."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from textclf.model.labels.label_map import LabelMap
from textclf.training.replay.groups import LEAST_ROWS, Groups, StandIns

_MOST_DIRECTIONS = 192


@dataclass(frozen=True)
class VectorSummary:
    groups: Groups
    means: np.ndarray
    # The covariance within the groups is that of these directions, each with its spread as its length, and this noise.
    directions: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, rows: Groups, earlier: "VectorSummary | None" = None) -> Self:
        """The summary of `rows`, and of those of an `earlier` one."""
        if earlier:
            rows, vectors = earlier.groups.followed_by(rows), np.vstack([earlier.means, vectors])
        groups, averaging = rows.merged(vectors - vectors.mean(axis=0))
        means, shares = averaging @ vectors, rows.weights / rows.weights.sum()
        spread = np.sqrt(shares, dtype=np.float32)[:, None] * (vectors - means[averaging.tocsc().indices])
        variances = np.square(spread).sum(axis=0)
        if earlier:
            share = np.float32(shares[: len(earlier.means)].sum())
            spread = np.vstack([np.sqrt(share) * earlier.directions, spread])
            variances += share * (np.square(earlier.directions).sum(axis=0) + np.square(earlier.noise))
        # With a direction for each row, the rows could be worked out.
        count = min(_MOST_DIRECTIONS, int(rows.sizes.sum() / 2), *spread.shape)
        _, lengths, units = randomized_svd(spread, max(1, count), n_iter=2, random_state=0)
        directions = lengths[:, None] * units
        if rows.sizes.sum() < LEAST_ROWS:
            means, directions = 0 * means, 0 * directions
        return cls(groups, means, directions, np.sqrt(np.maximum(variances - np.square(directions).sum(axis=0), 0)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], labels: LabelMap) -> Self:
        means, directions, noise = (arrays[name].astype(np.float32) for name in ("means", "directions", "noise"))
        return cls(Groups.from_arrays(arrays, labels), means, directions, noise)

    def arrays(self) -> dict[str, np.ndarray]:
        own = {"means": self.means, "directions": self.directions, "noise": self.noise}
        return self.groups.arrays() | {name: np.ascontiguousarray(array, np.float16) for name, array in own.items()}

    def stand_ins(self, random: np.random.Generator) -> StandIns:
        """Normal draws in opposite pairs, so that each group's have exactly its mean."""
        counts = self.groups.stand_in_counts()
        along, across = (
            random.standard_normal((counts.sum() // 2, len(x)), np.float32) for x in (self.directions, self.noise)
        )
        offsets = along @ self.directions + across * self.noise
        pairs = np.stack([offsets, -offsets], axis=1).reshape(-1, len(self.noise))
        return self.groups.stand_ins(self.means.repeat(counts, axis=0) + pairs, counts)
