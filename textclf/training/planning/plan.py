"""`Plan`: a run's rows, labels, split and starting point, which is all that a trainer needs to know."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from textclf.cache.stream import Stream
from textclf.datasets.in_memory import Examples
from textclf.findings import Finding
from textclf.readers import Text
from textclf.runtime.decision_rule import Targets
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.records import Fingerprint
from textclf.runtime.tasks import Task
from textclf.settings import Settings
from textclf.text.tokenizer import Tokenizer
from textclf.training.planning.fingerprint import digest, run_fingerprint
from textclf.training.planning.initialization import Initialization
from textclf.training.planning.parent import Parent

# Fewer held-out rows than this say too little to be worth taking from training.
MIN_VALIDATION_ROWS = 10


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Rows are numbered through the training data and then through the validation file, if there is one."""

    initialization: Initialization
    task: Task
    sources: list[Examples]
    texts: list[Text]
    truth: LabelMatrix
    weights: np.ndarray
    # A hash of each text.
    keys: np.ndarray
    training_rows: np.ndarray
    # The validation rows: none, one set that is held out, or several that take turns and are also training rows.
    folds: list[np.ndarray]
    # Training rows whose label is too rare to validate, and which count as wrong in the validation score.
    unvalidated_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    findings: list[Finding] = field(default_factory=list)
    # When the run began, by the wall clock, which processes share. A search's budget counts from here.
    started: float = field(default_factory=time.time)
    # For data too large for memory: all of it, of which the rows above are a sample.
    stream: Stream | None = None
    unlabelled: list[Text] = field(default_factory=list)
    # Whether a student may learn from this plan's models. What they knew of the validation rows would flatter it.
    may_teach: bool = False
    # For a student: each row's probabilities, which a network learns in place of its labels.
    soft_targets: np.ndarray | None = None
    parent: Parent | None = None
    # The rows at the end that stand in for the parent's.
    made_up_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    # What the decision rule is to achieve on the validation rows.
    rule_targets: Targets = field(default_factory=Targets)

    @property
    def settings(self) -> Settings:
        return self.initialization.settings

    @property
    def cross_validates(self) -> bool:
        return len(self.folds) > 1

    @cached_property
    def validation_rows(self) -> np.ndarray:
        return np.sort(np.concatenate([self.training_rows[:0], *self.folds]))

    @property
    def has_enough_validation(self) -> bool:
        """Whether there are enough validation rows with known labels to fit or choose anything by."""
        return len(np.intersect1d(self.validation_rows, self.labelled_rows)) >= MIN_VALIDATION_ROWS

    @cached_property
    def labelled_rows(self) -> np.ndarray:
        """All rows, except those of a validation file with a label that training never saw, which have no target."""
        return np.setdiff1d(np.arange(len(self.texts)), self.truth.rows[self.truth.labels >= len(self.task.classes)])

    @property
    def final_rows(self) -> np.ndarray:
        """The rows of a solver's last fit: the user's data, and for a refit the validation file too."""
        if self.may_teach:
            return self.training_rows
        return (
            self.labelled_rows if self.settings.refit else np.append(np.arange(len(self.sources[0])), self.made_up_rows)
        )

    @cached_property
    def targets(self) -> np.ndarray:
        return self.task.targets(self.truth)

    def with_settings(self, **changes: object) -> "Plan":
        return replace(
            self, initialization=replace(self.initialization, settings=self.settings.model_copy(update=changes))
        )

    def texts_of(self, rows: np.ndarray) -> list[Text]:
        return [self.texts[row] for row in rows.tolist()]

    def one_of_each_label(self, rows: np.ndarray) -> np.ndarray:
        """The first of `rows` for each label that is among them."""
        truth = self.truth.subset(rows)
        return rows[truth.rows[np.unique(truth.labels, return_index=True)[1]]]

    def in_row_order(self, by_fold: list[np.ndarray]) -> np.ndarray:
        """Join one array for each fold into one array in the order of `validation_rows`."""
        return np.concatenate(by_fold)[np.argsort(np.concatenate(self.folds))]

    def place(self, row: int) -> str:
        for source in self.sources:
            if row < len(source):
                return source.place(row)
            row -= len(source)
        return "a made-up text" if self.parent else "a text that the teacher labelled"

    def describe(self) -> str:
        held_out = f"{len(self.validation_rows):,} more validate" if len(self.validation_rows) else "none validate"
        if self.cross_validates:
            held_out = f"they validate in {len(self.folds)} folds"
        rows = f"{len(self.stream.split):,} streamed" if self.stream else f"{len(self.training_rows):,}"
        return f"{rows} rows with {len(self.task.classes):,} labels; {held_out}"

    def fingerprint(self) -> Fingerprint:
        data = {
            "texts": digest(*(self.texts[start : start + 4096] for start in range(0, len(self.texts), 4096))),
            "labels": digest(self.truth.names, self.truth.rows, self.truth.labels),
            "weights": digest(self.weights),
            "validation rows": digest(self.validation_rows),
        }
        if self.unlabelled:
            data["unlabelled texts"] = digest(self.unlabelled)
        if self.parent:
            data["parent"] = self.parent.record["checksum"]
        if self.stream:
            data["texts"] = digest(data["texts"], self.stream.corpus.content_digest)
        return run_fingerprint(self.initialization, data)

    def tokenizer(self, rows: np.ndarray) -> Tokenizer:
        """The tokenizer for a network that trains on these rows."""
        rows = np.setdiff1d(rows, self.made_up_rows, assume_unique=True)
        return self.stream.tokens.tokenizer if self.stream else self.initialization.tokenizer(self.texts_of(rows))
