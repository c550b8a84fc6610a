"""`Dataset`: what planning, evaluation and `inspect` need of a corpus. `Examples` and `CachedCorpus` provide it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol

import numpy as np

from textclf.data.arguments import Label
from textclf.data.label_matrix import LabelEncoder, LabelMatrix
from textclf.data.row_facts import RowFacts
from textclf.data.rows import Rows
from textclf.readers import Corpus

if TYPE_CHECKING:
    from textclf.data.examples import Examples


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

    @property
    def is_representative(self) -> bool:
        """Whether every row stands for the texts that a model will meet."""

    def __len__(self) -> int: ...

    def place(self, row: int) -> str:
        """Where a row is, for messages: "reviews.csv, line 412"."""

    def parts(self) -> Iterator[tuple[np.ndarray, Rows]]:
        """Every row once, with its number, in parts that fit in memory."""

    def encode_labels(self, space: LabelEncoder) -> LabelSource:
        """The labels, numbered as the space's classes."""

    def label_lists(self, rows: np.ndarray) -> list[list[Label]]:
        """The labels of these rows."""

    def facts(self) -> RowFacts: ...

    def sample(self, megabytes: float, max_rows: int | None = None, seed: int = 0) -> "tuple[np.ndarray, Examples]":
        """Rows to hold in memory, with their numbers: all that are there already, or else a draw within the limits."""
