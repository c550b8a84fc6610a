"""Finds what in a data set would spoil training or flatter a score."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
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


@dataclass(frozen=True)
class DataFaults:
    """The rows and labels behind the findings of `check_data`."""

    rows: int
    empty: list[int]
    #: Each repeat of an earlier text, as (the earlier row, the repeat).
    repeats: list[tuple[int, int]]
    #: For each text that has several labels, two rows that disagree.
    conflicts: list[tuple[int, int]]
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


def find_faults(
    texts: Sequence[Text], labels: Sequence[Any] | None, keys: NDArray[np.uint64] | None = None
) -> DataFaults:
    """Locate empty texts, repeats and conflicts. Give `keys` if `text_keys(texts)` is at hand."""
    keys = text_keys(texts) if keys is None else keys
    empty = [row for row, text in enumerate(map(text_part, texts)) if not text[:1].isalnum() and not visible(text)]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    earliest = first[inverse]
    repeated = earliest != np.arange(len(keys))
    repeated[empty] = False
    repeats = list(zip(earliest[repeated].tolist(), np.flatnonzero(repeated).tolist(), strict=True))
    if labels is None:
        return DataFaults(len(texts), empty, repeats, [], Counter())
    values = [frozenset(label) if isinstance(label, list | tuple | set | np.ndarray) else label for label in labels]
    conflicts: dict[int, int] = {}
    for earlier, row in repeats:
        if values[earlier] != values[row]:
            conflicts.setdefault(earlier, row)
    counts: Counter[Hashable] = Counter()
    for value, count in Counter(values).items():
        # Sorted, because a set's order differs between processes and would reorder the messages.
        for label in sorted(value, key=str) if isinstance(value, frozenset) else (value,):
            counts[label] += count
    return DataFaults(len(texts), empty, repeats, list(conflicts.items()), counts)


def check_data(
    texts: Sequence[Text],
    labels: Sequence[Any] | None,
    *,
    place: Callable[[int], str] | None = None,
    keys: NDArray[np.uint64] | None = None,
) -> list[Finding]:
    """Warn of empty texts, duplicates, conflicting labels and tiny classes. `place` names a row, as `Corpus.place`."""
    return describe_faults(find_faults(texts, labels, keys), place)


def describe_faults(faults: DataFaults, place: Callable[[int], str] | None = None) -> list[Finding]:
    place = place or "index {}".format
    findings = []
    if faults.empty:
        message = f"{_count(len(faults.empty), 'text is', 'texts are')} empty (first: {place(faults.empty[0])})."
        findings.append(Finding("empty_texts", f"{message} Fill in or remove those rows."))
    if faults.repeats:
        count = len(faults.repeats)
        message = f"{_count(count, 'row repeats', 'rows repeat')} an earlier text ({_share(count, faults.rows)}; "
        message += f"first: {_two_places(faults.repeats[0], place)}). Remove repeats that are not meant to count twice."
        findings.append(Finding("duplicates", message))
    if faults.conflicts:
        message = f"{_count(len(faults.conflicts), 'text appears', 'texts appear')} under different labels "
        message += f"(first: {_two_places(faults.conflicts[0], place)}). Give each text one answer."
        findings.append(Finding("conflicting_labels", message))
    if tiny := faults.tiny_classes:
        named = ", ".join(f"{str(label)[:40]!r} ({faults.label_counts[label]})" for label in tiny[:_NAMED])
        more = f" and {len(tiny) - _NAMED:,} more" if len(tiny) > _NAMED else ""
        message = f"{_count(len(tiny), 'label has', 'labels have')} fewer than {TINY_CLASS} rows: {named}{more}."
        findings.append(Finding("tiny_classes", f"{message} Scores for so few rows are unreliable; add rows or merge."))
    return findings


def count_overlap(keys: ArrayLike, other_keys: ArrayLike) -> int:
    """How many rows of `keys` have a text that is also in `other_keys`. Empty texts do not count."""
    mine = np.asarray(keys, dtype=np.uint64)
    filled = mine[~np.isin(mine, text_keys(["", ("", "")]))]
    return int(np.isin(filled, np.asarray(other_keys, dtype=np.uint64)).sum())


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


def _two_places(rows: tuple[int, int], place: Callable[[int], str]) -> str:
    first, second = place(rows[0]), place(rows[1])
    source, comma, _ = first.rpartition(", ")
    return f"{first} and {second.removeprefix(source + comma)}"
