"""An encoder's features of a pool of unlabelled texts, kept in the cache from one round of labelling to the next."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from textclf.checkpoints.checkpoint import Pretrained
from textclf.data.cache.entries import Columns, cached
from textclf.data.row_facts import text_keys
from textclf.encoders.encoder import Encoder
from textclf.readers import Text
from textclf.settings import Architecture, Settings
from textclf.text.windows import MEAN

logger = logging.getLogger("textclf")

MOST_TEXTS, _MOST_TOKENS = 20_000, 600_000


class Pool(NamedTuple):
    # Positions among the texts that were given.
    rows: np.ndarray
    # The features of each of their windows, and how many windows each has.
    windows: np.ndarray
    counts: np.ndarray

    @property
    def features(self) -> np.ndarray:
        return self.windows if len(self.windows) == len(self.rows) else MEAN.pooled(self.windows, self.counts)


def distinct_sample(texts: Sequence[Text]) -> np.ndarray:
    """The positions of up to `MOST_TEXTS` different texts, in the order of their hashes, which is as good as random."""
    return np.unique(text_keys(texts), return_index=True)[1][:MOST_TEXTS]


def pool_features(
    checkpoint: Pretrained,
    architecture: Architecture,
    settings: Settings,
    texts: Sequence[Text],
    check_in: Callable[[], None] = lambda: None,
) -> Pool:
    """The features that the head of a network with this architecture reads, for a sample of bounded size."""
    rows = distinct_sample(texts)
    encoder = Encoder(checkpoint, settings, [texts[row] for row in rows], architecture.get("inner_layers", ()))
    encoder.check_in = check_in
    count = max(1, int(np.searchsorted(np.cumsum(encoder.store.lengths(np.arange(len(rows)))), _MOST_TOKENS, "right")))

    def make(columns: Columns) -> dict[str, object]:
        logger.info("Encoding %s unlabelled texts. Later runs find them in the cache.", f"{count:,}")
        columns.add("features", encoder.embed_windows(np.arange(count)).ravel(), np.float32)
        return {}

    # The token ids stand for the texts, the tokenizer, the prompt and the truncation.
    digest = hashlib.sha256(json.dumps([architecture, asdict(encoder.tokenizer.truncation)], sort_keys=True).encode())
    weights = [encoder.weights[path] for path in sorted(encoder.weights)]
    for array in (encoder.store.ids, encoder.store.offsets, *weights):
        digest.update(np.ascontiguousarray(array).data)
    counts = np.bincount(encoder.store.owners(np.arange(count)))
    digest.update(counts.data)
    return Pool(
        rows[:count], cached("features", digest.hexdigest(), make)["features"].reshape(counts.sum(), -1), counts
    )
