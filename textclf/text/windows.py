"""`WindowPooling`: how the logits of a long text's windows become the text's."""

from typing import NamedTuple, Self

import numpy as np

from textclf.settings import Architecture


class WindowPooling(NamedTuple):
    """`log(Σ share × exp(sharpness × logit)) / sharpness`, for each label. A text of one window keeps its logits.

    At a sharpness of 0 that is the weighted mean. At a high one, a single sure window outweighs all the others.
    """

    sharpness: float = 1.0
    # The logs of how much more the first and the last window count than one between them.
    first: float = 0.0
    last: float = 0.0

    @classmethod
    def of(cls, architecture: Architecture) -> Self:
        return cls(**architecture.get("window_pooling", {}))

    def shares(self, counts: np.ndarray) -> np.ndarray:
        """For the windows of texts that have so many each."""
        ends, weights = np.cumsum(counts), np.ones(counts.sum())
        weights[ends - counts] *= np.exp(self.first)
        weights[ends - 1] *= np.exp(self.last)
        return (weights / np.add.reduceat(weights, ends - counts).repeat(counts)).astype(np.float32)

    def pooled(self, logits: np.ndarray, counts: np.ndarray) -> np.ndarray:
        shares, starts = self.shares(counts)[:, None], np.cumsum(counts) - counts
        if not self.sharpness:
            return np.add.reduceat(shares * logits, starts)
        return np.logaddexp.reduceat(self.sharpness * logits + np.log(shares), starts) / self.sharpness


MEAN, LOG_MEAN_EXP = WindowPooling(sharpness=0.0), WindowPooling()
