"""Chooses which rows share a batch, so that little of it is padding."""

import math
from collections.abc import Callable, Iterator

import numpy as np

# No more rows than about this many are shuffled and sorted at once.
_BLOCK_ROWS = 2**17


def epoch_batches(
    rows: np.ndarray,
    lengths: Callable[[np.ndarray], np.ndarray],
    *,
    batch_size: int,
    pool: int,
    seed: int,
    epoch: int,
    start: int = 0,
) -> Iterator[np.ndarray]:
    """One epoch's batches from number `start` on: a pure function of the arguments, in bounded memory.

    Many rows are taken a block at a time. Each block is spread evenly over all of them, by a stride that changes
    with the epoch, so the order of a file does not matter.
    """
    total, count = len(rows), batch_count(len(rows), batch_size)
    per_block, stride, shift = max(1, _BLOCK_ROWS // batch_size), 1, 0
    if count > per_block:
        random = np.random.default_rng([seed, epoch, total])
        stride, shift = int(total * random.uniform(0.2, 0.8)), int(random.integers(total))
        while math.gcd(stride, total) != 1:
            stride += 1
    for block in range(start // per_block, math.ceil(count / per_block)):
        first, last = block * per_block, min(count, (block + 1) * per_block)
        some = rows[np.sort((np.arange(first * total // count, last * total // count) * stride + shift) % total)]
        batches = _batches(lengths(some), last - first, pool, np.random.default_rng([seed, epoch, block]))
        yield from (some[batch] for batch in batches[max(0, start - first) :])


def _batches(lengths: np.ndarray, count: int, pool: int, random: np.random.Generator) -> list[np.ndarray]:
    """Each position once.

    Rows are shuffled, then sorted by length within pools of `pool` batches. A larger pool means less padding;
    a smaller one keeps batches more alike, which matters where length goes with the label.
    """
    order = random.permutation(len(lengths))
    # Sizes differ by at most one: a last batch of a row or two would make a noisy step and useless statistics.
    bounds = np.linspace(0, len(order), count + 1).astype(np.int64)
    for start, stop in zip(bounds[:-1:pool], [*bounds[pool:-1:pool], len(order)], strict=True):
        rows = order[start:stop]
        order[start:stop] = rows[np.argsort(lengths[rows], kind="stable")]
    return [order[bounds[index] : bounds[index + 1]] for index in random.permutation(len(bounds) - 1)]


def batch_count(rows: int, batch_size: int) -> int:
    return math.ceil(rows / batch_size)


def prediction_batches(lengths: np.ndarray, max_rows: int = 256, max_tokens: int = 8192) -> Iterator[np.ndarray]:
    """Every row once, longest first, in batches bounded in rows and in padded tokens."""
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        size = max(1, min(max_rows, max_tokens // int(lengths[order[start]])))
        yield order[start : start + size]
        start += size


def equal_length_batches(lengths: np.ndarray, max_tokens: int) -> Iterator[np.ndarray]:
    """Every row once, longest first, in batches that need no padding. So no row's result depends on the others."""
    for length in np.unique(lengths)[::-1].tolist():
        rows, size = np.flatnonzero(lengths == length), max(1, max_tokens // length)
        yield from np.split(rows, range(size, len(rows), size))
