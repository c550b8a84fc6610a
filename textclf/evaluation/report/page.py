"""Puts an evaluation into one HTML file."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from textclf.data.arguments import Label
from textclf.evaluation.assessment import ScoredRows
from textclf.evaluation.goal_checks import GoalCheck, check_goals
from textclf.evaluation.leaks import LEAKS
from textclf.evaluation.metrics import Evaluation
from textclf.evaluation.ranking import precision_recall
from textclf.evaluation.report import analysis, plots
from textclf.evaluation.report.templates import TEXT_CHARACTERS, shown_place, shown_text
from textclf.model.abstention import PrecisionCurve
from textclf.model.explanations import pieces
from textclf.model.model import Model
from textclf.model.records import LabelScores
from textclf.model.scorer import Scorer
from textclf.readers import text_part
from textclf.readers.labels.hierarchy import LEVEL_SEPARATOR

# With more labels than fit, a matrix of that size would be nearly all empty cells, so it shows fewer.
_MATRIX_LABELS, _LABELS_OF_MANY = 160, 40
_TABLE_LABELS = 2000
_PAIRS = 12
_MISTAKES = 20
_TEXTS_PER_CELL = 25
# The texts behind the cells, in all. JSON takes up to six bytes for a character.
_EXAMPLE_CHARACTERS = 500_000
_MISTAKE_CHARACTERS = 1200
_NAME_CHARACTERS = 60
# The warnings that change what the headline figures mean, and so stand beside them.
_ALARMS = ("label_withheld", "rows_not_validated", "labels_not_validated", *LEAKS)

Cell = tuple[int, int]
# In a multi-label table, the other half of the cell for a label's missed rows and for its wrongly given ones.
_NONE = -1


def page_context(
    whole: Evaluation, scorer: Scorer, scored: ScoredRows | None, model_name: str, data_name: str
) -> dict[str, object]:
    """Without `scored`, it is the report of the stored validation scores, which come without their texts."""
    result = whole.unseen or whole
    stored, head, names = scorer.model, scorer.model.head, list(result.per_label)
    views = _FromRows(scorer, scored).views() if scored else _from_stored(result, names, head.precision_curve)
    cells, curve, training = views.cells, views.curve, stored.training
    source = scored.data.name if scored else data_name
    measure, headline = result.headline
    worst = sorted(range(len(names)), key=lambda label: _f1_order(result.per_label[names[label]]))
    if result.mean_absolute_error is not None:
        worst = list(range(len(names)))
    numbers = {name: number for number, name in enumerate(names)}
    in_matrix = _matrix_labels(cells, len(names)) if result.confusion else []
    matrix = (
        [numbers[name] for name in result.by_parent() if numbers[name] in in_matrix] if result.parents else in_matrix
    )
    checks = check_goals(head.goals, result)
    # The page opens with what it has to say of seen rows.
    warnings = [item.message for item in whole.warnings if item.code != "overlap"]
    return {
        "whole": whole,
        "result": result,
        "names": [str(name) for name in names],
        "short_names": _short_names([str(name) for name in names]),
        "training_rows": _training_rows(stored, names),
        "answered": list(result.changed_by_abstention().values()),
        "alarms": [item.message for item in whole.warnings if item.code in _ALARMS],
        "model_name": model_name,
        "data_name": data_name,
        "builder": stored.settings.builder,
        "training": training,
        "warnings": list(dict.fromkeys(message.replace(source, data_name) for message in warnings)),
        "measure": measure,
        "score": headline,
        "interval": result.interval,
        "labels": [(label, result.per_label[names[label]]) for label in worst[:_TABLE_LABELS]],
        "thresholds": head.decision.label_thresholds,
        "cells": cells,
        "NONE": _NONE,
        "matrix": matrix,
        "groups": _parent_groups(result, [names[label] for label in matrix]),
        "pairs": analysis.most_confused(Counter({cell: n for cell, n in cells.items() if _NONE not in cell}), _PAIRS),
        "mistakes": views.mistakes,
        "examples": views.examples,
        "rule": head.goals.describe(),
        "checks": checks,
        "label_curves": _label_curves(result, scored, worst, checks) if scored else [],
        "curves": plots.learning_curves(training["history"], training["best_epoch"]),
        "reliability": views.reliability and plots.reliability(*views.reliability),
        "coverage": curve and len(curve.scores) and plots.precision_against_coverage(curve, result.abstention),
        "lengths": views.lengths and plots.by_length(views.lengths, measure),
    }


class _Example(NamedTuple):
    text: str
    place: str
    score: float


@dataclass(frozen=True)
class _Views:
    """What the page shows beyond the `Evaluation`. Without the rows, most of it is None."""

    # The rows in each cell, by the numbers of the true label and the predicted one.
    cells: Counter[Cell]
    curve: PrecisionCurve | None
    counts: np.ndarray | None = None
    reliability: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    lengths: list[tuple[str, int, float]] | None = None
    examples: dict[str, list[_Example]] | None = None
    mistakes: list[dict[str, object]] | None = None


def _from_stored(result: Evaluation, names: list[Label], curve: PrecisionCurve | None) -> _Views:
    if not result.confusion or curve is None:
        return _Views(Counter(), curve)
    numbers = {str(name): number for number, name in enumerate(names)}
    cells = {(numbers[str(cell["true"])], numbers[str(cell["predicted"])]): cell["count"] for cell in result.confusion}
    # The curve leaves out the rows that are never answered.
    right = np.arange(result.rows) < round(result.accuracy * result.rows)
    counts = np.stack([right, ~right], axis=1).astype(int)
    return _Views(Counter(cells), curve, counts, analysis.reliability(curve.scores, curve.right))


class _FromRows:
    def __init__(self, scorer: Scorer, scored: ScoredRows) -> None:
        self._scorer, self._scored, self._decision = scorer, scored, scored.answers.decision
        self._outcomes = analysis.RowOutcomes.of(scored.truth, scored.answers.labels)

    def views(self) -> _Views:
        scored, cells = self._scored, self._cells()
        counts = self._outcomes.counts()
        if self._decision.space.labels_compete:
            # A withheld answer lowers accuracy as much as a wrong one.
            counts[:, 1] = 2 - counts[:, 0]
        lengths = np.array([len(text_part(text)) for text in scored.data.rows.texts])
        confidences, correct = self._decision.confidences(scored.answers, scored.truth)
        return _Views(
            cells=Counter({cell: len(rows) for cell, rows in cells.items()}),
            curve=scored.answers.precision_curve(scored.truth),
            counts=counts,
            reliability=analysis.reliability(confidences, correct),
            lengths=analysis.by_length(lengths, counts),
            examples=self._examples(cells),
            mistakes=self._mistakes(),
        )

    def _cells(self) -> dict[Cell, list[int]]:
        outcomes, cells = self._outcomes, defaultdict(list, self._outcomes.confusions())
        for row, (right, missed, wrong) in enumerate(zip(outcomes.right, outcomes.missed, outcomes.wrong, strict=True)):
            own = [(label, label) for label in right]
            if self._decision.label_thresholds:
                own += [(label, _NONE) for label in missed] + [(_NONE, label) for label in wrong]
            for cell in own:
                cells[cell].append(row)
        return cells

    def _examples(self, cells: dict[Cell, list[int]]) -> dict[str, list[_Example]]:
        """Each cell's surest rows. All cells get one before any gets a second, until the page's room is used up."""
        ranked, probabilities = {}, self._scored.answers.probabilities
        for (true, given), rows in sorted(cells.items(), key=lambda item: -len(item[1])):
            known = true < probabilities.shape[1]
            scores = probabilities[rows, given] if given != _NONE else probabilities[rows, true * known] * known
            order = np.argsort(scores if given == _NONE else -scores, kind="stable")[:_TEXTS_PER_CELL]
            ranked[f"{true},{given}"] = [(rows[index], float(scores[index])) for index in order]
        examples, room = defaultdict(list), _EXAMPLE_CHARACTERS
        for rank in range(_TEXTS_PER_CELL):
            for key, rows_and_scores in ranked.items():
                for row, score in rows_and_scores[rank : rank + 1] if room > 0 else ():
                    text, place = shown_text(self._scored.data.rows.texts[row]), self._place(row)
                    examples[key].append(_Example(text, place, round(score, 3)))
                    room -= len(text) + len(place)
        return dict(examples)

    def _mistakes(self) -> list[dict[str, object]]:
        """The surest labels that were wrongly given, with the words that led to them."""
        scored, outcomes, texts = self._scored, self._outcomes, self._scored.data.rows.texts
        surest = [
            max((scored.answers.probabilities[row, label], row, label) for label in wrong)
            for row, wrong in enumerate(outcomes.wrong)
            if wrong
        ]
        surest = sorted(surest, key=lambda item: -item[0])[:_MISTAKES]
        rows = scored.data.rows.take(np.array([row for _, row, _ in surest], int))
        explained = self._scorer.spans(rows, [label for *_, label in surest])
        return [
            {
                "truth": sorted(outcomes.right[row] + outcomes.missed[row]),
                "given": label,
                "also_given": sorted({*outcomes.right[row], *outcomes.wrong[row]} - {label}),
                "score": score,
                "place": self._place(row),
                "pair": None if isinstance(texts[row], str) else texts[row][1][:TEXT_CHARACTERS],
                "pieces": pieces(
                    text_part(texts[row]), [span for span in spans if span["start"] < _MISTAKE_CHARACTERS]
                ),
                "cut": len(text_part(texts[row])) > _MISTAKE_CHARACTERS,
            }
            for (score, row, label), spans in zip(surest, explained, strict=True)
        ]

    def _place(self, row: int) -> str:
        return shown_place(self._scored.data.place(row))


def _training_rows(stored: Model, names: list[Label]) -> list[int] | None:
    """For each of `names`. A fallback, or a label that the model does not know, has none."""
    counts = dict(zip(stored.head.member_space.classes, stored.training.get("label_rows", ()), strict=False))
    return [counts.get(name, 0) for name in names] if counts else None


def _label_curves(
    result: Evaluation, scored: ScoredRows, worst: list[int], checks: list[GoalCheck]
) -> list[dict[str, object]]:
    """Each label's precision against its recall, the point that the model's answers are at, and any targets."""
    chosen, counts = list((result.per_label_answered or result.per_label).values()), scored.truth.counts()
    targets = [[check for check in checks if check.label == name] for name in result.per_label]
    labels = [label for label in worst if counts[label] and label < scored.answers.probabilities.shape[1]]
    labels = sorted(labels, key=lambda label: not targets[label])[:_MATRIX_LABELS]
    averages = [scores.get("average_precision") for scores in result.per_label.values()]
    return [
        {
            "label": label,
            "points": plots.step_points(*precision_recall(scored.truth, scored.answers.probabilities, label)),
            "average": averages[label],
            "chosen": chosen[label],
            "targets": targets[label],
        }
        for label in labels
    ]


def _short_names(names: list[str]) -> list[str]:
    """Names for the matrix. A long one loses its middle, and is numbered if it would then look like another."""
    half = _NAME_CHARACTERS // 2
    short = [name if len(name) <= _NAME_CHARACTERS else f"{name[: half - 1]}…{name[-half:]}" for name in names]
    counts = Counter(short)
    return [name if counts[name] == 1 else f"{name[:-5]}… #{number}" for number, name in enumerate(short, 1)]


def _f1_order(scores: LabelScores) -> tuple[float, int]:
    return 2.0 if scores["f1"] is None else scores["f1"], -scores["support"]


def _matrix_labels(cells: Counter[Cell], count: int) -> list[int]:
    """All labels, if they fit. Otherwise those of the commonest confusions, each beside the one it is taken for."""
    if count <= _MATRIX_LABELS:
        return list(range(count))
    confusions = (cell for cell, _ in cells.most_common() if cell[0] != cell[1])
    return list(dict.fromkeys(label for cell in confusions for label in cell))[:_LABELS_OF_MANY]


def _parent_groups(result: Evaluation, labels: list[Label]) -> dict[int, tuple[str, int]]:
    """For a hierarchy: each parent and the number of its labels, by the position at which they start."""
    parents = [LEVEL_SEPARATOR.join(result.parents[str(label)]) for label in labels] if result.parents else []
    return {parents.index(parent): (parent, count) for parent, count in Counter(parents).items()}
