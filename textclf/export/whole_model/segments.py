"""Arrays of runs of any length, which lie end to end."""

from typing import NamedTuple

import numpy as np

from textclf.export.tracing.array import Array, arange, segment_sum, take


class Ragged(NamedTuple):
    """A list of numbers for each row."""

    values: Array
    lengths: Array

    @property
    def starts(self) -> Array:
        return starts_of(self.lengths)


def starts_of(lengths: Array) -> Array:
    return np.cumsum(lengths) - lengths


def expanded(lengths: Array) -> tuple[Array, Array]:
    """For each element of runs of these lengths: the number of its run, and its place in that."""
    ends, total = np.cumsum(lengths), lengths.sum()
    runs = np.cumsum(segment_sum(np.full_like(ends, 1), ends, total + 1))[:-1]
    return runs, arange(total) - (ends - lengths)[runs]


def places_in_runs(starts_run: Array) -> Array:
    """How far each element is from the last one that starts a run. The first starts one in any case."""
    places = arange(starts_run.length)
    starts_run = starts_run | (places == 0)
    return places - np.flatnonzero(starts_run)[np.cumsum(starts_run) - 1]


def counts_before(is_counted: Array, starts_run: Array) -> Array:
    """For each element, how many of those before it in its run are counted."""
    before = starts_of(is_counted.astype(np.int64))
    return before - before[arange(before.length) - places_in_runs(starts_run)]


def shifted(values: Array, offset: int, outside: object) -> Array:
    """What lies `offset` places after each element."""
    filler = np.full(abs(offset), outside, values.dtype)
    return np.concatenate([values, filler])[offset:] if offset > 0 else np.concatenate([filler, values])[:offset]


def find(table: np.ndarray, wanted: Array) -> tuple[Array, Array]:
    """For each wanted integer, whether the sorted table has it, and a place in the table, which is then its own."""
    places = np.minimum(np.searchsorted(table, wanted), len(table) - 1)
    return take(table.astype(np.int64), places) == wanted, places


def looked_up(table: dict[int, int] | dict[int, float], keys: Array, default: Array) -> Array:
    """`table.get(key, default)` for each key."""
    if not table:
        return np.full_like(keys, 0) + default
    is_found, places = find(np.array(ordered := sorted(table)), keys)
    return np.where(is_found, take(np.array([table[key] for key in ordered]), places), default)
