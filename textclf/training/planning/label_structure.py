"""Gives a task what is known of how its labels relate: their parents, or their order."""

import math
from collections.abc import Mapping
from contextlib import suppress

from textclf.errors import InputError, SettingsError
from textclf.readers import Layout, label_key
from textclf.readers.features import column_name
from textclf.readers.table import listed
from textclf.runtime.arguments import Label
from textclf.runtime.hierarchy import Hierarchy
from textclf.runtime.ordered import Ordered
from textclf.runtime.tasks import Task
from textclf.settings import Settings

# A solver fits one problem for each step between two labels.
_MOST_ORDERED_LABELS = 101


def with_structure(task: Task, layout: Layout, settings: Settings) -> Task:
    """`task` is plain, or else that of a model which the run goes on from, with any new labels."""
    has_parents = isinstance(task, Hierarchy) or "label_paths" in layout
    if settings.ordered and (has_parents or task.multi_label):
        what = "parents" if has_parents else "several labels for a text"
        raise SettingsError(f"Ordered labels lie on one scale, and this data has {what}. Leave one of the two out.")
    if settings.ordered:
        return _ordered(task, layout, settings.ordered)
    return _hierarchy(task, layout) if has_parents else task


def _hierarchy(task: Task, layout: Layout) -> Hierarchy:
    paths = (task.paths if isinstance(task, Hierarchy) else {}) | layout.get("label_paths", {})
    if task.multi_label:
        raise SettingsError("A hierarchy gives each text one label. Leave multi_label or the parents out.")
    if orphans := [label for label in task.classes if str(label) not in paths]:
        raise InputError(f"The parents of {listed(orphans)} are unknown. Add a row with its parents for each of them.")
    if isinstance(task, Hierarchy):
        names = task.level_names
    else:
        names = list(map(column_name, [*layout["parent_columns"], *(layout.get("label_columns") or ["label"])]))
    if any(len(path) != len(names) for path in paths.values()):
        raise InputError(f"The earlier model has {len(names)} levels. Give as many here, or train afresh.")
    return Hierarchy(task.classes, task.dtype, listed=task.listed, level_names=names, paths=paths)


def _ordered(task: Task, layout: Layout, given: bool | list[str | int | float]) -> Ordered:
    if len(task.classes) > _MOST_ORDERED_LABELS:
        raise InputError(
            f"There are {len(task.classes):,} different labels, and at most {_MOST_ORDERED_LABELS} can be ordered. "
            "Round them, or group them into ranges."
        )
    named = {label_key(name): number for number, name in layout.get("label_names", {}).items()}
    numbers = {label: _number(named.get(label_key(label), label)) for label in task.classes}
    order = given if isinstance(given, list) else layout.get("label_order")
    ranks: Mapping[Label, float | None] = numbers
    if order:
        places = {label_key(label): place for place, label in enumerate(order)}
        ranks = {label: places.get(label_key(label)) for label in task.classes}
    if unplaced := [label for label, rank in ranks.items() if rank is None]:
        raise InputError(
            f"The order of the labels is unknown for {listed(unplaced)}. List all labels from the lowest up: one a "
            "line in a file for --label-names, or in Python as ordered=[...]."
        )
    classes = sorted(task.classes, key=lambda label: ranks[label] or 0)
    if task.indicator and classes != task.classes:
        raise InputError("The columns of y are not in the labels' order. Put them in it, or pass one label a row.")
    values = [value for label in classes if (value := numbers[label]) is not None]
    are_numbers = len(values) == len(classes)
    return Ordered(classes, task.dtype, task.indicator, listed=task.listed, values=values if are_numbers else None)


def _number(label: Label) -> float | None:
    with suppress(ValueError):
        value = float(str(label).replace(",", ".").replace("−", "-"))
        return value if math.isfinite(value) else None
    return None
