"""`Student`: one round of the live model. It trains, measures itself, and picks the next texts."""

import json
import sqlite3
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import textclf
from textclf.errors import InputError
from textclf.readers import Text
from textclf.readers.descriptions import project_descriptions

from .answers import RANDOM_SHARE, Reason
from .labels import LabelList
from .project import Project

if TYPE_CHECKING:
    from textclf import TextClassifier

#: So many labels are offered on the number keys.
KEYS = 9
# The texts that picks are made among. Their vectors are in the cache, and they change only after many labels.
_POOL_TEXTS, _LABELS_FOR_A_NEW_POOL = 10_000, 2500
_FEWEST_PICKS, _MOST_PICKS = 30, 500
_MOST_MODEL_ROWS = 2000
# The slower checks are repeated once this share of the labels is new.
_GROWTH_TO_CHECK = 0.1
_ROWS_TO_JUDGE_THE_GAIN, _LEAST_GAIN, _LEAST_FALL_IN_LOSS = 50, 0.01, 0.03
_LEAST_CHANCE_OF_AN_ERROR = 0.5


class Pick(NamedTuple):
    text: int
    reason: Reason
    # The model's answer, and its likeliest labels with their scores.
    labels: list[int]
    likeliest: list[tuple[int, float]]


class Score(NamedTuple):
    """A row of the table `scores`."""

    labels: int
    measured: int
    score: float
    low: float
    high: float
    # What the later half of the labels added, on the same texts.
    gain: float | None
    is_levelling: bool


@dataclass
class Round:
    """What the page needs of a model."""

    revision: int = -1
    labels: int = 0
    picks: list[Pick] = field(default_factory=list)
    score: Score | None = None
    # For each text whose label is likely wrong: that label as it is stored, and the one that seems right.
    errors: dict[int, tuple[str, list[int]]] = field(default_factory=dict)
    # Why there is no model.
    obstacle: str | None = None


class _Row(NamedTuple):
    text: int
    labels: list[int]
    source: str


class Student:
    """It starts from the answers of the `teacher`, a model folder, if there is one."""

    def __init__(
        self, texts: dict[int, Text], teacher: Path | None, pretrained: str | None, threads: int | None
    ) -> None:
        self._texts, self._teacher, self._pretrained, self._threads = texts, teacher, pretrained, threads
        self._taught: dict[int, list[object]] | None = None
        self._last, self._checked_at = Round(), (0, 0)
        self._gain: tuple[float | None, bool] = None, False

    def learn(self, project: Project) -> Round:
        """`project` is a copy, which does not change meanwhile."""
        self._labels, self._is_multi_label = LabelList(project), project.setting("multi_label")
        query = "SELECT id, labels, reason FROM texts WHERE status IN ('labelled', 'settled') ORDER BY first_answer"
        rows = [
            _Row(text, json.loads(labels), "random" if reason == "random" else "picked")
            for text, labels, reason in project.rows(query)
        ]
        found = Round(project.setting("revision"), len(rows), errors=self._last.errors)
        self._descriptions = project_descriptions(project.database)
        pool, model_rows = self._pool(project, rows), self._model_rows(project)
        with_rows = {label for row in (*rows, *model_rows) for label in row.labels}
        if len(with_rows | set(self._ids(list(self._descriptions or ())))) < 2:
            found.obstacle = "The model starts once two labels have a text, or words that describe them."
            return found
        classifier = self._fitted([*rows, *model_rows], pool)
        has_grown = len(rows) >= (1 + _GROWTH_TO_CHECK) * self._checked_at[0]
        if is_due := has_grown or self._checked_at[1] != len(self._labels.by_id):
            self._checked_at, found.errors = (len(rows), len(self._labels.by_id)), self._errors(rows)
        # The first verdict comes as soon as there are enough random texts.
        if is_due or self._gain[0] is None:
            self._gain = self._last_gain(classifier, rows, model_rows, pool)
        if (validation := classifier.validation_) and validation.interval:
            low, high = validation.interval
            found.score = Score(len(rows), validation.rows, validation.headline[1], low, high, *self._gain)
        # Enough for the time that the next round will take, at the pace of the last.
        count = min(max(_FEWEST_PICKS, 3 * (len(rows) - self._last.labels) * (self._last.revision >= 0)), _MOST_PICKS)
        found.picks, self._last = self._picks(classifier, project, pool, count), found
        return found

    def _pool(self, project: Project, rows: list[_Row]) -> list[int]:
        used = {row.text for row in rows[: len(rows) - len(rows) % _LABELS_FOR_A_NEW_POOL]}
        by_lot = project.rows("SELECT id FROM texts WHERE lot >= ? ORDER BY lot", RANDOM_SHARE)
        return [text for (text,) in by_lot if text not in used][:_POOL_TEXTS]

    def _model_rows(self, project: Project) -> list[_Row]:
        """From the other end than the pool, and at most half of all: `suggest` passes over a text that trains."""
        query = "SELECT * FROM texts WHERE lot >= ? ORDER BY lot DESC LIMIT ?"
        texts = project.rows(query, RANDOM_SHARE, min(_MOST_MODEL_ROWS, len(self._texts) // 2))
        if self._taught is None:
            self._taught = self._answers_of_teacher(texts) if self._teacher and texts else {}
        rows = []
        for text in texts:
            if text["status"] == "model":
                rows.append(_Row(text["id"], json.loads(text["labels"]), "model"))
            elif text["status"] == "open" and text["id"] in self._taught:
                labels = [label for name in self._taught[text["id"]] if (label := self._labels.named(name))]
                rows += [_Row(text["id"], labels, "model")] * bool(labels or self._is_multi_label)
        return rows

    def _answers_of_teacher(self, texts: list[sqlite3.Row]) -> dict[int, list[object]]:
        teacher = textclf.load(str(self._teacher))
        columns = [name.rpartition(":")[0] for name in teacher.feature_columns or ()]
        rows: list[Any] = [self._texts[text["id"]] for text in texts]
        if columns:
            stored = [json.loads(text["columns"]) | {"text": text["text"], "pair": text["pair"]} for text in texts]
            rows = [dict.fromkeys(columns) | row for row in stored]
        answers = [item.get("labels", [item.get("label")]) for item in teacher.classify(rows)]
        return {
            text["id"]: list(answer or ()) for text, answer in zip(texts, answers, strict=True) if answer is not None
        }

    def _fitted(self, rows: list[_Row], pool: list[int]) -> "TextClassifier":
        classifier = textclf.TextClassifier(
            "frozen",
            pretrained=self._pretrained,
            label_descriptions=self._descriptions,
            nan_labels="keep",
            verbose=False,
            options={"multi_label": bool(self._is_multi_label)} | ({"threads": self._threads} if self._threads else {}),
        )
        texts, unlabelled = [self._texts[row.text] for row in rows], [self._texts[text] for text in pool]
        sources = [row.source for row in rows]
        return classifier.fit(texts, self._names(rows), sources=sources or None, unlabelled=unlabelled or None)

    def _names(self, rows: list[_Row]) -> list[Any]:
        names = [[self._labels.by_id[label].name for label in row.labels] for row in rows]
        return names if self._is_multi_label else [own[0] for own in names]

    def _ids(self, names: Any) -> list[int]:
        return [
            label for name in (names if isinstance(names, list) else [names]) if (label := self._labels.named(name))
        ]

    def _picks(self, classifier: "TextClassifier", project: Project, pool: list[int], count: int) -> list[Pick]:
        """Those of `suggest`, without its random ones: the dealer draws those from texts that are never picked."""
        passed_over = project.value("SELECT count(*) FROM texts WHERE status IN ('skipped', 'disputed')")
        try:
            chosen = classifier.suggest([self._texts[text] for text in pool], min(count + passed_over, _MOST_PICKS))
        except InputError:
            # Every text of the pool has a label.
            return []
        chosen = [item for item in chosen if item["reason"] != "random"]
        likeliest = classifier.classify([item["text"] for item in chosen], top_k=KEYS) if chosen else []
        return [
            Pick(
                pool[item["index"]],
                item["reason"],
                self._ids(item["label"]),
                [(*self._ids(one["label"]), round(one["score"], 3)) for one in prediction["top"]],  # type: ignore[misc]
            )
            for item, prediction in zip(chosen, likeliest, strict=True)
        ]

    def _last_gain(
        self, classifier: "TextClassifier", rows: list[_Row], model_rows: list[_Row], pool: list[int]
    ) -> tuple[float | None, bool]:
        """Against a model of half the labels, on the same random texts. On so few, the loss is the steadier sign."""
        random, picked = ([row for row in rows if row.source == source] for source in ("random", "picked"))
        if not (now := classifier.validation_) or now.rows < _ROWS_TO_JUDGE_THE_GAIN or len(picked) < len(random):
            return None, False
        before = self._fitted([*random, *picked[: len(rows) // 2 - len(random)], *model_rows], pool).validation_
        if not before:
            return None, False
        gain = now.headline[1] - before.headline[1]
        # One text more or less says nothing.
        is_slight = gain < max(_LEAST_GAIN, 1.5 / now.rows)
        return gain, is_slight and before.log_loss - now.log_loss < _LEAST_FALL_IN_LOSS

    def _errors(self, rows: list[_Row]) -> dict[int, tuple[str, list[int]]]:
        """As `inspect` finds them. Not among the random texts: to mend only what a model disputes would flatter it."""
        from textclf.data.targets import from_python
        from textclf.training.label_errors import find_label_errors

        # It refuses too few rows.
        with suppress(InputError):
            data = from_python(
                [self._texts[row.text] for row in rows], self._names(rows), layout={"nan_labels": "keep"}
            )
            positions, errors, _ = find_label_errors(data)
            return {
                rows[position].text: (json.dumps(rows[position].labels), self._ids(error["suggested"]))
                for position, error in zip(positions, errors, strict=True)
                if error["score"] >= _LEAST_CHANCE_OF_AN_ERROR and rows[position].source != "random"
            }
        return {}
