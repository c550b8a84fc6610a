"""Checks the data and splits it, before TensorFlow is imported or anything is written."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from textclf.errors import InputError, SettingsError
from textclf.evaluation.data_checks import check_data, check_overlap, text_keys
from textclf.evaluation.metrics import unknown_label_findings
from textclf.findings import Finding
from textclf.readers import Text
from textclf.runtime.arguments import Labels
from textclf.runtime.examples import Examples
from textclf.runtime.tasks import Assignments, Task
from textclf.settings import Settings
from textclf.training.identity import digest, run_identity
from textclf.training.split import held_out_rows
from textclf.training.start import Start, find_start

# Fewer held-out rows than this say too little to be worth taking from training.
MIN_VALIDATION_ROWS = 10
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
    validation_rows: np.ndarray
    findings: list[Finding] = field(default_factory=list)

    @property
    def settings(self) -> Settings:
        return self.start.settings

    def place(self, row: int) -> str:
        count = len(self.sources[0].texts)
        return self.sources[0].place(row) if row < count else self.sources[1].place(row - count)

    def describe(self) -> str:
        held_out = f"{len(self.validation_rows):,} more validate" if len(self.validation_rows) else "none validate"
        return f"{len(self.training_rows):,} rows with {len(self.task.classes):,} labels; {held_out}"

    def identity(self) -> dict[str, Any]:
        data = {
            "texts": digest(*(self.texts[start : start + 4096] for start in range(0, len(self.texts), 4096))),
            "labels": digest(self.truth.names, self.truth.rows, self.truth.labels),
            "weights": digest(self.weights),
            "validation rows": digest(self.validation_rows),
        }
        return run_identity(self.start, data)


def plan_run(
    settings: Settings,
    data: Examples,
    validation: Examples | None = None,
    min_validation_rows: int = MIN_VALIDATION_ROWS,
) -> Plan:
    if not data.texts:
        raise InputError(f"{data.name}: there are no rows to train on. Give at least one text for each of two labels.")
    task = Task.from_labels(data.labels)
    truth = task.assign(data.labels)
    _check_classes(data, task)
    keys, count = text_keys(data.texts), len(data.texts)
    weights = _weights(settings, data, task, truth)
    findings = check_data(data.texts, data.labels.values, place=data.place, keys=keys)
    if validation is None:
        # One sentence with several aspects would otherwise be on both sides.
        links = [keys if isinstance(data.texts[0], str) else text_keys(text[0] for text in data.texts)]
        links += [] if data.groups is None else [np.array(data.groups, dtype=object)]
        held_out = held_out_rows(truth, links, settings.validation_fraction, settings.seed)
        # A weight of 0 is scikit-learn's way to drop a row, so such a row must not choose the best epoch.
        held_out = held_out[weights[held_out] > 0]
        if settings.validation_fraction and len(held_out) < min_validation_rows:
            findings.append(_too_few_rows(data, len(held_out)))
            held_out = held_out[:0]
        elif 0 < len(held_out) < MIN_VALIDATION_ROWS:
            message = f"Only {len(held_out)} of {count} rows are held out, so validation scores say little. Add rows."
            findings.append(Finding("few_validation_rows", message))
        kept = np.setdiff1d(np.arange(count), held_out)
        return Plan(
            find_start(settings, data.texts), task, [data], data.texts, truth, weights, keys, kept, held_out, findings
        )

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
        find_start(settings, data.texts),
        task,
        [data, validation],
        data.texts + validation.texts,
        truth,
        # Validation rows are trained on only in a refit.
        np.concatenate([weights, _weights(settings, validation, task, extra)]),
        np.concatenate([keys, extra_keys]),
        np.arange(count),
        np.arange(count, total),
        findings,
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
    weights = np.ones(truth.row_count) if data.weights is None else data.weights.copy()
    if settings.class_weight != "none":
        by_class = np.ones(len(truth.names))
        if settings.class_weight == "balanced":
            counts = truth.counts()
            by_class = counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
        else:
            named = task.assign(Labels(list(settings.class_weight), multi_label=False))
            if unknown := named.names[len(task.classes) :]:
                raise SettingsError(
                    f"class_weight names {unknown[0]!r}, which is not a label in {data.name}. Remove it."
                )
            by_class[named.labels] = list(settings.class_weight.values())
        label_counts = np.bincount(truth.rows, minlength=truth.row_count)
        sums = np.bincount(truth.rows, weights=by_class[truth.labels], minlength=truth.row_count)
        weights *= np.where(label_counts > 0, sums / np.maximum(label_counts, 1), 1)
    if not weights.any():
        raise InputError(f"{data.name}: every row has weight 0, so nothing would be learned. Check the weights.")
    weights /= weights.max()
    return (weights / weights.mean()).astype(np.float32)


def _too_few_rows(data: Examples, held_out: int) -> Finding:
    return Finding(
        "no_validation",
        f"Too few rows to validate: only {held_out} of {len(data.texts):,} could be held out. All rows are used for a "
        "fixed number of steps, and there is no validation score. Add rows, or evaluate on other data.",
    )
