"""`Examples`: the `Dataset` that holds its rows in memory, whether they came from a file or from Python."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from textclf.data.arguments import (
    Label,
    Labels,
    Texts,
    as_groups,
    as_labels,
    as_sources,
    as_times,
    as_weights,
    is_blank,
)
from textclf.data.label_matrix import LabelEncoder, LabelMatrix
from textclf.data.row_facts import RowFacts, row_facts
from textclf.data.rows import Rows
from textclf.data.tables import as_parents, as_rows
from textclf.errors import InputError
from textclf.readers import Corpus, Layout
from textclf.readers.labels.hierarchy import settle_paths
from textclf.readers.labels.missing import nan_findings, refuse_nan_labels
from textclf.readers.labels.spellings import merge_spellings


@dataclass(frozen=True)
class Examples:
    rows: Rows
    labels: Labels
    about: Corpus
    place: Callable[[int], str]

    @classmethod
    def from_corpus(cls, corpus: Corpus) -> Self:
        groups, sources = (np.array(values, object) if values else None for values in (corpus.groups, corpus.sources))
        times = np.array(corpus.times, "datetime64[s]") if corpus.times else None
        rows = Rows(corpus.texts, corpus.features or {}, groups=groups, times=times, sources=sources)
        labels = Labels(corpus.labels or [], corpus.multi_label, numbers=label_numbers(corpus))
        return cls(rows, labels, corpus, corpus.place)

    @classmethod
    def from_python(
        cls,
        X: Texts,
        y: ArrayLike,
        *,
        layout: Layout | None = None,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
        sources: ArrayLike | None = None,
        parents: ArrayLike | None = None,
        prefix: str = "",
    ) -> Self:
        """Check the arguments of `fit`. In messages, `prefix` comes before their names.

        `layout` says which columns `X` has, if it is a table.
        """
        rows = as_rows(X, layout or {}, f"{prefix}X")
        labels = as_labels(y, len(rows), f"{prefix}y")
        dates, findings = (None, []) if times is None else as_times(times, len(rows))
        rows = replace(
            rows,
            weights=None if weights is None else as_weights(weights, len(rows)),
            groups=None if groups is None else as_groups(groups, len(rows)),
            times=dates,
            sources=None if sources is None else as_sources(sources, len(rows)),
        )
        corpus = Corpus(rows.texts, labels.values, source=f"the {prefix}data", format="python", warnings=findings)
        corpus.multi_label, corpus.layout = labels.are_lists, (layout or Layout()).copy()
        labels = _in_one_spelling(labels, corpus, f"{prefix}y")
        corpus.labels = labels.values
        if parents is not None:
            corpus.layout["parent_columns"], corpus.parents = as_parents(parents, len(rows))
            settle_paths(corpus, corpus.layout.get("label_paths", {}))
            labels = labels if corpus.labels is labels.values else Labels(corpus.labels or [])
        return cls(rows, labels, corpus, f"{prefix}X[{{}}]".format)

    @classmethod
    def unlabelled(cls, rows: Rows, name: str) -> Self:
        corpus = Corpus(rows.texts, None, source=name, format="python")
        return cls(rows, Labels([]), corpus, corpus.place)

    @property
    def name(self) -> str:
        return self.about.source

    @property
    def skipped_count(self) -> int:
        return len(self.about.skipped)

    @property
    def is_representative(self) -> bool:
        return bool(self.rows.is_representative.all())

    def __len__(self) -> int:
        return len(self.rows)

    def parts(self) -> Iterator[tuple[np.ndarray, Rows]]:
        yield np.arange(len(self)), self.rows

    def encode_labels(self, space: LabelEncoder) -> LabelMatrix:
        return space.encode(self.labels)

    def label_lists(self, rows: np.ndarray) -> list[list[Label]]:
        values = [self.labels.values[row] for row in rows.tolist()]
        return values if self.labels.are_lists else [[label] for label in values]

    def facts(self) -> RowFacts:
        return self._facts

    @cached_property
    def _facts(self) -> RowFacts:
        return row_facts(self.rows.texts, self.about.labels)

    def sample(self, megabytes: float, max_rows: int | None = None, seed: int = 0) -> tuple[np.ndarray, Self]:
        return np.arange(len(self)), self

    def take(self, positions: np.ndarray) -> Self:
        """Some of the labelled rows, which keep their places."""
        numbers, rows = positions.tolist(), self.rows.take(positions)
        labels = replace(self.labels, values=[self.labels.values[row] for row in numbers])
        listed = [self.about.labels[row] for row in numbers] if labels.targets and self.about.labels else labels.values
        about = replace(self.about, texts=rows.texts, labels=listed)
        return type(self)(rows, labels, about, partial(_place_among, self.place, numbers))


def _place_among(place: Callable[[int], str], numbers: list[int], row: int) -> str:
    """No lambda, since the rows are pickled for the training process."""
    return place(numbers[row])


def _in_one_spelling(labels: Labels, corpus: Corpus, name: str) -> Labels:
    """A caller's labels, read as a file's would be. One that stands for a missing label is refused."""
    known, rows = corpus.layout.get("label_spellings", []), labels.values
    counts = Counter(chain.from_iterable(rows) if labels.are_lists else rows)
    if blank := {label for label in counts if is_blank(label) and label not in known}:
        row = next(row for row, own in enumerate(rows) if not blank.isdisjoint(own if labels.are_lists else [own]))
        raise InputError(f"{name}[{row}]: the label is empty. Fill it in or remove the row.")
    if corpus.layout.get("nan_labels") != "keep":
        corpus.warnings += nan_findings(counts, known, f"If those rows have no label, remove them from {name}.")
        refuse_nan_labels(corpus)
    # Answers come in the same columns, so none can be merged.
    if labels.indicator_columns is not None:
        return labels
    chosen = merge_spellings(corpus, counts, known)
    if all(old == new for old, new in chosen.items()):
        return labels
    if labels.are_lists:
        return replace(labels, values=[list(dict.fromkeys(chosen[label] for label in row)) for row in rows])
    return replace(labels, values=[chosen[label] for label in rows])


def label_numbers(corpus: Corpus) -> dict[Label, Label]:
    """The number that each label had in the file, if it was given a name."""
    return {name: number for number, name in corpus.layout.get("label_names", {}).items()}
