"""Checks the data and splits it, before TensorFlow is imported or anything is written."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from textclf import recipe
from textclf.errors import InputError, SettingsError
from textclf.evaluation.data_checks import check_data, check_overlap, text_keys
from textclf.evaluation.metrics import unknown_label_findings
from textclf.findings import Finding
from textclf.readers import Text
from textclf.runtime.arguments import Labels
from textclf.runtime.examples import Examples
from textclf.runtime.tasks import Assignments, Task
from textclf.settings import OWN_BUILDER, Settings
from textclf.streaming.stream import Stream
from textclf.text.tokenizer import Tokenizer
from textclf.training.identity import digest, run_identity
from textclf.training.split import fold_rows, held_out_rows
from textclf.training.start import Start, find_start

# Fewer held-out rows than this say too little to be worth taking from training.
MIN_VALIDATION_ROWS = 10
# With fewer rows than this, the trainers that can afford it cross-validate.
_FEW_ROWS, _FOLDS = 1500, 5
_LOOP_SETTINGS = (
    *("epochs", "min_epochs", "min_steps", "max_steps", "batch_size", "accumulation_steps", "length_pool", "patience"),
    *("learning_rate", "layer_decay", "schedule", "warmup_fraction", "optimizer", "epsilon", "weight_decay"),
    *("clip_norm", "label_smoothing", "monitor", "tokenizer", "vocabulary_size"),
)
_UNIQUE_LABEL_SHARE = 0.9
_ROWS_TO_JUDGE_UNIQUENESS = 20


@dataclass(frozen=True)
class Plan:
    """A run's rows, the validation file's last, and which of them train and which validate."""

    start: Start
    task: Task
    sources: list[Examples]
    texts: list[Text]
    truth: Assignments
    weights: np.ndarray
    keys: np.ndarray
    training_rows: np.ndarray
    # The validation rows: none, one set that is held out, or several that take turns and are also training rows.
    folds: list[np.ndarray]
    findings: list[Finding] = field(default_factory=list)
    # By the clock that processes share. A search's budget runs from here.
    started: float = field(default_factory=time.time)
    # For data too large for memory: all of it, of which the rows above are a sample.
    stream: Stream | None = None

    @property
    def settings(self) -> Settings:
        return self.start.settings

    @property
    def cross_validates(self) -> bool:
        return len(self.folds) > 1

    @cached_property
    def validation_rows(self) -> np.ndarray:
        return np.sort(np.concatenate([self.training_rows[:0], *self.folds]))

    @property
    def can_judge(self) -> bool:
        """Whether there are enough validation rows with known labels to fit or choose anything by."""
        return len(np.intersect1d(self.validation_rows, self.labelled_rows)) >= MIN_VALIDATION_ROWS

    @cached_property
    def labelled_rows(self) -> np.ndarray:
        """All rows, except those of a validation file with a label that training never saw, which have no target."""
        return np.setdiff1d(np.arange(len(self.texts)), self.truth.rows[self.truth.labels >= len(self.task.classes)])

    @property
    def final_rows(self) -> np.ndarray:
        """The rows that a quick trainer ends on: the user's data, and for a refit the validation file too."""
        return self.labelled_rows if self.settings.refit else np.arange(len(self.sources[0].texts))

    @cached_property
    def targets(self) -> np.ndarray:
        return self.task.targets(self.truth)

    def with_settings(self, **changes: Any) -> "Plan":
        return replace(self, start=replace(self.start, settings=self.settings.model_copy(update=changes)))

    def one_of_each_label(self, rows: np.ndarray) -> np.ndarray:
        """The first of `rows` for each label that is among them."""
        truth = self.truth.subset(rows)
        return rows[truth.rows[np.unique(truth.labels, return_index=True)[1]]]

    def in_row_order(self, by_fold: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(by_fold)[np.argsort(np.concatenate(self.folds))]

    def place(self, row: int) -> str:
        count = len(self.sources[0].texts)
        return self.sources[0].place(row) if row < count else self.sources[1].place(row - count)

    def describe(self) -> str:
        held_out = f"{len(self.validation_rows):,} more validate" if len(self.validation_rows) else "none validate"
        if self.cross_validates:
            held_out = f"they validate in {len(self.folds)} folds"
        rows = f"{len(self.stream.split):,} streamed" if self.stream else f"{len(self.training_rows):,}"
        return f"{rows} rows with {len(self.task.classes):,} labels; {held_out}"

    def identity(self) -> dict[str, Any]:
        data = {
            "texts": digest(*(self.texts[start : start + 4096] for start in range(0, len(self.texts), 4096))),
            "labels": digest(self.truth.names, self.truth.rows, self.truth.labels),
            "weights": digest(self.weights),
            "validation rows": digest(self.validation_rows),
        }
        if self.stream:
            data["texts"] = digest(data["texts"], self.stream.corpus.entry.facts["content"])
        return run_identity(self.start, data)

    def tokenizer(self, rows: np.ndarray) -> Tokenizer:
        """That of a network which trains on these rows."""
        return self.stream.tokens.tokenizer if self.stream else self.start.tokenizer([self.texts[row] for row in rows])


def plan_run(
    settings: Settings,
    data: Examples,
    validation: Examples | None = None,
    min_validation_rows: int = MIN_VALIDATION_ROWS,
    started: float | None = None,
    always_fold: bool = False,
) -> Plan:
    started = started or time.time()
    if not data.texts:
        raise InputError(f"{data.name}: there are no rows to train on. Give at least one text for each of two labels.")
    task = Task.from_labels(data.labels)
    truth = task.assign(data.labels)
    _check_classes(data, task)
    keys, count = text_keys(data.texts), len(data.texts)
    weights = _weights(settings, data, task, truth)
    findings = check_data(data.texts, data.labels.values, place=data.place, keys=keys)
    findings += _unused_settings(settings)
    before = time.time()
    start = find_start(settings, data.texts)
    # A download does not count against a time budget.
    started += time.time() - before
    findings += start.vectors.findings() if start.vectors else []
    if validation is None:
        # One sentence with several aspects would otherwise be on both sides.
        links = [keys if isinstance(data.texts[0], str) else text_keys(text[0] for text in data.texts)]
        links += [] if data.groups is None else [np.array(data.groups, dtype=object)]
        if always_fold or (settings.trainer != "loop" and settings.validation_fraction and count < _FEW_ROWS):
            folds = fold_rows(truth, links, _FOLDS, settings.seed)
        else:
            folds = [held_out_rows(truth, links, settings.validation_fraction, settings.seed)]
        # A weight of 0 is scikit-learn's way to drop a row, so such a row must not choose the best epoch.
        folds = [rows for fold in folds if len(rows := fold[weights[fold] > 0])]
        held_out = np.concatenate([np.arange(0), *folds])
        if settings.validation_fraction and len(held_out) < min_validation_rows:
            findings.append(_too_few_rows(data, len(held_out)))
            folds = []
        elif 0 < len(held_out) < MIN_VALIDATION_ROWS:
            message = f"Only {len(held_out)} of {count} rows are held out, so validation scores say little. Add rows."
            findings.append(Finding("few_validation_rows", message))
        kept = np.setdiff1d(np.arange(count), folds[0]) if len(folds) == 1 else np.arange(count)
        return Plan(start, task, [data], data.texts, truth, weights, keys, kept, folds, findings, started)

    extra, extra_keys = task.assign(validation.labels), text_keys(validation.texts)
    if validation.texts and isinstance(validation.texts[0], str) != isinstance(data.texts[0], str):
        raise InputError(f"Only one of {data.name} and {validation.name} has pairs of texts. Give both in one form.")
    if not (extra.labels < len(task.classes)).any():
        raise InputError(
            f"{validation.name}: no row has a label that occurs in {data.name}, so it cannot validate the model. "
            "Check its label column."
        )
    findings += unknown_label_findings(task, extra) + check_overlap(extra_keys, keys, validation.name, data.name)
    total = count + extra.row_count
    truth = Assignments(
        np.concatenate([truth.rows, extra.rows + count]),
        np.concatenate([truth.labels, extra.labels]),
        total,
        extra.names,
    )
    return Plan(
        start,
        task,
        [data, validation],
        data.texts + validation.texts,
        truth,
        # Validation rows are trained on only in a refit.
        np.concatenate([weights, _weights(settings, validation, task, extra)]),
        np.concatenate([keys, extra_keys]),
        np.arange(count),
        [np.arange(count, total)],
        findings,
        started,
    )


def _check_classes(data: Examples, task: Task) -> None:
    rows, classes = len(data.texts), task.classes
    if not classes:
        raise InputError(f"{data.name}: no row has a label. Check the label column.")
    if len(classes) == 1 and all(label != [] for label in data.labels.values):
        raise InputError(
            f"{data.name}: every row has the label {classes[0]!r:.60}, so there is nothing to tell apart. "
            "Add rows of another class, or check the label column."
        )
    if not data.labels.multi_label and rows >= _ROWS_TO_JUDGE_UNIQUENESS and len(classes) > _UNIQUE_LABEL_SHARE * rows:
        raise InputError(
            f"{data.name}: {rows:,} rows have {len(classes):,} different labels, such as {classes[0]!r:.60}. They look "
            "like ids or texts, not classes. Check the label column."
        )
    if not any((text if isinstance(text, str) else "".join(text)).strip() for text in data.texts):
        raise InputError(f"{data.name}: every text is empty. Check the text column.")


def _weights(settings: Settings, data: Examples, task: Task, truth: Assignments) -> np.ndarray:
    """Each row's weight: its own, times the mean weight of its labels. The mean over rows is 1."""
    weights = row_weights(class_weights(settings, data.name, task, truth.counts()), truth)
    weights *= 1 if data.weights is None else data.weights
    if not weights.any():
        raise InputError(f"{data.name}: every row has weight 0, so nothing would be learned. Check the weights.")
    weights /= weights.max()
    return (weights / weights.mean()).astype(np.float32)


def class_weights(settings: Settings, data_name: str, task: Task, counts: np.ndarray) -> np.ndarray | None:
    if settings.class_weight == "none":
        return None
    if settings.class_weight == "balanced":
        return counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    by_class, named = np.ones(len(counts)), task.assign(Labels(list(settings.class_weight), multi_label=False))
    if unknown := named.names[len(task.classes) :]:
        raise SettingsError(f"class_weight names {unknown[0]!r}, which is not a label in {data_name}. Remove it.")
    by_class[named.labels] = list(settings.class_weight.values())
    return by_class


def row_weights(by_class: np.ndarray | None, truth: Assignments) -> np.ndarray:
    if by_class is None:
        return np.ones(truth.row_count)
    label_counts = np.bincount(truth.rows, minlength=truth.row_count)
    sums = np.bincount(truth.rows, weights=by_class[truth.labels], minlength=truth.row_count)
    return np.where(label_counts > 0, sums / np.maximum(label_counts, 1), 1)


def _unused_settings(settings: Settings) -> list[Finding]:
    if settings.trainer == "search" or settings.builder == OWN_BUILDER:
        return []
    names: tuple[str, ...] = _LOOP_SETTINGS
    if settings.trainer == "loop":
        names = () if settings.takes_encoder else ("max_rows", "inverse_penalty")
    usual = recipe.resolve(settings.builder, {"pretrained": settings.pretrained})
    unused = [name for name in names if getattr(settings, name) != getattr(usual, name)]
    how = "step by step, not by a solver" if settings.trainer == "loop" else "by a solver, not step by step"
    message = f"This model is fitted {how}, so {', '.join(unused)} will have no effect."
    return [Finding("unused_setting", message)] if unused else []


def _too_few_rows(data: Examples, held_out: int) -> Finding:
    return Finding(
        "no_validation",
        f"Too few rows to validate: only {held_out} of {len(data.texts):,} could be held out. All rows are used for a "
        "fixed number of steps, and there is no validation score. Add rows, or evaluate on other data.",
    )
