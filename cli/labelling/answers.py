"""Records what people and models answer, and decides each text's label from all its answers."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from textclf.errors import InputError
from textclf.readers.columns.names import BY_A_MODEL

from .labels import LabelList
from .project import Project, now

#: "settle" is a decision by someone who has seen the earlier answers. It outweighs them, and is no part of agreement.
Kind = Literal["label", "skip", "settle"]
#: Why the text was shown. Only a "random" one measures the model. The last two are for labels from a file.
Reason = Literal["random", "uncertain", "new label", "in turn", "shared", "searched", "reviewed", "given", "picked"]

#: Texts whose lot is below this are kept for drawing at random. Nothing picks among them, so they stay a fair sample.
RANDOM_SHARE = 0.15


class Answer(NamedTuple):
    text: int
    who: str
    kind: Kind
    labels: Sequence[int]
    reason: Reason
    # Made up by the page, so that an answer which is sent again is not recorded again.
    request: str | None = None


def record(project: Project, labels: LabelList, answer: Answer) -> None:
    with project.writing():
        if answer.request and project.value("SELECT 1 FROM answers WHERE request = ?", answer.request):
            return
        lot, chosen = _lot_of(project, answer.text), labels.present(answer.labels)
        if answer.kind != "skip" and len(chosen) != 1 and not project.setting("multi_label"):
            raise InputError("In this project a text has one label. Choose one, or skip the text.")
        if answer.reason == "random" and lot >= RANDOM_SHARE:
            raise InputError("This text was not drawn at random. Reload the page.")
        stored = None if answer.kind == "skip" else json.dumps(chosen)
        values = answer.text, answer.who, now(), answer.kind, stored, answer.reason, answer.request
        project.rows("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL)", *values)
        decide(project, labels, answer.text)
        project.revise()


def undo(project: Project, labels: LabelList, who: str) -> sqlite3.Row | None:
    """Takes back this person's last answer, and gives it. It stays in the file, with the time of its undoing."""
    with project.writing():
        query = "SELECT * FROM answers WHERE who = ? AND undone IS NULL AND request NOT NULL ORDER BY id DESC LIMIT 1"
        for last in project.rows(query, who):
            project.rows("UPDATE answers SET undone = ? WHERE id = ?", now(), last["id"])
            decide(project, labels, last["text_id"])
            project.revise()
            return last
    return None


def write_note(project: Project, who: str, text: int, note: str) -> None:
    with project.writing():
        _lot_of(project, text)
        if project.rows(
            "UPDATE texts SET note = nullif(?1, '') WHERE id = ?2 AND coalesce(note, '') != ?1 RETURNING 1", note, text
        ):
            project.log(who, "note", text=text, note=note)


def merge_labels(project: Project, who: str, label: int, into: int) -> None:
    """People who disagreed only between the two then agree."""
    with project.writing():
        LabelList(project).merge(who, label, into)
        labels = LabelList(project)
        query = """SELECT DISTINCT text_id FROM answers, json_each(answers.labels)
            WHERE value IN (SELECT id FROM labels WHERE merged_into = ?)"""
        for (text,) in project.rows(query, *labels.present([into])):
            decide(project, labels, text)


def set_multi_label(project: Project, who: str, is_multi_label: bool) -> None:
    with project.writing():
        if not is_multi_label and project.value(
            "SELECT 1 FROM answers WHERE json_array_length(labels) != 1 AND undone IS NULL"
        ):
            raise InputError("Some texts have been given several labels or none, so the project must allow that.")
        project.change_setting(who, "multi_label", is_multi_label)


def standing(answers: Iterable[sqlite3.Row]) -> list[sqlite3.Row]:
    """Of one text's answers, oldest first, each person's last. A skip takes back no label."""
    latest: dict[object, sqlite3.Row] = {}
    for answer in answers:
        # Rows of a file that names nobody may be by different people.
        person = answer["who"] or answer["id"]
        if answer["kind"] != "skip" or person not in latest:
            latest[person] = answer
    return sorted(latest.values(), key=lambda answer: answer["id"])


def answers_for(project: Project, text: int) -> list[sqlite3.Row]:
    return project.rows("SELECT * FROM answers WHERE text_id = ? AND undone IS NULL ORDER BY id", text)


def decide(project: Project, labels: LabelList, text: int) -> None:
    """A settlement comes first, then a majority of people. A model's label stands only until a person answers."""

    def chosen(answer: sqlite3.Row | None) -> str | None:
        return json.dumps(labels.present(json.loads(answer["labels"]))) if answer and answer["labels"] else None

    answers = answers_for(project, text)
    model = next((answer for answer in reversed(answers) if answer["who"].startswith(BY_A_MODEL)), None)
    by_people = [answer for answer in answers if not answer["who"].startswith(BY_A_MODEL)]
    votes = [answer for answer in standing(by_people) if answer["kind"] != "skip"]
    first = next((answer for answer in by_people if answer["kind"] != "skip"), None)
    deciding = [answer for answer in by_people if answer["kind"] == "settle"][-1:]
    if deciding:
        status = "settled"
    elif votes:
        commonest = Counter(map(chosen, votes)).most_common(1)[0][0]
        agreeing = [answer for answer in votes if chosen(answer) == commonest]
        status, deciding = ("labelled", agreeing) if 2 * len(agreeing) > len(votes) else ("disputed", [])
    elif by_people:
        status = "skipped"
    else:
        status, deciding = ("model", [model]) if model and model["labels"] else ("open", [])
    # A text that was drawn at random measures the model even if it was skipped at first, as the hard ones are.
    project.rows(
        """UPDATE texts SET status = ?, labels = ?, labelled_by = ?, reason = ?, first_answer = ?, model = ?,
        model_labels = ? WHERE id = ?""",
        status,
        chosen(deciding[0]) if deciding else None,
        ", ".join(filter(None, (answer["who"] for answer in deciding))) or None,
        first and ("random" if any(answer["reason"] == "random" for answer in by_people) else first["reason"]),
        first and first["id"],
        model and model["who"],
        chosen(model),
        text,
    )


def _lot_of(project: Project, text: int) -> float:
    if (lot := project.value("SELECT lot FROM texts WHERE id = ?", text)) is None:
        raise InputError(f"The project has no text number {text}. Reload the page.")
    return float(lot)
