"""Krippendorff's alpha, over the texts that several people labelled without seeing each other's answers."""

import json
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from typing import Any

from textclf.readers.columns.names import BY_A_MODEL

from .answers import standing
from .labels import LabelList
from .project import Project


def alpha(units: Iterable[Sequence[Hashable]], more_zeros: int = 0) -> float | None:
    """For nominal values, with two or more for each unit. None if all are the same, since chance then agrees too.

    `more_zeros` are the values of further units, in which everyone answered 0.
    """
    totals, disagreement = Counter[Hashable]({0: more_zeros}), 0.0
    for values in units:
        counts = Counter(values)
        totals += counts
        disagreement += (len(values) ** 2 - sum(count**2 for count in counts.values())) / (len(values) - 1)
    by_chance = totals.total() ** 2 - sum(count**2 for count in totals.values())
    return 1 - (totals.total() - 1) * disagreement / by_chance if by_chance else None


def agreement(project: Project) -> dict[str, Any]:
    """Overall a text's whole set of labels is one value. For a label, the value is whether it was given."""
    labels, units = LabelList(project), []
    query = """SELECT * FROM answers WHERE undone IS NULL AND kind = 'label' AND who != '' AND instr(who, ?) != 1
        AND text_id IN (SELECT text_id FROM answers GROUP BY text_id HAVING count(*) > 1) ORDER BY text_id, id"""
    for _, answers in groupby(project.rows(query, BY_A_MODEL), lambda answer: answer["text_id"]):
        if len(votes := standing(answers)) > 1:
            units.append([frozenset(labels.present(json.loads(vote["labels"]))) for vote in votes])
    with_label: dict[int, list[list[int]]] = {}
    for unit in units:
        for label in frozenset[int]().union(*unit):
            with_label.setdefault(label, []).append([int(label in chosen) for chosen in unit])
    values = sum(map(len, units))
    return {
        "texts": len(units),
        "unanimous": sum(len(set(unit)) == 1 for unit in units),
        "alpha": alpha(units),
        "labels": [
            {"id": label, "texts": len(own), "alpha": alpha(own, values - sum(map(len, own)))}
            for label, own in with_label.items()
        ],
    }
