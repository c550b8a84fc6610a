"""`Dataset`: what planning, evaluation and `inspect` need of a corpus. `Examples` and `CachedCorpus` provide it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol

import numpy as np

from textclf.datasets.row_facts import RowFacts
from textclf.readers import Corpus, Text
from textclf.runtime.arguments import Label
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.tasks import Task

if TYPE_CHECKING:
    from textclf.datasets.in_memory import Examples


class LabelSource(Protocol):
    """The labels of a dataset's rows, numbered by their place in `names`."""

    @property
    def names(self) -> list[Label]: ...

    def subset(self, rows: np.ndarray) -> LabelMatrix: ...


class Dataset(Protocol):
    """Row numbers count from 0, and are given in rising order."""

    @property
    def about(self) -> Corpus:
        """Where the rows are from, how they were read, and the reader's warnings. It need not hold the rows."""

    @property
    def skipped_count(self) -> int:
        """How many rows the reader left out. `about.skipped` may list only the first of them."""

    def __len__(self) -> int: ...

    def place(self, row: int) -> str:
        """Where a row is, for messages: "reviews.csv, line 412"."""

    def parts(self) -> Iterator[tuple[np.ndarray, list[Text]]]:
        """Every row once, as row numbers with their texts, in parts that fit in memory."""

    def encode_labels(self, task: Task) -> LabelSource:
        """The labels, numbered as the task's classes."""

    def facts(self) -> RowFacts: ...

    def sample(self, megabytes: float, max_rows: int | None = None, seed: int = 0) -> "tuple[np.ndarray, Examples]":
        """Rows to hold in memory, with their numbers: all that are there already, or else a draw within the limits."""
