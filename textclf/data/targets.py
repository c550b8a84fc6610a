"""`Examples` with several targets, of which a row may lack some: from a file or a frame, and back to one for each."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from textclf.data.arguments import Labels, Texts, as_list, is_blank
from textclf.data.examples import Examples
from textclf.errors import InputError
from textclf.findings import Finding, about_target
from textclf.readers import Corpus, Layout, text_part
from textclf.readers.corpus import Skipped, layout_for_target
from textclf.readers.labels.missing import refuse_nan_labels
from textclf.readers.table import counted, listed

_ABOUT_LABELS = (
    *("label_columns", "label_separator", "label_names", "label_spellings", "label_order", "multi_label"),
    *("nan_labels", "known_labels"),
)
# A row without a label in one column is expected.
_NO_FAULT = ("missing_labels", "label_names")
_ABOUT_TEXTS = ("unused_text_column",)


class TargetRows(NamedTuple):
    """The rows that have one target, and their positions among all."""

    data: Examples
    positions: np.ndarray


def by_target(data: Examples) -> dict[str, TargetRows]:
    """Only the targets that some row has."""
    found = {}
    for name, form in data.labels.targets.items():
        if len(positions := np.flatnonzero([name in row for row in data.labels.values])):
            own = data.take(positions)
            labels = replace(form, values=[row[name] for row in own.labels.values])
            about = replace(own.about, labels=labels.values, multi_label=labels.are_lists, warnings=[])
            about.layout = layout_for_target(data.about.layout, name)
            found[name] = TargetRows(replace(own, labels=labels, about=about), positions)
    return found


def from_corpora(corpora: Mapping[str, Corpus]) -> Examples:
    """From what `read_targets` gives. Rows are matched by their places."""
    (_, texts), *targets = corpora.items()
    whole = Examples.from_corpus(replace(texts, columns=None))
    numbers = {texts.place(row): row for row in range(len(texts))}
    if len(numbers) < len(texts):
        raise InputError(f"{texts.source}: a file is given twice, or a record has several texts. Give a plain table.")
    found = {}
    for name, corpus in targets:
        with about_target(name):
            refuse_nan_labels(corpus)
        positions = np.array([numbers[corpus.place(row)] for row in range(len(corpus))])
        found[name] = TargetRows(Examples.from_corpus(corpus), positions)
    whole.about.choice += f", targets from {listed(list(found), 20)}" * bool(found)
    return _joined(whole, found) if found else whole


def are_several_targets(y: Any, layout: Layout) -> bool:
    """A frame of only 0 and 1 is one target with several labels, unless a model knows its columns as targets."""
    columns = _columns(y)
    if "targets" in layout or len(columns) < 2:
        return "targets" in layout
    cells = (cell for cells in columns.values() for cell in cells)
    return not all(isinstance(cell, int | float | np.number | np.bool_) and cell in (0, 1) for cell in cells)


def from_python(X: Texts, y: Any, *, layout: Layout, prefix: str = "", **arrays: Any) -> Examples:
    """As `Examples.from_python`, where `y` may also be a frame with a column for each target."""
    if not are_several_targets(y, layout):
        return Examples.from_python(X, y, layout=layout, prefix=prefix, **arrays)
    columns, layout = _columns(y), Layout(targets={}) | layout
    if arrays.get("parents") is not None:
        raise InputError("parents is about one column of labels, and y has several targets. Leave one of the two out.")
    if known := list(layout["targets"]):
        columns = {name: columns[name] for name in known if name in columns}
    if not columns:
        raise InputError(f"{prefix}y must be a frame with a column for one or more of the targets {listed(known)}.")
    row_count = len(next(iter(columns.values())))
    whole, found = Examples.from_python(X, [0] * row_count, layout=layout, prefix=prefix, **arrays), {}
    for name, cells in columns.items():
        positions = np.flatnonzero([not _is_missing(cell) for cell in cells])
        if not len(positions) and not known:
            raise InputError(f"{prefix}y[{name!r}] has no label. Fill some in, or leave that column out.")
        if len(positions):
            with about_target(name):
                own_layout = layout_for_target(layout, name) | Layout(label_columns=[name])
                found[name] = TargetRows(
                    _labels_alone([cells[row] for row in positions], own_layout, prefix), positions
                )
    return _joined(whole, found)


def _labels_alone(cells: list[Any], layout: Layout, prefix: str) -> Examples:
    """pandas holds whole numbers as floats once one is missing."""
    cells = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells]
    about_labels = {key: value for key, value in layout.items() if key in (*_ABOUT_LABELS, "merge_label_case")}
    return Examples.from_python([""] * len(cells), cells, layout=cast(Layout, about_labels), prefix=prefix)


def _joined(whole: Examples, targets: dict[str, TargetRows]) -> Examples:
    """A row that has no target at all is skipped."""
    values: list[dict[str, Any]] = [{} for _ in range(len(whole))]
    about, layouts = whole.about, {}
    for name, (data, positions) in targets.items():
        for row, label in zip(positions.tolist(), data.labels.values, strict=True):
            values[row][name] = label
        layouts[name] = cast(Layout, {key: value for key, value in data.about.layout.items() if key in _ABOUT_LABELS})
        own = [item for item in data.about.warnings if item.code not in _NO_FAULT and item not in about.warnings]
        about.warnings += [item if item.code in _ABOUT_TEXTS else item.about(name) for item in own]
    about.layout = cast(Layout, {key: value for key, value in about.layout.items() if key not in _ABOUT_LABELS})
    about.layout["targets"] = layouts
    if any(data.about.layout.get("merge_label_case") is False for data, _ in targets.values()):
        about.layout["merge_label_case"] = False
    if lacking := [row for row, own in enumerate(values) if not own]:
        about.skipped += [Skipped(about.line(row), "it has no target", whole.place(row)) for row in lacking]
    if lacking := [row for row in lacking if text_part(whole.rows.texts[row]).strip()]:
        message = f"Skipped {counted(len(lacking), 'row')} with no label for any target"
        about.warnings.append(Finding("skipped_rows", f"{message} (first: {whole.place(lacking[0])})."))
    forms = {name: replace(data.labels, values=[]) for name, (data, _) in targets.items()}
    data = replace(whole, labels=Labels(values, targets=forms)).take(np.flatnonzero(list(map(bool, values))))
    # What counts repeats and conflicts takes the labels of all targets together.
    data.about.labels = [[f"{name}: {label}" for name, label in row.items()] for row in data.labels.values]
    return data


def _columns(frame: Any) -> dict[str, list[Any]]:
    """Those of a pandas, polars or Arrow table, or of a dict of lists. Empty for anything else."""
    if isinstance(frame, Mapping):
        names = list(frame)
    else:
        names = getattr(frame, "column_names", None) or list(getattr(frame, "columns", ()))
    if len(set(map(str, names))) < len(names):
        raise InputError("y has several columns of one name. Give each a name of its own.")
    columns = {str(name): as_list(frame[name], f"y[{name!r}]") for name in names}
    if len(set(map(len, columns.values()))) > 1:
        raise InputError("The columns of y differ in length. Give None where a text lacks a target.")
    return columns


def _is_missing(cell: Any) -> bool:
    is_nan = isinstance(cell, float | np.floating) and np.isnan(cell)
    return cell is None or is_nan or type(cell).__name__ == "NAType" or is_blank(cell)
