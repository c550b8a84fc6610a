"""Splits held-out rows once more, to measure what is fitted on them."""

import numpy as np

from textclf.data.rows import Rows
from textclf.data.split import cluster_numbers
from textclf.readers import text_part
from textclf.text.near_duplicates import families


def folds_of(rows: Rows, count: int) -> list[np.ndarray]:
    """Up to `count` sets of positions. Near-duplicates and groups stay in one, and with times each is a period.

    A link that would leave fewer sets than that is given up.
    """
    texts = families(list(map(text_part, rows.texts)))
    choices = [texts, np.arange(len(rows))]
    if rows.groups is not None:
        choices[:0] = [cluster_numbers([texts, rows.groups]), cluster_numbers([rows.groups])]
    clusters = next((numbers for numbers in choices if numbers.max() + 1 >= count), choices[-1])
    firsts = np.unique(clusters, return_index=True)[1]
    if rows.times is None:
        numbers = np.random.default_rng(0).permutation(len(firsts)) % count
    else:
        numbers = rows.times[firsts].argsort(kind="stable").argsort() * count // len(firsts)
    return [np.flatnonzero(numbers[clusters] == fold) for fold in np.unique(numbers)]
