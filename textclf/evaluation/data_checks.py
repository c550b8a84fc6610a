"""Finds what in a data set would spoil training or flatter a score."""

import tempfile
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from textclf.findings import Finding
from textclf.readers import Text, text_part
from textclf.readers.label_keys import visible

#: A class with fewer rows than this cannot be both learned and validated.
TINY_CLASS = 5
_NAMED = 5
FAULT_CODES = ("empty_texts", "duplicates", "conflicting_labels", "tiny_classes")
# About this many rows' keys are in memory at once.
_ROWS_AT_ONCE = 2**18


@dataclass(frozen=True)
class RowFacts:
    """All that the checks need to know of each row. The arrays may be mapped from files."""

    keys: NDArray[np.uint64]
    empty: np.ndarray
    characters: np.ndarray
    # For some rows, numbers that are equal where their labels are.
    answers: Callable[[np.ndarray], np.ndarray] | None
    label_counts: Counter[Hashable]


@dataclass
class Fault:
    count: int = 0
    # The rows of the first case: a row, or an earlier row and the one that repeats it.
    first: tuple[int, ...] = ()

    def add(self, *rows: np.ndarray) -> None:
        self.count += len(rows[-1])
        if len(rows[-1]) and not (self.first and self.first[-1] < rows[-1].min()):
            self.first = tuple(int(some[rows[-1].argmin()]) for some in rows)


@dataclass(frozen=True)
class DataFaults:
    """The counts and labels behind the findings of `check_data`."""

    rows: int
    empty: Fault
    repeats: Fault
    # Counts the texts that have several labels.
    conflicts: Fault
    label_counts: Counter[Hashable]

    @property
    def tiny_classes(self) -> list[Hashable]:
        return [label for label, count in reversed(self.label_counts.most_common()) if count < TINY_CLASS]


def text_key(text: Text) -> int:
    """A 64-bit hash, equal in every process, of the text apart from letter case and the amount of white space."""
    if isinstance(text, str):
        plain = " ".join(text.lower().split())
    else:
        # No line break is left within a part, so a pair equals neither a plain text nor a pair split elsewhere.
        plain = "\n".join(" ".join(part.lower().split()) for part in text)
    return int.from_bytes(blake2b(plain.encode("utf-8", "surrogatepass"), digest_size=8).digest(), "little")


def text_keys(texts: Iterable[Text]) -> NDArray[np.uint64]:
    """`text_key` of each text."""
    return np.fromiter(map(text_key, texts), dtype=np.uint64)


def chunks(count: int) -> Iterator[np.ndarray]:
    """The numbers up to `count`, a bounded run at a time."""
    return (np.arange(start, min(count, start + _ROWS_AT_ONCE)) for start in range(0, count, _ROWS_AT_ONCE))


def row_facts(texts: Sequence[Text], labels: Sequence[Any] | None, keys: NDArray[np.uint64] | None = None) -> RowFacts:
    """Give `keys` if `text_keys(texts)` is at hand."""
    keys = text_keys(texts) if keys is None else keys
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


def find_faults(facts: RowFacts) -> DataFaults:
    """Count empty texts, repeats and conflicts."""
    faults = DataFaults(len(facts.keys), Fault(), Fault(), Fault(), facts.label_counts)
    for rows in _by_key(facts.keys, len(facts.keys)):
        faults.empty.add(rows[facts.empty[rows]])
        rows = rows[~facts.empty[rows]]
        _, first, inverse = np.unique(facts.keys[rows], return_index=True, return_inverse=True)
        repeated = rows[first[inverse]] != rows
        earlier, later = rows[first[inverse]][repeated], rows[repeated]
        faults.repeats.add(earlier, later)
        if facts.answers is not None:
            differ = facts.answers(earlier) != facts.answers(later)
            texts, once = np.unique(earlier[differ], return_index=True)
            faults.conflicts.add(texts, later[differ][once])
    return faults


def _by_key(keys: np.ndarray, total: int) -> Iterator[np.ndarray]:
    """Every row once, in sets that keep equal keys together. The same `total` divides other keys in the same way."""
    sets = max(1, -(-total // _ROWS_AT_ONCE))
    if sets == 1:
        yield np.arange(len(keys))
        return
    sizes = sum(np.bincount((keys[rows] % sets).astype(np.int64), minlength=sets) for rows in chunks(len(keys)))
    bounds = np.append(0, np.cumsum(np.broadcast_to(sizes, sets)))
    # A counting sort of the row numbers, into a file.
    with tempfile.TemporaryFile() as file:
        ends = bounds[:-1].tolist()
        for rows in chunks(len(keys)):
            numbers = (keys[rows] % sets).astype(np.int64)
            cuts = np.cumsum(np.bincount(numbers, minlength=sets))[:-1]
            for number, some in enumerate(np.split(rows[np.argsort(numbers, kind="stable")].astype(np.int64), cuts)):
                file.seek(8 * ends[number])
                file.write(some.data)
                ends[number] += len(some)
        file.seek(0)
        for size in np.diff(bounds).tolist():
            yield np.frombuffer(file.read(8 * size), np.int64)


def check_data(
    texts: Sequence[Text],
    labels: Sequence[Any] | None,
    *,
    place: Callable[[int], str] | None = None,
    keys: NDArray[np.uint64] | None = None,
) -> list[Finding]:
    """Warn of empty texts, duplicates, conflicting labels and tiny classes. `place` names a row, as `Corpus.place`."""
    return describe_faults(find_faults(row_facts(texts, labels, keys)), place)


def describe_faults(faults: DataFaults, place: Callable[[int], str] | None = None) -> list[Finding]:
    place = place or "index {}".format
    findings = []
    if faults.empty.count:
        message = f"{_count(faults.empty.count, 'text is', 'texts are')} empty (first: {place(faults.empty.first[0])})."
        findings.append(Finding("empty_texts", f"{message} Fill in or remove those rows."))
    if count := faults.repeats.count:
        message = f"{_count(count, 'row repeats', 'rows repeat')} an earlier text ({_share(count, faults.rows)}; "
        message += (
            f"first: {_two_places(faults.repeats.first, place)}). Remove repeats that are not meant to count twice."
        )
        findings.append(Finding("duplicates", message))
    if faults.conflicts.count:
        message = f"{_count(faults.conflicts.count, 'text appears', 'texts appear')} under different labels "
        message += f"(first: {_two_places(faults.conflicts.first, place)}). Give each text one answer."
        findings.append(Finding("conflicting_labels", message))
    if tiny := faults.tiny_classes:
        named = ", ".join(f"{str(label)[:40]!r} ({faults.label_counts[label]})" for label in tiny[:_NAMED])
        more = f" and {len(tiny) - _NAMED:,} more" if len(tiny) > _NAMED else ""
        message = f"{_count(len(tiny), 'label has', 'labels have')} fewer than {TINY_CLASS} rows: {named}{more}."
        findings.append(Finding("tiny_classes", f"{message} Scores for so few rows are unreliable; add rows or merge."))
    return findings


def count_overlap(keys: ArrayLike, other_keys: ArrayLike) -> int:
    """How many rows of `keys` have a text that is also in `other_keys`. Empty texts do not count."""
    mine, others = np.asarray(keys, dtype=np.uint64), np.asarray(other_keys, dtype=np.uint64)
    total, count, blank = max(len(mine), len(others)), 0, text_keys(["", ("", "")])
    for rows, other_rows in zip(_by_key(mine, total), _by_key(others, total), strict=True):
        count += int((np.isin(mine[rows], others[other_rows]) & ~np.isin(mine[rows], blank)).sum())
    return count


def check_overlap(keys: ArrayLike, other_keys: ArrayLike, name: str, other_name: str) -> list[Finding]:
    """Warn if rows of `name` (the held-out data) also occur in `other_name` (the training data)."""
    count, rows = count_overlap(keys, other_keys), len(np.asarray(keys))
    if not count:
        return []
    message = (
        f"{count:,} of the {rows:,} rows of {name} ({_share(count, rows)}) also occur{'s' if count == 1 else ''} in "
        f"{other_name}. A score on texts seen in training is too high; remove them from one side."
    )
    return [Finding("overlap", message)]


def _count(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _share(count: int, total: int) -> str:
    return f"{count / total:.1%}" if count * 1000 >= total else "under 0.1%"


def _two_places(rows: tuple[int, ...], place: Callable[[int], str]) -> str:
    first, second = place(rows[0]), place(rows[1])
    source, comma, _ = first.rpartition(", ")
    return f"{first} and {second.removeprefix(source + comma)}"
