"""Scores the model that labelled some rows, on texts that people have labelled too."""

from collections.abc import Sequence

from textclf.evaluation.intervals import wilson
from textclf.model.records import Estimate
from textclf.readers.labels.keys import spelling_key


def teacher_score(answers_and_labels: Sequence[tuple[object, object]]) -> Estimate | None:
    """The share of its answers that are the people's labels, all of them where a row has several. None is wrong."""
    if not answers_and_labels:
        return None
    right = sum(answer is not None and _as_set(answer) == _as_set(label) for answer, label in answers_and_labels)
    score, rows = right / len(answers_and_labels), len(answers_and_labels)
    return Estimate(score=score, interval=list(wilson(score, rows)), rows=rows)


def _as_set(labels: object) -> set[str]:
    return set(map(spelling_key, labels if isinstance(labels, list) else [labels]))
