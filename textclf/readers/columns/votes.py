"""Gives each task of an annotation tool one answer to each question: that of the majority."""

import ast
import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest

from textclf.readers.columns.names import is_identifier, is_sure_label, label_rank, text_rank
from textclf.readers.columns.own_files import PREDICTED_FROM
from textclf.readers.columns.profile import Profile
from textclf.readers.corpus import Cell
from textclf.readers.options import Request
from textclf.readers.table import Table, cell_text

#: What one person chose, in sorted order. It is empty if they submitted the task and chose nothing.
Answer = tuple[str, ...]

LABEL_STUDIO = "label-studio"
NOT_ANNOTATED = "not annotated"
SAME_TASK = "another answer to the same task"
_NO_MAJORITY = "its annotations disagree, with no majority"
# The columns that Label Studio's CSV and JSON-MIN add to every annotation.
_ABOUT_ANNOTATION = {"annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"}
_NOT_SUBMITTED = ("draft", "discarded")


def count_votes(table: Table, request: Request) -> None:
    """Put the majority's answers in the columns of a tool's questions, and list these in `table.questions`."""
    names = table.names
    if not names or table.fixed or request.from_fit:
        return
    if {"id", "annotator", "annotation_id"} <= set(names) and not request.predicting:
        table.format = LABEL_STUDIO
        # An imported id replaces the task's own, and need not be unique.
        tasks = rows_by_task(table, [c for c, name in enumerate(names) if name == "id" or text_rank(name) is not None])
        merge_tasks(table, tasks, [column for column in range(len(names)) if _may_be_question(table, column, tasks)])
        return
    has_labels = table.format != LABEL_STUDIO and any(map(is_sure_label, names))
    for column, name in enumerate(list(names)):
        is_wanted = not has_labels or is_sure_label(name) or name in request.expected_names
        if (ballots := _ballots(table, names, column, is_wanted)) is not None:
            _decide(table, column, ballots)
            question = name.removeprefix("responses.").removesuffix(".responses")
            if question != name and question in names:
                names[names.index(question)] = f"imported.{question}"
            names[column] = question


def rows_by_task(table: Table, columns: list[int]) -> list[list[int]]:
    """For exports with a row for each annotation. `columns` identify the task."""
    tasks = defaultdict[object, list[int]](list)
    for row, task in enumerate(zip(*map(table.strings, columns), strict=True)):
        tasks[task if any(task) else row].append(row)
    return list(tasks.values())


def merge_tasks(table: Table, tasks: list[list[int]], questions: list[int]) -> None:
    """Keep each task's first row, with the majority's answers."""
    ballots = {c: [[answer_of(table.columns[c][row]) for row in rows] for rows in tasks] for c in questions}
    table.drop({row: SAME_TASK for rows in tasks for row in rows[1:]})
    for column in questions:
        _decide(table, column, ballots[column])


def answer_of(value: Cell) -> Answer:
    """From a label, a list of them, or Label Studio's choices, taxonomy or rating, which may be written as JSON."""
    if isinstance(value, str) and value.startswith(('{"', '["', "[{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0]
    if isinstance(value, dict):
        value = value.get("choices") or value.get("taxonomy") or value.get("rating")
    chosen = value if isinstance(value, list) else [value]
    labels = (" > ".join(map(str, item)) if isinstance(item, list) else cell_text(item) for item in chosen)
    return tuple(sorted({label for label in labels if label.strip()}))


def _decide(table: Table, column: int, ballots: Sequence[Sequence[Answer]]) -> None:
    # Only where a task can have several labels is choosing none of them an answer.
    is_multi_label = any(len(answer) > 1 for answers in ballots for answer in answers)
    cells: list[Cell] = []
    undecided = {}
    for line, answers in zip(table.origin.lines, ballots, strict=True):
        winner = _majority(answers) if answers else None
        if winner is None or not (winner or is_multi_label):
            undecided[line] = _NO_MAJORITY if answers and winner is None else NOT_ANNOTATED
            cells.append(None)
        else:
            cells.append(list(winner) if is_multi_label else winner[0])
    table.columns[column], table.typed = cells, True
    table.questions[column] = undecided


def _majority(answers: Sequence[Answer]) -> Answer | None:
    """The commonest answer, or failing that the labels that most people chose."""
    (first, most), *others = Counter(answers).most_common(2)
    if not others or others[0][1] < most:
        return first
    votes = Counter(label for answer in answers for label in answer)
    if any(2 * count == len(answers) for count in votes.values()):
        return None
    return tuple(sorted(label for label, count in votes.items() if 2 * count > len(answers))) or None


def _may_be_question(table: Table, column: int, tasks: list[list[int]]) -> bool:
    """Label Studio's flat exports do not say which columns were imported, and which were answered."""
    name = (table.names or [])[column]
    if name in (*_ABOUT_ANNOTATION, PREDICTED_FROM) or is_identifier(name) or text_rank(name) is not None:
        return False
    cells = table.strings(column)
    found = Profile([cells[rows[0]] for rows in tasks[:3000]])
    varies = any(cells[row] != cells[rows[0]] for rows in tasks for row in rows[1:])
    has_choices = any(cell.startswith('{"choices"') for cell in cells)
    return varies or has_choices or label_rank(name) is not None or (found.label_like and found.distinct > 1)


def _ballots(table: Table, names: list[str], column: int, is_wanted: bool) -> list[list[Answer]] | None:
    """Each row's answers, if the column's cells list them person by person."""
    cells, name = table.columns[column], names[column]
    if name.endswith(".responses") and f"{name}.users" in names:
        # Argilla's flattened records have the values in one list, and their statuses in another.
        statuses = table.columns[names.index(f"{name}.status")] if f"{name}.status" in names else [None] * len(cells)
        rows = (zip_longest(_items(cell), _items(status)) for cell, status in zip(cells, statuses, strict=True))
        return [[answer_of(value) for value, status in row if status not in _NOT_SUBMITTED] for row in rows]
    first = next((cell for cell in cells if isinstance(cell, str) or cell), None) if table.typed else None
    if not isinstance(first, list) or not isinstance(vote := first[0], dict) or "start_offset" in vote:
        return None
    if not (vote.keys() & {"user", "user_id"} and vote.keys() & {"value", "label"}):
        return None
    # Argilla's answers have a status. Other lists of people, such as reactions, do not outrank a column of labels.
    return list(map(_answers_by_person, cells)) if is_wanted or "status" in vote else None


def _answers_by_person(cell: Cell) -> list[Answer]:
    """doccano lists each label that a person chose, and Argilla each person's whole answer."""
    chosen = defaultdict[str, set[str]](set)
    for vote in _items(cell):
        if isinstance(vote, dict) and vote.get("status") not in _NOT_SUBMITTED:
            person = cell_text(vote.get("user_id", vote.get("user")))
            chosen[person].update(answer_of(vote.get("value", vote.get("label"))))
    return [tuple(sorted(labels)) for labels in chosen.values()]


def _items(cell: Cell) -> list[Cell]:
    """A list, which in a CSV is spelled as Python or NumPy prints it."""
    if isinstance(cell, str):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            cell = ast.literal_eval(re.sub(r"(?<=['\d])\s+(?=')", ",", cell))
    return cell if isinstance(cell, list) else []
