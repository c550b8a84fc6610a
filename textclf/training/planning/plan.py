"""`Plan`: a run's rows, labels, split and starting point, which is all that a trainer needs to know."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np

from textclf.cache.stream import Stream
from textclf.datasets.in_memory import Examples
from textclf.datasets.row_facts import text_keys
from textclf.findings import Finding
from textclf.readers import Layout, Text
from textclf.readers.features import features_of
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
_FEW_ROWS_PER_LABEL, _FEW_ROWS = 12, 120
_ROWS_TO_NEED_NO_POOL = 60
_ABOUT_LABELS = ("label_order", "label_paths", "parent_columns")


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
    # The rows at the end that are the labels' names and descriptions. With no weight, they are only to be tried.
    described_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    # What the decision rule is to achieve on the validation rows.
    rule_targets: Targets = field(default_factory=Targets)

    @property
    def settings(self) -> Settings:
        return self.initialization.settings

    @property
    def layout(self) -> Layout:
        """How the data was read, with what an earlier model knew of its labels."""
        earlier = self.parent.model.layout if self.parent else {}
        known = {key: value for key, value in earlier.items() if key in _ABOUT_LABELS}
        return cast(Layout, known) | self.sources[0].about.layout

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
        own = np.concatenate([np.arange(len(self.sources[0])), self.described_rows, self.made_up_rows])
        return self.labelled_rows if self.settings.refit else own

    @property
    def rows_per_label(self) -> float:
        """Of the user's own rows."""
        return (len(self.stream.corpus) if self.stream else len(self.sources[0]) + len(self.made_up_rows)) / len(
            self.task.classes
        )

    @property
    def gains_from_unlabelled(self) -> bool:
        """Whether unlabelled texts can still tell a frozen encoder's head much."""
        return self.rows_per_label <= _ROWS_TO_NEED_NO_POOL and not (self.task.multi_label or self.parent)

    @property
    def knows_its_scope(self) -> bool:
        """Whether a text that is unlike the rows is to be doubted. Not so while descriptions must stand in for rows."""
        is_described = self.weights[self.described_rows].any() and not self.parent
        return self.settings.doubt_new_words and not (is_described and self.has_few_rows)

    @property
    def has_few_rows(self) -> bool:
        """Too few to train a network on."""
        return self.rows_per_label <= _FEW_ROWS_PER_LABEL or len(self.sources[0]) <= _FEW_ROWS

    @cached_property
    def targets(self) -> np.ndarray:
        return self.task.targets(self.truth)

    def with_settings(self, **changes: object) -> "Plan":
        return replace(
            self, initialization=replace(self.initialization, settings=self.settings.model_copy(update=changes))
        )

    def extended(self, texts: list[Text], truth: LabelMatrix, weight: float = 1) -> "Plan":
        """The plan with more training rows at its end, whose labels are `truth`."""
        first, known = len(self.texts), self.truth
        rows, labels = np.append(known.rows, first + truth.rows), np.append(known.labels, truth.labels)
        return replace(
            self,
            texts=[*self.texts, *texts],
            truth=LabelMatrix(rows, labels, first + len(texts), known.names),
            weights=np.append(self.weights, np.full(len(texts), weight, np.float32)),
            keys=np.append(self.keys, text_keys(texts)),
            training_rows=np.append(self.training_rows, first + np.arange(len(texts))),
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
        return "a label's description" if row < len(self.described_rows) else "a text that a model labelled"

    def describe(self) -> str:
        held_out = f"{len(self.validation_rows):,} more validate" if len(self.validation_rows) else "none validate"
        if self.cross_validates:
            held_out = f"they validate in {len(self.folds)} folds"
        rows = f"{len(self.stream.split):,} streamed" if self.stream else f"{len(self.training_rows):,}"
        if described := int(np.count_nonzero(self.weights[self.described_rows])):
            labels = f"{described:,} names and descriptions of {len(self.task.classes):,} labels"
            return f"{len(self.sources[0]):,} rows and {labels}"
        rows = f"{len(self.training_rows) - len(self.described_rows):,}" if len(self.described_rows) else rows
        return f"{rows} rows with {len(self.task.classes):,} labels; {held_out}"

    def fingerprint(self) -> Fingerprint:
        # Names that are only to be tried follow from the rest, and an earlier release's run had none.
        count = len(self.texts) - np.count_nonzero(self.weights[self.described_rows] == 0)
        texts, truth = self.texts[:count], self.truth.subset(np.arange(count))
        data = {
            "texts": digest(*(texts[start : start + 4096] for start in range(0, count, 4096))),
            "labels": digest(truth.names, truth.rows, truth.labels),
            "weights": digest(self.weights[:count]),
            "validation rows": digest(self.validation_rows),
        }
        if self.layout.get("feature_columns"):
            data["feature columns"] = digest([features_of(text) for text in texts])
        if "label_paths" in self.layout:
            data["parents"] = digest(self.layout["label_paths"])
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
