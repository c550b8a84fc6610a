"""Groups texts by who their neighbours are, in meaning and in wording, and chooses the number of groups."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_matrix, diags
from scipy.sparse.linalg import aslinearoperator, eigsh
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.preprocessing import normalize

from textclf.devices.threads import one_thread_if_small
from textclf.text.ngrams import NgramHasher
from textclf.text.truncation import Truncation

MOST_CHOSEN, _FEWEST_TEXTS_IN_THE_MEAN = 300, 6
_ROWS_AT_A_TIME, _ROWS_TO_MERGE = 500, 5000
# How much shared wording counts beside like meaning, once the two are on one scale.
_WORDING_WEIGHT = 0.3
_WORDS_READ, _CHARACTER_LENGTHS = 60, (4,)
_SMOOTHED_DIMENSIONS, _SMOOTHING_ROUNDS, _SMOOTHED_WEIGHT = 100, 3, 0.5
_SILHOUETTE_TOLERANCE = 0.025
_WALK_STEPS, _JUMP_WEIGHT, _MOST_EIGENVECTORS = 4, 0.15, 300


class NeighbourGraph:
    """`vectors` are centred and of length 1. With a `count` of groups, no text has more neighbours than suits that."""

    def __init__(self, texts: Sequence[str], vectors: np.ndarray, seed: int, count: int | None = None) -> None:
        self.vectors, self._seed, size = vectors, seed, len(texts)
        neighbour_count = int(np.clip(min(1.25 * size ** (1 / 3), 0.6 * size / (count or 1)), 1, size - 1))
        neighbours = _neighbours(vectors, _wording(texts), neighbour_count)
        weights, starts = np.tile(1 / np.sqrt(1 + np.arange(neighbour_count)), size), np.arange(size + 1)
        links = csr_matrix((weights, neighbours.ravel(), neighbour_count * starts), (size, size), np.float32)
        self.links: csr_matrix = links + links.T
        self._sample = np.random.default_rng(seed).permutation(size)[:_ROWS_TO_MERGE]

    def natural_count(self) -> int:
        """The fewest groups with nearly the highest silhouette. One tree of merges gives those of every number."""
        rows = self._sample
        most = int(np.clip(len(rows) // _FEWEST_TEXTS_IN_THE_MEAN, 2, MOST_CHOSEN))
        tree = _merges(distances := pairwise_distances(self._smoothed[rows]))
        counts = np.unique(np.geomspace(2, most, 30).round().astype(int))

        def silhouette(count: int) -> float:
            groups = fcluster(tree, count, "maxclust")
            return silhouette_score(distances, groups, metric="precomputed") if 1 < groups.max() < len(rows) else -1

        scores = np.array(list(map(silhouette, counts.tolist())))
        return int(counts[np.argmax(scores >= scores.max() - _SILHOUETTE_TOLERANCE * abs(scores.max()))])

    def groups(self, count: int) -> np.ndarray:
        """Each text's group, by k-means on where a short walk from it leads and on its neighbours' mean vector."""
        scale = diags(1 / np.sqrt(np.asarray(self.links.sum(axis=1)).ravel()))
        dimensions = min(round(1.3 * count) + 2, _MOST_EIGENVECTORS, len(self.vectors) - 1)
        start = np.random.default_rng(self._seed).uniform(-1, 1, len(self.vectors))
        # A step may also jump to any like text. Otherwise islands of the graph would be joined at random.
        strongest = np.linalg.eigvalsh(self.vectors.T @ self.vectors)[-1]
        by_meaning = aslinearoperator(self.vectors * np.float32(_JUMP_WEIGHT / strongest) ** 0.5)
        step = aslinearoperator(scale @ self.links @ scale) + by_meaning @ by_meaning.T
        with one_thread_if_small(self.vectors.size):
            values, directions = eigsh(step, dimensions, which="LA", tol=1e-3, v0=start)
        walked = normalize(directions * np.maximum(values, 0) ** _WALK_STEPS)
        places = np.hstack([walked, _SMOOTHED_WEIGHT * self._smoothed], dtype=np.float32)
        # Started from Ward's merges, it keeps small groups that random starts join, and splits fewer large ones.
        sample = places[self._sample]
        merged = fcluster(_merges(pairwise_distances(sample)), count, "maxclust")
        starts = np.array([sample[merged == group].mean(axis=0) for group in np.unique(merged)])
        found = KMeans(len(starts), init=starts, n_init=1).fit_predict(places)
        return np.unique(found, return_inverse=True)[1]

    def overlaps(self, groups: np.ndarray, count: int) -> np.ndarray:
        """For each two groups, the share of the first one's links that lead into the second."""
        members = csr_matrix((np.ones(len(groups)), (np.arange(len(groups)), groups)), (len(groups), count))
        return normalize((members.T @ self.links @ members).toarray(), "l1")

    @cached_property
    def _smoothed(self) -> np.ndarray:
        """Each text's vector in the main directions, moved towards its neighbours'."""
        directions = np.linalg.eigh(self.vectors.T @ self.vectors)[1][:, -_SMOOTHED_DIMENSIONS:]
        smoothed, step = self.vectors @ directions, normalize(self.links, "l1")
        for _ in range(_SMOOTHING_ROUNDS):
            smoothed = normalize(step @ smoothed)
        return smoothed


def _merges(distances: np.ndarray) -> np.ndarray:
    return linkage(squareform(distances, checks=False), "ward")


def _wording(texts: Sequence[str]) -> csr_matrix:
    """The TF-IDF of each text's n-grams, for those that several texts have."""
    store = NgramHasher(2, _CHARACTER_LENGTHS, Truncation(_WORDS_READ)).encode(list(texts))
    keys, columns = np.unique(store.keys, return_inverse=True)
    counts = csr_matrix((store.counts.astype(np.float32), columns, store.offsets), (len(texts), len(keys) + 1))
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts)[:, counts.getnnz(axis=0) > 1]


def _neighbours(vectors: np.ndarray, wording: csr_matrix, count: int) -> np.ndarray:
    """For each text the nearest others, nearest first."""
    by_ngram, found = wording.T.tocsr(), []

    def similarities(rows: np.ndarray) -> list[np.ndarray]:
        both = [vectors[rows] @ vectors.T, (wording[rows] @ by_ngram).toarray()]
        for own in both:
            own[np.arange(len(rows)), rows] = -1
        return both

    # Scripts and encoders differ in how alike near texts are.
    sample = np.arange(0, len(vectors), 1 + len(vectors) // _ROWS_AT_A_TIME)
    in_meaning, in_wording = (np.partition(own, -count)[:, -count:].mean() for own in similarities(sample))
    weight = _WORDING_WEIGHT * max(in_meaning, 0) / max(in_wording, 0.02)
    for rows in np.array_split(np.arange(len(vectors)), 1 + len(vectors) // _ROWS_AT_A_TIME):
        by_meaning, by_wording = similarities(rows)
        distances = -(by_meaning + weight * by_wording)
        nearest = np.argpartition(distances, count - 1)[:, :count]
        found.append(np.take_along_axis(nearest, np.argsort(np.take_along_axis(distances, nearest, 1)), 1))
    return np.concatenate(found)
