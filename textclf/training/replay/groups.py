"""`Groups` of similar rows with the same label, whose averages are all that a model keeps of its rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.sparse import csr_matrix, vstack
from sklearn.preprocessing import normalize

from textclf.data.label_matrix import LabelMatrix
from textclf.model.labels.label_map import LabelMap
from textclf.model.prototypes import unit_rows
from textclf.training.planning.plan import Plan

Features: TypeAlias = np.ndarray | csr_matrix

# An average of fewer rows would come close to giving one away.
LEAST_ROWS = 3
_USUAL_ROWS, _GROUPS_PER_LABEL, _MOST_GROUPS = 8, 12, (64, 2048)
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_LABEL, _FEATURES_TO_COMPARE = 2400, 60, 6000
_STAND_INS_PER_ROW, _MOST_STAND_INS, _MOST_SCORES = 2, 5000, 2**23


class StandIns(NamedTuple):
    """Rows that were drawn from a summary, in place of the real ones."""

    features: Features
    # For each, the share of its group's rows that had each label.
    labels: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Groups:
    # For each: the rows that were averaged, the weight of all that they stand for, and its share of each label.
    sizes: np.ndarray
    weights: np.ndarray
    shares: csr_matrix

    @classmethod
    def of_single_rows(cls, truth: LabelMatrix, weights: np.ndarray, label_count: int) -> Self:
        shares = csr_matrix((np.ones(len(truth.rows)), (truth.rows, truth.labels)), (truth.row_count, label_count))
        return cls(np.ones(truth.row_count), weights.astype(float), shares)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], labels: LabelMap) -> Self:
        """The stored groups, among the labels of a later model."""
        cells = arrays["share_groups"], labels.columns[arrays["share_labels"]]
        shares = csr_matrix((arrays["shares"].astype(float), cells), (len(arrays["sizes"]), labels.count))
        return cls(arrays["sizes"].astype(float), arrays["weights"].astype(float), shares)

    def arrays(self) -> dict[str, np.ndarray]:
        shares = self.shares.tocoo()
        return {
            "sizes": self.sizes.astype(np.float32),
            "weights": self.weights.astype(np.float32),
            "shares": shares.data.astype(np.float16),
            "share_groups": in_fewest_bytes(shares.row),
            "share_labels": in_fewest_bytes(shares.col),
        }

    def for_labels(self, span: slice) -> Self:
        """With only one target's labels."""
        return type(self)(self.sizes, self.weights, self.shares[:, span])

    def followed_by(self, later: "Groups") -> Self:
        sizes, weights = np.append(self.sizes, later.sizes), np.append(self.weights, later.weights)
        return type(self)(sizes, weights, vstack([self.shares, later.shares], "csr"))

    def merged(self, vectors: Features, most: float = np.inf) -> tuple[Self, csr_matrix]:
        """Fewer groups, of those whose `vectors` are alike; and the matrix that averages values for them."""
        vectors, labels = _comparable(vectors), _main_labels(self.shares, self.weights)
        most = min(most, np.clip(_GROUPS_PER_LABEL * self.shares.shape[1], *_MOST_GROUPS))
        rows_per_group, numbers = max(_USUAL_ROWS, self.sizes.sum() / most), np.zeros(len(labels), np.int64)
        for label in np.unique(labels):
            own = np.flatnonzero(labels == label)
            count = int(np.clip(self.sizes[own].sum() // rows_per_group, 1, len(own)))
            numbers[own] = own[_clusters(vectors[own], self.sizes[own], count)]
        numbers = np.unique(_without_small(numbers, vectors, self.sizes), return_inverse=True)[1]
        weights = np.bincount(numbers, self.weights)
        averaging = csr_matrix(
            ((self.weights / weights[numbers]).astype(np.float32), (numbers, np.arange(len(numbers))))
        )
        return type(self)(np.bincount(numbers, self.sizes), weights, averaging @ self.shares), averaging

    def stand_in_counts(self) -> np.ndarray:
        """How many rows to draw for each group. It is even, so that they can be drawn in opposite pairs."""
        most = min(_MOST_STAND_INS, _MOST_SCORES / self.shares.shape[1])
        return 2 * np.ceil(self.sizes * min(_STAND_INS_PER_ROW, most / self.sizes.sum()) / 2).astype(np.int64)

    def stand_ins(self, features: Features, counts: np.ndarray) -> StandIns:
        labels, weights = self.shares.astype(np.float32).toarray(), (self.weights / counts).astype(np.float32)
        return StandIns(features, labels.repeat(counts, axis=0), weights.repeat(counts))


def rows_to_summarize(plan: Plan, trained: np.ndarray, most: int = _SAMPLE_ROWS) -> tuple[np.ndarray, Groups]:
    """A sample of the `trained` rows, in which no label is crowded out; and each as a group of its own.

    Texts that a teacher labelled are left out.
    """
    rows = trained[
        (plan.weights[trained] > 0) & ((trained < plan.own_row_count) | np.isin(trained, plan.described_rows))
    ]
    weights = plan.weights[rows] * (len(plan.stream.corpus) / len(rows) if plan.stream else 1)
    single = Groups.of_single_rows(plan.truth.subset(rows), weights, len(plan.space.classes))
    labels = _main_labels(single.shares, weights)
    # Copies of a text would pass for several rows, so one has the weight of all.
    _, distinct, copies = np.unique(plan.keys[rows] + labels.astype(np.uint64), return_index=True, return_inverse=True)
    weights = np.bincount(distinct[copies], weights, len(rows))
    # Within a label, a heavier row is likelier to come early.
    waits = np.random.default_rng(plan.settings.seed).exponential(1 / weights[distinct])
    order = distinct[np.lexsort([waits, labels[distinct]])]
    # Labels take turns, so that a rare one has all its rows there.
    turns = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    count = most * max(1, len(np.unique(labels)) * _SAMPLE_ROWS_PER_LABEL / _SAMPLE_ROWS)
    kept = np.sort(order[np.argsort(turns, kind="stable")[: max(int(count), np.count_nonzero(turns == 0))]])
    # The weight of a label's other rows is shared evenly among those that are kept.
    whole, sampled = (np.bincount(labels[some], weights[some], labels.max() + 1) for some in (distinct, kept))
    weights = weights[kept] + (whole - sampled)[labels[kept]] / np.bincount(labels[kept])[labels[kept]]
    return rows[kept], Groups(single.sizes[kept], weights, single.shares[kept])


def in_fewest_bytes(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _main_labels(shares: csr_matrix, weights: np.ndarray) -> np.ndarray:
    """Each one's rarest label, counted from 1, or 0 if it has none."""
    cells, labels = shares.tocoo(), np.zeros(shares.shape[0], np.int64)
    order = np.argsort(-(weights @ shares)[cells.col], kind="stable")
    # The rarest is assigned last.
    order = order[cells.data[order] >= 0.5]
    labels[cells.row[order]] = cells.col[order] + 1
    return labels


def _clusters(vectors: Features, sizes: np.ndarray, count: int) -> np.ndarray:
    """A few rounds of k-means by cosine, from the largest. Each cluster is named by the position of its first seed."""
    seeds = np.lexsort([np.random.default_rng(0).random(len(sizes)), -sizes])[:count]
    if count == 1:
        return seeds.repeat(len(sizes))
    numbers = _nearest(vectors, vectors[seeds])
    for least in (1, LEAST_ROWS + 1):
        totals = np.bincount(numbers, sizes, count)
        kept = np.flatnonzero(totals >= min(least, totals.max()))
        centres = (vectors.T @ ((numbers[:, None] == kept) * sizes[:, None]).astype(np.float32)).T
        numbers = kept[_nearest(vectors, unit_rows(centres))]
    return seeds[numbers]


def _without_small(numbers: np.ndarray, vectors: Features, sizes: np.ndarray) -> np.ndarray:
    """The members of a cluster with too few rows go to the nearest member of another, whatever its label."""
    is_small = np.bincount(numbers, sizes)[numbers] < LEAST_ROWS
    if is_small.all():
        return np.zeros_like(numbers)
    others, numbers = np.flatnonzero(~is_small), numbers.copy()
    if is_small.any():
        numbers[is_small] = numbers[others[(vectors[others] @ _dense(vectors[is_small]).T).argmax(axis=0)]]
    return numbers


def _nearest(vectors: Features, others: Features) -> np.ndarray:
    return (vectors @ _dense(others).T).argmax(axis=1)


def _dense(vectors: Features) -> np.ndarray:
    return vectors if isinstance(vectors, np.ndarray) else vectors.toarray()


def _comparable(vectors: Features) -> Features:
    """At length 1. Sparse ones keep only some of the features that several have, which is enough to compare them."""
    if not isinstance(vectors, np.ndarray):
        shared = np.flatnonzero(vectors.getnnz(axis=0) > 1)
        vectors = vectors[:, shared[:: 1 + len(shared) // _FEATURES_TO_COMPARE]] if len(shared) else vectors[:, :1]
    return normalize(vectors)
