"""`Examples`: the `Dataset` that holds its rows in memory, whether they came from a file or from Python."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from textclf.datasets.row_facts import RowFacts, row_facts
from textclf.readers import Corpus, Layout, Text
from textclf.readers.labels.hierarchy import settle_paths
from textclf.runtime.arguments import Label, Labels, Texts, as_groups, as_labels, as_weights
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.tables import as_parents, texts_to_predict
from textclf.runtime.tasks import Task


@dataclass(frozen=True)
class Examples:
    about: Corpus
    labels: Labels
    place: Callable[[int], str]
    weights: np.ndarray | None = None

    @classmethod
    def from_corpus(cls, corpus: Corpus) -> Self:
        return cls(corpus, Labels(corpus.labels or [], corpus.multi_label, numbers=label_numbers(corpus)), corpus.place)

    @classmethod
    def from_python(
        cls,
        X: Texts,
        y: ArrayLike,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        prefix: str = "",
        layout: Layout | None = None,
        parents: ArrayLike | None = None,
    ) -> Self:
        """Check the arguments of `fit`. In messages, `prefix` comes before their names.

        `layout` says which columns `X` has, if it is a table.
        """
        texts = texts_to_predict(X, layout or {}, f"{prefix}X")
        labels = as_labels(y, len(texts), f"{prefix}y")
        checked_weights = None if weights is None else as_weights(weights, len(texts))
        corpus = Corpus(texts, labels.values, source=f"the {prefix}data", format="python")
        corpus.groups = None if groups is None else as_groups(groups, len(texts))
        corpus.multi_label, corpus.layout = labels.multi_label, (layout or Layout()).copy()
        if parents is not None:
            corpus.layout["parent_columns"], corpus.parents = as_parents(parents, len(texts))
            settle_paths(corpus, corpus.layout.get("label_paths", {}))
            labels = labels if corpus.labels is labels.values else Labels(corpus.labels or [], multi_label=False)
        return cls(corpus, labels, f"{prefix}X[{{}}]".format, checked_weights)

    @classmethod
    def unlabelled(cls, texts: list[Text], name: str) -> Self:
        return cls.from_corpus(Corpus(texts, None, source=name, format="python"))

    @property
    def texts(self) -> list[Text]:
        return self.about.texts

    @property
    def name(self) -> str:
        return self.about.source

    @property
    def skipped_count(self) -> int:
        return len(self.about.skipped)

    def __len__(self) -> int:
        return len(self.texts)

    def parts(self) -> Iterator[tuple[np.ndarray, list[Text]]]:
        yield np.arange(len(self)), self.texts

    def encode_labels(self, task: Task) -> LabelMatrix:
        return task.encode_labels(self.labels)

    def facts(self) -> RowFacts:
        return row_facts(self.texts, self.about.labels)

    def sample(self, megabytes: float, max_rows: int | None = None, seed: int = 0) -> tuple[np.ndarray, Self]:
        return np.arange(len(self)), self

    def take(self, rows: np.ndarray) -> Self:
        """Some of the rows, which keep their places."""
        numbers = rows.tolist()
        labels = replace(self.labels, values=[self.labels.values[row] for row in numbers])
        about = replace(
            self.about,
            texts=[self.texts[row] for row in numbers],
            labels=labels.values,
            groups=None,
            picked=None,
            parents=None,
        )
        return replace(self, about=about, labels=labels, place=lambda row: self.place(numbers[row]), weights=None)


def label_numbers(corpus: Corpus) -> dict[Label, Label]:
    """The number that each label had in the file, if it was given a name."""
    return {name: number for number, name in corpus.layout.get("label_names", {}).items()}
