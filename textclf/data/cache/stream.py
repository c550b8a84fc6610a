"""What the training loop needs of a cached corpus."""

import math
from dataclasses import dataclass

import numpy as np

from textclf.data.cache.corpus import CachedCorpus
from textclf.data.cache.split import Split
from textclf.data.cache.tokens import CachedTokens

# A model remembers this many texts, to warn when it is evaluated on them.
_KEYS_KEPT = 2**21


@dataclass(frozen=True)
class Stream:
    corpus: CachedCorpus
    tokens: CachedTokens
    split: Split
    # Each class's weight, if they differ, and the mean of the rows' weights that follow from them.
    class_weights: np.ndarray | None = None
    mean_weight: float = 1.0

    def rows(self, refit: bool) -> np.ndarray:
        return (Split.of(self.corpus, np.zeros(0, np.int64)) if refit else self.split).rows()

    def training_keys(self, refit: bool) -> np.ndarray:
        rows = self.rows(refit)
        keys = self.corpus.entry["keys"][rows[:: math.ceil(len(rows) / _KEYS_KEPT)]]
        keys.sort()
        return keys[np.append(True, keys[1:] != keys[:-1])]
