"""Groups texts by who their neighbours are, in meaning and in wording, and chooses the number of groups."""

import warnings
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_matrix, diags
from scipy.sparse.linalg import eigsh
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.preprocessing import normalize

from textclf.text.ngrams import NgramHasher
from textclf.text.truncation import Truncation

MOST_CHOSEN, _FEWEST_TEXTS_IN_THE_MEAN = 300, 6
_ROWS_AT_A_TIME, _ROWS_TO_CHOOSE_BY = 500, 4000
# How much shared wording counts beside like meaning, once the two are on one scale.
_WORDING_WEIGHT = 0.3
_WORDS_READ, _CHARACTER_LENGTHS = 60, (4,)
_SMOOTHED_DIMENSIONS, _SMOOTHING_ROUNDS, _SMOOTHED_WEIGHT = 100, 3, 0.5
_SILHOUETTE_TOLERANCE = 0.025
_WALK_STEPS, _MOST_EIGENVECTORS = 4, 300


class NeighbourGraph:
    """`vectors` are centred and of length 1. With a `count` of groups, no text has more neighbours than suits that."""

    def __init__(self, texts: Sequence[str], vectors: np.ndarray, seed: int, count: int | None = None) -> None:
        self.vectors, self._seed, size = vectors, seed, len(texts)
        neighbour_count = int(np.clip(min(1.25 * size ** (1 / 3), 0.6 * size / (count or 1)), 1, size - 1))
        neighbours = _neighbours(vectors, _wording(texts), neighbour_count)
        weights, starts = np.tile(1 / np.sqrt(1 + np.arange(neighbour_count)), size), np.arange(size + 1)
        links = csr_matrix((weights, neighbours.ravel(), neighbour_count * starts), (size, size), np.float32)
        self.links: csr_matrix = links + links.T

    def natural_count(self) -> int:
        """The fewest groups with nearly the highest silhouette. One tree of merges gives those of every number."""
        rows = np.random.default_rng(self._seed).permutation(len(self.vectors))[:_ROWS_TO_CHOOSE_BY]
        most = int(np.clip(len(rows) // _FEWEST_TEXTS_IN_THE_MEAN, 2, MOST_CHOSEN))
        tree, distances = linkage(self._smoothed[rows], "ward"), pairwise_distances(self._smoothed[rows])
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
        values, directions = eigsh(scale @ self.links @ scale, dimensions, which="LA", tol=1e-3, v0=start)
        walked = normalize(directions * np.maximum(values, 0) ** _WALK_STEPS)
        places = np.hstack([walked, _SMOOTHED_WEIGHT * self._smoothed], dtype=np.float32)
        # It warns if fewer texts differ than there are groups.
        with warnings.catch_warnings(action="ignore"):
            found = KMeans(count, n_init=4, random_state=self._seed).fit_predict(places)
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
