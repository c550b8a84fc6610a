"""Gives each label its path through the levels, from the parents that its rows have."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.corpus import Corpus
from textclf.readers.labels.keys import label_key
from textclf.readers.labels.spellings import chosen_spellings, merged_findings
from textclf.readers.table import listed

#: Between the levels, in the name of a label that occurs under several parents.
LEVEL_SEPARATOR = " > "


def settle_paths(corpus: Corpus, known: Mapping[str, Sequence[str]]) -> None:
    """Note each label's path in the layout. A label under several parents is renamed to its path.

    `known` are the paths of earlier data, whose labels keep their names.
    """
    if corpus.multi_label:
        raise InputError(
            f"{corpus.source}: some rows have several labels, and a hierarchy needs one in each. Leave the parents "
            "out, and give each level's label as one of the row's labels."
        )
    rows = _rows_in_one_spelling(corpus, known)
    if (row := next((row for row, (parents, _) in enumerate(rows) if not all(parents)), None)) is not None:
        raise InputError(
            f"{corpus.place(row)}: a parent is empty. Fill it in. For a label with fewer levels, repeat its name."
        )
    known_names = {_key(path): name for name, path in known.items()}
    paths = {(parents, label): [*parents, str(label)] for parents, label in dict.fromkeys(rows)}
    by_leaf: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for path in [*paths.values(), *known.values()]:
        by_leaf[label_key(path[-1])].add(_key(path))
    names: dict[tuple[tuple[str, ...], Any], Any] = {}
    for (parents, label), path in paths.items():
        is_alone = len(by_leaf[label_key(label)]) == 1
        name = known_names.get(_key(path), label if is_alone else LEVEL_SEPARATOR.join(path))
        names[parents, label] = label if label_key(name) == label_key(label) else name
    if split := [name for row, name in names.items() if name is not row[1] and name not in known]:
        message = f"Some labels occur under several parents, and are a label under each: {listed(sorted(split), 4)}."
        corpus.warnings.append(Finding("label_under_two_parents", f"{message} If a parent is wrong, correct it."))
    if any(name is not row[1] for row, name in names.items()):
        names = {row: str(name) for row, name in names.items()}
        corpus.labels = [names[row] for row in rows]
    own = {str(name): paths[row] for row, name in names.items()}
    corpus.layout["label_paths"] = own | {name: list(path) for name, path in known.items()}


def _rows_in_one_spelling(corpus: Corpus, known: Mapping[str, Sequence[str]]) -> list[tuple[tuple[str, ...], Any]]:
    """Each row's parents and label. A parent in two spellings would split every label under it."""
    columns: list[Sequence[Any]] = [*zip(*corpus.parents or (), strict=True), corpus.labels or []]
    for level, names in enumerate(columns):
        # The labels are in one spelling already, but not yet in that of a known label which is named by its path.
        known_names = [name for path in known.values() for name in path[level : level + 1]]
        chosen = chosen_spellings(Counter(names), known_names, merge_case=corpus.layout.get("merge_label_case", True))
        corpus.warnings += merged_findings(chosen)
        columns[level] = [chosen[name] for name in names]
    return [(tuple(parents), label) for *parents, label in zip(*columns, strict=True)]


def _key(path: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(label_key, path))
