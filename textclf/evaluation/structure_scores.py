"""The scores of labels that have levels or an order. They follow from the confusion matrix."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from textclf.readers.labels.hierarchy import LEVEL_SEPARATOR
from textclf.runtime.arguments import Label
from textclf.runtime.hierarchy import Hierarchy
from textclf.runtime.ordered import Ordered
from textclf.runtime.records import LevelScores

# Rows, by the number of the true label, that of the predicted one, and the depth down to which that was answered.
Answers = Mapping[tuple[int, int, int], int]


def level_scores(
    task: Hierarchy, names: list[Label], support: np.ndarray, answers: Answers, *, abstains: bool
) -> list[LevelScores]:
    """`support` counts each label's true rows, of which those that are not among the `answers` count as wrong."""
    paths, total, levels = list(map(task.path, names)), int(support.sum()), list[LevelScores]()
    for depth, level_name in enumerate(task.level_names, 1):
        own = [LEVEL_SEPARATOR.join(path[:depth]) for path in paths]
        cells, sizes, answered = Counter[tuple[str, str]](), Counter[str](), Counter[bool]()
        for label, rows in enumerate(support.tolist()):
            sizes[own[label]] += rows
        for (true, given, answered_depth), rows in answers.items():
            cells[own[true], own[given]] += rows
            sizes[own[given]] += rows
            answered[own[true] == own[given]] += rows * (answered_depth >= depth)
        level = LevelScores(
            name=level_name,
            labels=len(set(own[: len(task.classes)])),
            accuracy=sum(cells[name, name] for name in sizes) / total,
            macro_f1=float(np.mean([2 * cells[name, name] / size for name, size in sizes.items() if size])),
        )
        if depth < len(task.level_names):
            level["confusion"] = [
                {"true": true, "predicted": given, "count": rows} for (true, given), rows in sorted(cells.items())
            ]
        if abstains:
            level["coverage"] = answered.total() / total
            level["precision"] = answered[True] / answered.total() if answered.total() else None
        levels.append(level)
    return levels


def order_scores(task: Ordered, confusion: Mapping[tuple[int, int], int]) -> tuple[float | None, float | None]:
    """The mean absolute error and the quadratic weighted kappa, of the rows whose true label is on the scale."""
    count, positions = len(task.classes), np.array(task.positions)
    matrix = np.zeros((count, count))
    for (true, given), rows in confusion.items():
        matrix[true : true + 1, given] = rows
    if not matrix.any():
        return None, None
    shares, steps = matrix / matrix.sum(), np.square(np.arange(count)[:, None] - np.arange(count))
    by_chance = shares.sum(axis=1) @ steps @ shares.sum(axis=0)
    kappa = float(1 - (shares * steps).sum() / by_chance) if by_chance else None
    return float((shares * np.abs(positions[:, None] - positions)).sum()), kappa
