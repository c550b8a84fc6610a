"""A few numbers for each row, from which duplicates, conflicts and overlap are found without the texts."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from textclf.data.arguments import Label
from textclf.data.rows import Rows
from textclf.readers import Text, text_part
from textclf.readers.labels.keys import visible

# About this many rows' keys are in memory at once.
ROWS_AT_ONCE = 2**18


@dataclass(frozen=True)
class RowFacts:
    """All that the checks need to know of each row. The arrays may be mapped from files."""

    keys: NDArray[np.uint64]
    empty: np.ndarray
    characters: np.ndarray
    # Maps row numbers to numbers that are equal where the rows have the same labels.
    label_hashes: Callable[[np.ndarray], np.ndarray] | None
    label_counts: Counter[Hashable]


def text_key(text: Text, ignore_case: bool = True) -> int:
    """A 64-bit hash, equal in every process, of the text apart from letter case and the amount of white space."""
    # No line break is left within a part, so a pair equals neither a plain text nor a pair split elsewhere.
    plain = " ".join(text.split()) if isinstance(text, str) else "\n".join(" ".join(part.split()) for part in text)
    plain = plain.lower() if ignore_case else plain
    return int.from_bytes(blake2b(plain.encode("utf-8", "surrogatepass"), digest_size=8).digest(), "little")


def text_keys(texts: Iterable[Text], ignore_case: bool = True) -> NDArray[np.uint64]:
    """`text_key` of each text."""
    return np.fromiter(map(text_key, texts, repeat(ignore_case)), dtype=np.uint64)


def row_keys(rows: Rows) -> NDArray[np.uint64]:
    """As `text_keys`, but rows that differ in a feature column differ here too."""
    values = zip(*(rows.columns[name] for name in sorted(rows.columns)), strict=True)
    return text_keys(rows.texts) ^ (text_keys(map(repr, values)) if rows.columns else np.uint64(0))


def are_among(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    """As `np.isin`, which would copy and sort both at every call."""
    return np.searchsorted(sorted_keys, keys, "right") > np.searchsorted(sorted_keys, keys)


def chunks(count: int) -> Iterator[np.ndarray]:
    """The numbers up to `count`, a bounded run at a time."""
    return (np.arange(start, min(count, start + ROWS_AT_ONCE)) for start in range(0, count, ROWS_AT_ONCE))


def row_facts(texts: Sequence[Text], labels: Sequence[Label | Sequence[Label]] | None) -> RowFacts:
    keys = text_keys(texts)
    empty = np.fromiter((not text[:1].isalnum() and not visible(text) for text in map(text_part, texts)), bool)
    characters = np.fromiter(map(len, map(text_part, texts)), np.int64)
    if labels is None:
        return RowFacts(keys, empty, characters, None, Counter())
    values = [frozenset(label) if isinstance(label, list | tuple | set | np.ndarray) else label for label in labels]
    counts: Counter[Hashable] = Counter()
    numbers: dict[Hashable, int] = {}
    for value, count in Counter(values).items():
        numbers[value] = len(numbers)
        # Sorted, because a set's order differs between processes and would reorder the messages.
        for label in sorted(value, key=str) if isinstance(value, frozenset) else (value,):
            counts[label] += count
    return RowFacts(keys, empty, characters, np.fromiter(map(numbers.__getitem__, values), np.int64).take, counts)
