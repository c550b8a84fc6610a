"""Rows that a model labelled: they give way to people's labels, and validate only where people gave none."""

import logging
from dataclasses import dataclass

import numpy as np

from textclf.data.examples import Examples
from textclf.data.row_facts import text_key, text_keys
from textclf.evaluation.teacher import teacher_score
from textclf.findings import Finding
from textclf.model.records import Estimate
from textclf.training.spec import MIN_VALIDATION_ROWS

_TEACHER_NOT_MEASURED = Finding(
    "teacher_not_measured",
    "The model that labelled the rows has answered none of the texts that people labelled, so its own accuracy is "
    "unknown. To learn it, give those texts to textclf prelabel too.",
)


@dataclass(frozen=True)
class Teacher:
    """The model that labelled some of a run's rows."""

    # On the random rows that people labelled too, if there are any.
    accuracy: Estimate | None
    # Whether people labelled too few rows to validate, so that its labels stand in for theirs.
    validates: bool

    def findings(self) -> list[Finding]:
        return [] if self.accuracy or self.validates else [_TEACHER_NOT_MEASURED]


def teacher_of(data: Examples, validation: Examples | None) -> Teacher | None:
    if not data.rows.are_from("model").any():
        return None
    answers, measured, usable = dict[int, object](), dict[int, object](), 0
    for own in (data,) if validation is None else (data, validation):
        rows = list(zip(text_keys(own.rows.texts).tolist(), own.labels.values, strict=True))
        answers |= {rows[row][0]: rows[row][1] for row in np.flatnonzero(own.rows.are_from("model"))}
        answers |= {text_key(text): answer for text, answer in (own.about.model_answers or {}).items()}
        measured |= {rows[row][0]: rows[row][1] for row in np.flatnonzero(own.rows.is_representative)}
        usable = int(own.rows.is_representative.sum())
    pairs = [(answers[key], label) for key, label in measured.items() if key in answers and not data.labels.targets]
    return Teacher(teacher_score(pairs), validates=validation is None and usable < MIN_VALIDATION_ROWS)


def without_overruled(data: Examples, validation: Examples | None) -> Examples:
    """A model's row goes where people have labelled its text. It would contradict theirs, or give their answer away."""
    by_people = [
        text_keys(own.rows.texts)[~own.rows.are_from("model")] for own in (data, validation) if own is not None
    ]
    is_overruled = data.rows.are_from("model") & np.isin(text_keys(data.rows.texts), np.concatenate(by_people))
    if not is_overruled.any():
        return data
    message = "People labelled %s of the texts that a model did, and their labels are used."
    logging.getLogger("textclf").info(message, f"{is_overruled.sum():,}")
    return data.take(np.flatnonzero(~is_overruled))
