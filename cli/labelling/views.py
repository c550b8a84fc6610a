"""`Views`: what the page is shown of a project, as JSON."""

import json
import unicodedata
from collections import Counter
from functools import cached_property
from typing import Any, Literal

from textclf.readers.columns.names import BY_A_MODEL
from textclf.readers.table import cell_text, shorten

from .agreement import agreement
from .answers import RANDOM_SHARE, answers_for, standing
from .dealer import Deal
from .labels import LabelList
from .live_model import LiveModel
from .project import Project

Queue = Literal["disputes", "errors", "model", "skipped"]

_CHARACTERS_SHOWN, _CHARACTERS_LISTED, _RESULTS, _CHANGES = 20_000, 400, 50, 30


class Views:
    def __init__(self, project: Project, model: LiveModel) -> None:
        self._project, self._model = project, model
        self._reviewing: dict[str, int] = {}
        self._text_count = project.value("SELECT count(*) FROM texts")

    def state(self) -> dict[str, Any]:
        """What every answer to the page carries. `changes` tells it when to ask for the labels again."""
        project, last = self._project, self._model.round
        return {
            "texts": self._text_count,
            "labelled": project.value("SELECT count(*) FROM texts WHERE status IN ('labelled', 'settled')"),
            "disputes": project.value("SELECT count(*) FROM texts WHERE status = 'disputed'"),
            "changes": project.value("SELECT max(id) FROM changes"),
            "model": {
                "labels": last.labels,
                "is_current": last.revision == project.setting("revision"),
                "has_learned": last.revision >= 0 and not last.obstacle,
                "obstacle": last.obstacle,
                "score": last.score and last.score._asdict(),
                "vectors": self._model.vectors,
            },
        }

    def about(self) -> dict[str, Any]:
        counts = Counter[int]()
        query = "SELECT labels, count(*) FROM texts WHERE status IN ('labelled', 'settled') GROUP BY labels"
        for labels, count in self._project.rows(query):
            counts.update(dict.fromkeys(json.loads(labels), count))
        return {
            "id": self._project.setting("id"),
            "name": self._project.path.stem,
            "multi_label": bool(self._project.setting("multi_label")),
            "overlap": self._project.setting("overlap"),
            "labels": [
                label._asdict() | {"texts": counts[label.id]} for label in LabelList(self._project).by_id.values()
            ],
        }

    def card(self, deal: Deal) -> dict[str, Any]:
        """One text to label. Only in a search or a review does it have the answers so far."""
        (text,), labels = self._project.rows("SELECT * FROM texts WHERE id = ?", deal.text), LabelList(self._project)
        is_in_the_open = deal.reason in ("searched", "reviewed")
        answers = standing(answers_for(self._project, deal.text)) if is_in_the_open else []
        if text["lot"] < RANDOM_SHARE:
            # A model's label would sway a label that measures.
            answers = [answer for answer in answers if not answer["who"].startswith(BY_A_MODEL)]
        # `discover` and `suggest` keep a file's earlier labels in such a column.
        columns = {
            name: cell for name, cell in json.loads(text["columns"]).items() if not name.startswith("input_label")
        }
        return {
            "id": deal.text,
            "reason": deal.reason,
            "text": shorten(text["text"], _CHARACTERS_SHOWN),
            "pair": text["pair"] and shorten(text["pair"], _CHARACTERS_SHOWN),
            "columns": [[name, shorten(cell_text(cell), _CHARACTERS_LISTED)] for name, cell in columns.items()],
            "note": text["note"] or "",
            "suggested": labels.present(deal.pick.labels) if deal.pick else [],
            "likeliest": [[*labels.present([label]), score] for label, score in deal.pick.likeliest]
            if deal.pick
            else [],
            "labels": json.loads(text["labels"] or "[]") if answers else [],
            "answers": [
                {
                    "who": one["who"],
                    "time": one["time"],
                    "kind": one["kind"],
                    "labels": labels.present(json.loads(one["labels"] or "[]")),
                }
                for one in answers
            ],
        }

    def review(self, who: str, queue: Queue, position: int) -> dict[str, Any]:
        """The length of each queue, and a text of one of them: at this position among those that nobody else has."""
        query = "SELECT id FROM texts WHERE status = ? AND lot >= ? ORDER BY lot"
        # A model's label for a random text is never shown, since that text is labelled blind.
        statuses = {"disputes": ("disputed", 0.0), "model": ("model", RANDOM_SHARE), "skipped": ("skipped", 0.0)}
        counts = {name: self._project.value(f"SELECT count(*) FROM ({query})", *own) for name, own in statuses.items()}
        suspects = self._model.round.errors
        is_unchanged = "SELECT 1 FROM texts WHERE id = ? AND status = 'labelled' AND labels = ?"
        errors = [text for text, (labels, _) in suspects.items() if self._project.value(is_unchanged, text, labels)]
        counts["errors"] = len(errors)
        taken = {text for name, text in list(self._reviewing.items()) if name != who}
        first = f"{query} LIMIT {position + len(taken) + 1}"
        waiting = errors if queue == "errors" else [text for (text,) in self._project.rows(first, *statuses[queue])]
        if not (free := [text for text in waiting if text not in taken] or waiting):
            return {"counts": counts, "card": None}
        text = self._reviewing[who] = free[position % len(free)]
        suggested = LabelList(self._project).present(suspects[text][1]) if queue == "errors" else []
        return {"counts": counts, "card": self.card(Deal(text, "reviewed")) | {"suggested": suggested}}

    def by_words(self, words: str, label: int | None) -> dict[str, Any]:
        """The texts that have all the words, in the text or its note."""
        found = list(self._folded.items())
        if notes := dict(map(tuple, self._project.rows("SELECT id, note FROM texts WHERE note NOT NULL"))):
            found = [(number, f"{text} {_fold(notes[number])}" if number in notes else text) for number, text in found]
        for word in _fold(words).split():
            found = [(number, text) for number, text in found if word in text]
        numbers = [number for number, _ in found]
        if label is not None:
            query = (
                "SELECT texts.id FROM texts, json_each(labels) WHERE status IN ('labelled', 'settled') AND value = ?"
            )
            numbers = sorted({text for (text,) in self._project.rows(query, label)} & set(numbers))
        return {"total": len(numbers), "results": self._listed(numbers[:_RESULTS])}

    def by_likeness(self, words: str) -> dict[str, Any]:
        return {"searched": self._model.vectors, "results": self._listed(self._model.nearest(words, _RESULTS))}

    def progress(self) -> dict[str, Any]:
        people = """SELECT who, count(*) FILTER (WHERE kind != 'skip') AS labels,
            count(*) FILTER (WHERE kind = 'skip') AS skips, max(time) AS time
            FROM answers WHERE undone IS NULL AND instr(who, ?) != 1 GROUP BY who ORDER BY labels DESC"""
        unsettled = "SELECT count(*) FROM texts WHERE status IN ('skipped', 'disputed') AND lot < ?"
        changes = self._project.rows("SELECT * FROM changes ORDER BY id DESC LIMIT ?", _CHANGES)
        return {
            "scores": list(map(dict, self._project.rows("SELECT * FROM scores ORDER BY labels"))),
            "unsettled_random": self._project.value(unsettled, RANDOM_SHARE),
            "agreement": agreement(self._project),
            "people": list(map(dict, self._project.rows(people, BY_A_MODEL))),
            "changes": [dict(change) | {"detail": json.loads(change["detail"])} for change in changes],
        }

    @cached_property
    def _folded(self) -> dict[int, str]:
        rows = self._project.rows("SELECT id, text || coalesce(' ' || pair, '') FROM texts ORDER BY id")
        return {number: _fold(text) for number, text in rows}

    def _listed(self, numbers: list[int]) -> list[dict[str, Any]]:
        texts = [text for number in numbers for text in self._project.rows("SELECT * FROM texts WHERE id = ?", number)]
        return [
            {
                "id": text["id"],
                "text": shorten(text["text"], _CHARACTERS_LISTED),
                "status": text["status"],
                "labels": json.loads(text["labels"]) if text["status"] in ("labelled", "settled") else None,
                "note": text["note"],
            }
            for text in texts
        ]


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
