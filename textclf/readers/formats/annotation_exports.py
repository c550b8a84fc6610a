"""Understands what Label Studio and Prodigy record about each answer."""

import json
from collections import Counter

from textclf.errors import InputError
from textclf.readers.corpus import Cell
from textclf.readers.options import Request
from textclf.readers.table import Table

#: A JSON object.
Record = dict[str, Cell]

_PRODIGY_ANSWERS = {"accept": None, "reject": "rejected in Prodigy", "ignore": "ignored in Prodigy"}


def is_label_studio(records: list[Record]) -> bool:
    return all(isinstance(task.get("data"), dict) for task in records) and any(
        isinstance(task.get("annotations", task.get("completions")), list) for task in records
    )


def from_label_studio(tasks: list[Record]) -> tuple[list[Record], dict[int, str]]:
    """Flat records, with a column per question, and the tasks that have no usable answer."""
    records, unanswered = [], {}
    imported = _objects([task["data"] for task in tasks])
    fields = {key for data in imported for key in data}
    for row, task in enumerate(tasks):
        annotations = [
            a for a in _objects(task.get("annotations", task.get("completions"))) if not a.get("was_cancelled")
        ]
        annotations = [annotation for annotation in annotations if annotation.get("ground_truth")] or annotations
        answers = [answer for answer in map(_answers, annotations) if answer]
        votes = Counter(json.dumps(answer, sort_keys=True) for answer in answers).most_common(2)
        record = dict(imported[row])
        if not votes:
            unanswered[row] = "not annotated in Label Studio"
        elif len(votes) == 2 and votes[0][1] == votes[1][1]:
            unanswered[row] = "its annotations disagree, with no majority"
        else:
            answer = json.loads(votes[0][0])
            for question, choices in answer.items():
                # The answer is the label, even if the imported data had a column of that name.
                record[f"annotation.{question}" if question in fields else question] = choices
        records.append(record)
    asked = {key for record in records for key in record} - fields
    if len(asked) == 1:
        records = [_as_label(record, next(iter(asked))) for record in records]
    return records, unanswered


def mark_prodigy_answers(table: Table, request: Request) -> None:
    """In Prodigy, `label` is only the question that was asked; `answer` says whether it applies."""
    names = table.names or []
    if "answer" not in names or not {"label", "accept", "_task_hash"} & set(names):
        return
    answers = table.strings(names.index("answer"))
    if not set(answers) <= {*_PRODIGY_ANSWERS, ""} or not any(answers):
        return
    table.format = "prodigy"
    chosen = request.label_column or next(iter(request.like.get("label_columns", ())), None)
    by_answer = str(chosen).lower() in ("answer", str(names.index("answer") + 1))
    binary = "accept" not in names and "reject" in answers
    if binary and not chosen and not request.predicting:
        raise InputError(
            f"{table.name}: in this Prodigy export 'label' is the question and 'answer' is the verdict. Add "
            "--label-column answer to learn accept against reject, or --label-column label to use only the "
            "accepted rows."
        )
    for row, answer in enumerate(answers):
        if (reason := _PRODIGY_ANSWERS.get(answer)) and not (by_answer and answer == "reject"):
            table.unanswered[row] = reason


def _objects(value: Cell) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _answers(annotation: Record) -> dict[str, list[str]]:
    answers = {}
    for result in _objects(annotation.get("result")):
        value = result.get("value")
        if not isinstance(value, dict) or "start" in value:
            continue
        chosen = value.get("choices") or value.get("taxonomy") or value.get("rating")
        if chosen is not None:
            paths = chosen if isinstance(chosen, list) else [chosen]
            names = (" > ".join(map(str, path)) if isinstance(path, list) else str(path) for path in paths)
            answers[str(result.get("from_name", "label"))] = sorted(names)
    return answers


def _as_label(record: Record, question: str) -> Record:
    """With one question, its answers are the labels, whatever the question and the data's columns are called."""
    renamed = {question: "label", "label": "imported.label"} if question != "label" else {}
    return {renamed.get(key, key): value for key, value in record.items()}
