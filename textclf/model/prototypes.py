"""Measures how far a text lies from the training texts, among an encoder's vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Prototypes:
    """The centres of clusters of training texts. Each is the mean of several, so none gives a text away."""

    # The mean of the texts' vectors. The centres are directions from it.
    origin: np.ndarray
    centres: np.ndarray
    # One number: nearly all held-out texts have a higher cosine than this with their nearest centre.
    least_similarity: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        return {"origin": self.origin, "centres": self.centres, "least_similarity": self.least_similarity}

    def similarity(self, vectors: np.ndarray) -> np.ndarray:
        """Columns beyond the sentence vector are ignored."""
        return (unit_rows(vectors[:, : len(self.origin)] - self.origin) @ self._directions).max(axis=1)

    def remoteness(self, vectors: np.ndarray) -> np.ndarray:
        """Below 0 for a text like the training texts, 0 at the least similarity, and 1 at three quarters of that."""
        return 4 * (1 - self.similarity(vectors) / self.least_similarity)

    @cached_property
    def _directions(self) -> np.ndarray:
        return unit_rows(self.centres.astype(np.float32)).T


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=1, keepdims=True)), 1e-12)
