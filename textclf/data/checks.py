"""Finds what in a data set would spoil training or flatter a score."""

import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from textclf.data import row_facts
from textclf.data.dataset import Dataset
from textclf.data.row_facts import RowFacts, chunks, text_keys
from textclf.findings import Finding
from textclf.readers import label_key

#: A class with fewer rows than this cannot be both learned and validated.
TINY_CLASS = 5
_LABELS_SHOWN = 5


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
    """The counts and labels behind the findings of `describe_faults`."""

    rows: int
    empty: Fault
    repeats: Fault
    # Counts the texts that have several labels.
    conflicts: Fault
    label_counts: Counter[Hashable]

    @property
    def tiny_classes(self) -> list[Hashable]:
        return [label for label, count in reversed(self.label_counts.most_common()) if count < TINY_CLASS]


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
        if facts.label_hashes is not None:
            differ = facts.label_hashes(earlier) != facts.label_hashes(later)
            texts, once = np.unique(earlier[differ], return_index=True)
            faults.conflicts.add(texts, later[differ][once])
    return faults


def _by_key(keys: np.ndarray, total: int) -> Iterator[np.ndarray]:
    """Every row once, in sets that keep equal keys together. The same `total` divides other keys in the same way."""
    sets = max(1, math.ceil(total / row_facts.ROWS_AT_ONCE))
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


def describe_faults(faults: DataFaults, place: Callable[[int], str]) -> list[Finding]:
    findings = []
    if faults.empty.count:
        message = f"{_count(faults.empty.count, 'text is', 'texts are')} empty (first: {place(faults.empty.first[0])})."
        findings.append(Finding("empty_texts", f"{message} Fill in or remove those rows."))
    if count := faults.repeats.count:
        message = f"{_count(count, 'row repeats', 'rows repeat')} an earlier text ({_share(count, faults.rows)}; "
        message += f"first: {_two_places(faults.repeats.first, place)})."
        findings.append(Finding("duplicates", f"{message} Remove repeats that are not meant to count twice."))
    if faults.conflicts.count:
        message = f"{_count(faults.conflicts.count, 'text appears', 'texts appear')} under different labels "
        message += f"(first: {_two_places(faults.conflicts.first, place)}). Give each text one answer."
        findings.append(Finding("conflicting_labels", message))
    if tiny := faults.tiny_classes:
        named = ", ".join(f"{str(label)[:40]!r} ({faults.label_counts[label]})" for label in tiny[:_LABELS_SHOWN])
        more = f" and {len(tiny) - _LABELS_SHOWN:,} more" if len(tiny) > _LABELS_SHOWN else ""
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


def find_conflicts_between(data: Dataset, other: Dataset) -> tuple[Fault, int]:
    """The texts that the two label differently, and how many of those are not in conflict within `data` too.

    The first case is a row of `other`, and then its row of `data`.
    """
    facts, other_keys = data.facts(), other.facts().keys
    total, conflicts, only_between = max(len(data), len(other)), Fault(), 0
    for rows, other_rows in zip(_by_key(facts.keys, total), _by_key(other_keys, total), strict=True):
        rows = rows[np.isin(facts.keys[rows], other_keys[other_rows]) & ~facts.empty[rows]]
        other_rows = other_rows[np.isin(other_keys[other_rows], facts.keys[rows])]
        theirs = _answers_by_text(other, other_rows, other_keys)
        for key, own in _answers_by_text(data, rows, facts.keys).items():
            if own.keys() != theirs[key].keys():
                pair = next((there, here) for a, here in own.items() for b, there in theirs[key].items() if a != b)
                conflicts.add(*np.array(pair)[:, None])
                only_between += len(own) == 1
    return conflicts, only_between


def _answers_by_text(data: Dataset, rows: np.ndarray, keys: np.ndarray) -> dict[int, dict[frozenset[str], int]]:
    """For each text's key, each set of labels that it has, with the first row that has it."""
    answers: dict[int, dict[frozenset[str], int]] = defaultdict(dict)
    for row, key, labels in zip(rows.tolist(), keys[rows].tolist(), data.label_lists(rows), strict=True):
        answers[key].setdefault(frozenset(map(label_key, labels)), row)
    return answers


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
