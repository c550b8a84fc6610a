"""Chooses which rows share a batch, so that little of it is padding."""

from collections.abc import Iterator

import numpy as np


def training_batches(lengths: np.ndarray, batch_size: int, pool: int, seed: int, epoch: int) -> list[np.ndarray]:
    """One epoch's batches, each row once: a pure function of the arguments.

    Rows are shuffled, then sorted by length within pools of `pool` batches. A larger pool means less padding;
    a smaller one keeps batches more alike, which matters where length goes with the label.
    """
    random = np.random.default_rng([seed, epoch])
    order = random.permutation(len(lengths))
    # Sizes differ by at most one: a last batch of a row or two would make a noisy step and useless statistics.
    bounds = np.linspace(0, len(order), batch_count(len(order), batch_size) + 1).astype(np.int64)
    for start, stop in zip(bounds[:-1:pool], [*bounds[pool:-1:pool], len(order)], strict=True):
        rows = order[start:stop]
        order[start:stop] = rows[np.argsort(lengths[rows], kind="stable")]
    return [order[bounds[index] : bounds[index + 1]] for index in random.permutation(len(bounds) - 1)]


def batch_count(rows: int, batch_size: int) -> int:
    return -(-rows // batch_size)


def prediction_batches(lengths: np.ndarray, max_rows: int = 256, max_tokens: int = 8192) -> Iterator[np.ndarray]:
    """Every row once, longest first, in batches bounded in rows and in padded tokens."""
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        size = max(1, min(max_rows, max_tokens // int(lengths[order[start]])))
        yield order[start : start + size]
        start += size
