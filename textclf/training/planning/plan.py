"""`Plan`: a run's rows, labels, split and starting point, which is all that a trainer needs to know."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np

from textclf.data.cache.stream import Stream
from textclf.data.examples import Examples
from textclf.data.label_matrix import LabelMatrix
from textclf.data.row_facts import text_keys
from textclf.data.rows import Rows
from textclf.findings import Finding
from textclf.model.goals import RuleGoals
from textclf.model.labels.space import LabelSpace
from textclf.model.records import Fingerprint
from textclf.readers import Layout, Text
from textclf.readers.corpus import Source, layout_for_target
from textclf.settings import Settings
from textclf.text.tokenizer import Tokenizer
from textclf.training.planning.base_model import Base
from textclf.training.planning.fingerprint import digest, run_fingerprint
from textclf.training.planning.initialization import Initialization
from textclf.training.planning.model_labels import Teacher
from textclf.training.planning.side_rows import SideRows
from textclf.training.planning.targets import Target
from textclf.training.spec import MIN_VALIDATION_ROWS

_ROWS_PER_LABEL_TOO_FEW_FOR_A_NETWORK, _ROWS_TOO_FEW_FOR_A_NETWORK = 12, 120
_ROWS_TO_NEED_NO_POOL = 60
_ABOUT_LABELS = ("label_order", "label_paths", "parent_columns")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Rows are numbered through the training data, any validation file, and then those that the run adds."""

    initialization: Initialization
    space: LabelSpace
    datasets: list[Examples]
    rows: Rows
    truth: LabelMatrix
    # A hash of each text.
    keys: np.ndarray
    training_rows: np.ndarray
    # The validation rows: none, one set that is held out, or several that take turns and are also training rows.
    folds: list[np.ndarray]
    # For each fold, the rows that its model must not train on, if they are more than the fold's own.
    held_back: list[np.ndarray] = field(default_factory=list)
    side_rows: list[SideRows] = field(default_factory=list)
    # The share of the rows that were drawn which repeat a text, and whether the validation rows are the others.
    repeated_share: float = 0.0
    validation_is_drawn: bool = False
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
    base_model: Base | None = None
    # What the decision rule is to achieve on the validation rows.
    goals: RuleGoals = field(default_factory=RuleGoals)
    teacher: Teacher | None = None
    # If there are several. `space` and `truth` then have the labels of them all.
    targets: list[Target] = field(default_factory=list)
    # For a plan from `by_target`: the one of several that it is about.
    target: Target | None = None

    @cached_property
    def by_target(self) -> "list[Plan]":
        """A plan for each target, with the same row numbers. A row that lacks the target has no part in it."""
        return list(map(self._for_target, self.targets)) or [self]

    def _for_target(self, target: Target) -> "Plan":
        def own(rows: np.ndarray) -> np.ndarray:
            return rows[target.is_given[rows]]

        truth, earlier = target.truth, self.initialization.earlier
        if target.space.labels_compete:
            # Each row needs an entry. These are never read, since their rows have no weight.
            labels = np.zeros(truth.row_count, np.int64)
            labels[truth.rows] = truth.labels
            truth = replace(truth, rows=np.arange(truth.row_count), labels=labels)
        return replace(
            self,
            initialization=replace(self.initialization, earlier=earlier and target.own_part_of(earlier)),
            space=target.space,
            rows=replace(self.rows, weights=self.weights * target.weights),
            truth=truth,
            training_rows=own(self.training_rows),
            folds=list(map(own, self.folds)),
            side_rows=[side.take(target.is_given[side.rows]) for side in self.side_rows],
            unvalidated_rows=target.unvalidated_rows,
            findings=[*self.findings, *target.findings],
            base_model=target.base_model,
            goals=target.goals,
            targets=[],
            target=target,
        )

    @property
    def logit_span(self) -> slice:
        """Where its logits are among a member's."""
        return self.target.columns.span if self.target else slice(None)

    def has_target(self, rows: np.ndarray) -> np.ndarray:
        """For each of the rows, whether it has a label for this plan's target."""
        return self.target.is_given[rows] if self.target else np.ones(len(rows), bool)

    def own_logits(self, logits: list[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
        """This target's part of some members' logits for `rows`."""
        return [own[self.has_target(rows), self.logit_span] for own in logits] if self.target else logits

    @property
    def texts(self) -> list[Text]:
        return self.rows.texts

    @property
    def weights(self) -> np.ndarray:
        return self.rows.weights_or_ones

    @property
    def own_row_count(self) -> int:
        """The user's rows come first."""
        return sum(map(len, self.datasets))

    @cached_property
    def described_rows(self) -> np.ndarray:
        """The labels' names and descriptions. With no weight, they are only to be tried."""
        rows = np.flatnonzero(self.rows.are_from("description"))
        return rows[rows >= self.own_row_count]

    @property
    def validates_on_model_labels(self) -> bool:
        return self.teacher is not None and self.teacher.validates

    @property
    def replays(self) -> bool:
        """Whether the run goes on from a model whose rows it lacks, so that stand-ins take their place."""
        return self.base_model is not None and not self.base_model.has_its_rows

    @property
    def settings(self) -> Settings:
        return self.initialization.settings

    @property
    def layout(self) -> Layout:
        """How the data was read, with what an earlier model knew of its labels."""
        if self.targets:
            return {**self.datasets[0].about.layout, "targets": self._target_layouts()}
        earlier = self.base_model.model.layout if self.base_model else {}
        known = {key: value for key, value in earlier.items() if key in _ABOUT_LABELS}
        return cast(Layout, known) | self.layout_of(self.datasets[0])

    def layout_of(self, data: Examples) -> Layout:
        return layout_for_target(data.about.layout, self.target.name) if self.target else data.about.layout

    def _target_layouts(self) -> dict[str, Layout]:
        given = self.datasets[0].about.layout["targets"]
        earlier = self.base_model.model.data["layout"]["targets"] if self.base_model else {}
        return {target.name: earlier.get(target.name, Layout()) | given[target.name] for target in self.targets}

    @property
    def cross_validates(self) -> bool:
        return len(self.folds) > 1

    @cached_property
    def validation_rows(self) -> np.ndarray:
        return np.sort(np.concatenate([self.training_rows[:0], *self.folds]))

    @property
    def has_enough_validation(self) -> bool:
        """Whether there are enough validation rows with known labels to fit or choose anything by."""
        counts = (len(np.intersect1d(plan.validation_rows, plan.labelled_rows)) for plan in self.by_target)
        return min(counts) >= MIN_VALIDATION_ROWS

    @property
    def validates_every_label(self) -> bool:
        """Rows of a few labels cannot calibrate the others, and a few rows cannot do better than many did."""
        base = self.base_model
        if base and self.validates_on_model_labels:
            # What it has may be from people's labels.
            return False
        return self.has_enough_validation and (
            base is None or base.can_be_calibrated_on(self.validation_truth, are_new_rows=len(self.datasets) == 1)
        )

    @cached_property
    def validation_truth(self) -> LabelMatrix:
        return self.truth.subset(self.validation_rows)

    @cached_property
    def labelled_rows(self) -> np.ndarray:
        """All rows, except those of a validation file with a label that training never saw, which have no target."""
        rows = np.setdiff1d(np.arange(len(self.texts)), self.truth.rows[self.truth.labels >= len(self.space.classes)])
        return rows[self.has_target(rows)]

    @property
    def final_rows(self) -> np.ndarray:
        """The rows of a solver's last fit: the user's data, and for a refit the validation file too."""
        if self.may_teach:
            return self.training_rows
        own = np.append(np.arange(len(self.datasets[0])), self.described_rows)
        return self.labelled_rows if self.settings.refit else own[self.has_target(own)]

    @property
    def rows_per_label(self) -> float:
        """Of the user's own rows, with those that are replayed."""
        earlier = len(self.base_model.model.seen.training_keys) if self.base_model and self.replays else 0
        own = len(self.stream.corpus if self.stream else self.datasets[0])
        unused = int((self.rows.are_from("model") & (self.weights == 0)).sum()) if self.teacher else 0
        return (earlier + own - unused) / len(self.space.classes)

    def without_model_labels(self) -> "Plan | None":
        """The plan to compare with, if people labelled enough rows to learn from and to validate on."""
        if not (self.teacher and self.cross_validates and self.has_enough_validation) or self.teacher.validates:
            return None
        return (
            None if self.base_model or self.targets else self.with_weights(self.weights * ~self.rows.are_from("model"))
        )

    @property
    def gains_from_unlabelled(self) -> bool:
        """Whether unlabelled texts can still tell a frozen encoder's head much."""
        return self.rows_per_label <= _ROWS_TO_NEED_NO_POOL and self.space.labels_compete and not self.base_model

    @property
    def knows_its_scope(self) -> bool:
        """Whether a text that is unlike the rows is to be doubted. Not so while descriptions must stand in for rows."""
        is_described = self.weights[self.described_rows].any() and not self.base_model
        return self.settings.doubt_new_words and not (is_described and self.has_few_rows)

    @property
    def has_few_rows(self) -> bool:
        """Too few to train a network on."""
        return (
            self.rows_per_label <= _ROWS_PER_LABEL_TOO_FEW_FOR_A_NETWORK
            or len(self.datasets[0]) <= _ROWS_TOO_FEW_FOR_A_NETWORK
        )

    @cached_property
    def y(self) -> np.ndarray:
        """What a loss or a solver compares logits with."""
        return self.space.targets(self.truth)

    def with_target_weights(self, probabilities: np.ndarray) -> np.ndarray:
        """What a network is to give for each row, and with several targets how much each counts there.

        Rows beyond the plan's have every target.
        """
        more = len(probabilities) - len(self.rows)
        weights = [np.pad(target.weights, (0, more), constant_values=1)[:, None] for target in self.targets]
        return np.hstack([probabilities, *weights], dtype=np.float32)

    def with_settings(self, **changes: object) -> "Plan":
        return replace(
            self, initialization=replace(self.initialization, settings=self.settings.model_copy(update=changes))
        )

    def with_findings(self, findings: list[Finding]) -> "Plan":
        return replace(self, findings=[*self.findings, *findings])

    def with_weights(self, weights: np.ndarray) -> "Plan":
        return replace(self, rows=replace(self.rows, weights=weights))

    def with_rows(self, texts: list[Text], truth: LabelMatrix, source: Source, weight: float = 1) -> "Plan":
        """The plan with more training rows at its end, whose labels are `truth`."""
        added = Rows(
            texts, weights=np.full(len(texts), weight, np.float32), sources=np.full(len(texts), source, object)
        )
        return replace(
            self,
            rows=Rows.concat([self.rows, added]),
            truth=self.truth.followed_by(truth),
            keys=np.append(self.keys, text_keys(texts)),
            training_rows=np.append(self.training_rows, len(self.rows) + np.arange(len(texts))),
            targets=[target.followed_by(truth) for target in self.targets],
        )

    def texts_of(self, rows: np.ndarray) -> list[Text]:
        return [self.texts[row] for row in rows.tolist()]

    def one_of_each_label(self, rows: np.ndarray) -> np.ndarray:
        """The first of `rows` for each label that is among them."""
        truth = self.truth.subset(rows)
        return rows[truth.rows[np.unique(truth.labels, return_index=True)[1]]]

    def rows_to_fit(self, fold: int) -> np.ndarray:
        """The training rows of the model that scores the fold with this number."""
        return np.setdiff1d(self.training_rows, (self.held_back or self.folds)[fold])

    def side_texts(self, fold: int) -> list[Text]:
        return [text for side in self.side_rows if side.fold == fold for text in side.texts]

    def in_row_order(self, by_fold: list[np.ndarray]) -> np.ndarray:
        """Join one array for each fold into one array in the order of `validation_rows`."""
        return np.concatenate(by_fold)[np.argsort(np.concatenate(self.folds))]

    def place(self, row: int) -> str:
        for data in self.datasets:
            if row < len(data):
                return data.place(row)
            row -= len(data)
        return "a label's description" if row < len(self.described_rows) else "a text that a model labelled"

    def describe(self) -> str:
        held_out = f"{len(self.validation_rows):,} more validate" if len(self.validation_rows) else "none validate"
        if self.rows.times is not None and len(self.validation_rows):
            held_out = f"{len(self.validation_rows):,} of the latest validate"
        if self.cross_validates:
            held_out = f"they validate in {len(self.folds)} folds"
        elif apart := self.own_row_count - np.isin(np.arange(self.own_row_count), self._used_rows).sum():
            held_out += f", and {apart:,} are set aside"
        rows = f"{len(self.stream.split):,} streamed" if self.stream else f"{len(self.training_rows):,}"
        if described := int(np.count_nonzero(self.weights[self.described_rows])):
            labels = f"{described:,} names and descriptions of {len(self.space.classes):,} labels"
            return f"{len(self.datasets[0]):,} rows and {labels}"
        rows = f"{len(self.training_rows) - len(self.described_rows):,}" if len(self.described_rows) else rows
        targets = f" of {len(self.targets)} targets" * bool(self.targets)
        return f"{rows} rows with {len(self.space.classes):,} labels{targets}; {held_out}"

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
        if self.targets:
            data["weights"] = digest(data["weights"], *(target.weights for target in self.targets))
        if columns := self.rows.columns:
            own = [{name: values[row] for name, values in columns.items()} for row in range(self.own_row_count)]
            data["feature columns"] = digest(own + [None] * (count - len(own)))
        if "label_paths" in self.layout:
            data["parents"] = digest(self.layout["label_paths"])
        if self.unlabelled:
            data["unlabelled texts"] = digest(self.unlabelled)
        if self.base_model:
            data["parent"] = self.base_model.record["checksum"]
        if self.stream:
            data["texts"] = digest(data["texts"], self.stream.corpus.content_digest)
        return run_fingerprint(self.initialization, data)

    def tokenizer(self, rows: np.ndarray) -> Tokenizer:
        """The tokenizer for a network that trains on these rows."""
        return self.stream.tokens.tokenizer if self.stream else self.initialization.tokenizer(self.texts_of(rows))

    @property
    def _used_rows(self) -> np.ndarray:
        return np.append(self.training_rows, self.validation_rows)
