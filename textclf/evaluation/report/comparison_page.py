"""Puts a comparison of two models into one HTML file."""

from collections import defaultdict
from typing import NamedTuple

from textclf.data.arguments import Label
from textclf.data.dataset import Dataset
from textclf.evaluation.comparison import ChangedRow, Comparison, shown
from textclf.evaluation.report.templates import shown_place, shown_text

_EXAMPLES, _LABELS, _TRANSITIONS = 100, 2000, 20
# The labels share the examples of a kind. Each gets a few, however many labels there are.
_FEWEST_EXAMPLES, _LABELS_WITH_EXAMPLES = 10, 200


class _Group(NamedTuple):
    """The first of a label's `total` rows."""

    label: Label
    rows: list[ChangedRow]
    total: int


def page_context(result: Comparison, data: Dataset, old_name: str, new_name: str, data_name: str) -> dict[str, object]:
    worse = result.worse_labels()
    labels = list(dict.fromkeys([*worse, *result.per_label]))
    examples = {
        "broken": _groups(labels, _rows_now_wrong(result, set(worse)) | _rows_by_label(result, "broken")),
        "fixed": _groups(labels[len(worse) :] + worse, _rows_by_label(result, "fixed")),
    }
    changed = [row for row in result.changed_rows if row.change == "changed"]
    wanted = {row.row for groups in examples.values() for group in groups for row in group.rows}
    wanted |= {row.row for row in changed[:_EXAMPLES]}
    texts = {
        row: (shown_text(text), shown_place(data.place(row)))
        for rows, part in data.parts()
        for row, text in zip(rows.tolist(), part.texts, strict=True)
        if row in wanted
    }
    return {
        "result": result,
        "old_name": old_name,
        "new_name": new_name,
        "data_name": data_name,
        "worse": worse[:_LABELS],
        "others": labels[len(worse) :][:_LABELS],
        "transitions": result.transitions()[:_TRANSITIONS],
        "examples": examples,
        "anchors": {
            (kind, group.label): f"{kind}-{number}"
            for kind, groups in examples.items()
            for number, group in enumerate(groups, 1)
            if result.per_label[group.label].get(kind)
        },
        "changed": changed[:_EXAMPLES],
        "changed_count": len(changed),
        "texts": texts,
        "shown": shown,
        "seen": [item.message for item in result.warnings if item.code == "overlap"],
        "warnings": [
            item.message.replace(data.about.source, data_name) for item in result.warnings if item.code != "overlap"
        ],
    }


def _rows_by_label(result: Comparison, kind: str) -> dict[Label, list[ChangedRow]]:
    found, multi_label = defaultdict(list), result.multi_label
    for row in result.changed_rows:
        for label in row.counts_for(multi_label) if row.change == kind else ():
            found[label].append(row)
    return dict(found)


def _rows_now_wrong(result: Comparison, labels: set[Label]) -> dict[Label, list[ChangedRow]]:
    """Where only the new model misses a label or wrongly gives it. That lowers its F1 even with no broken row."""
    found = defaultdict(list)
    for row in result.changed_rows:
        for label in row.changed_labels & labels:
            if (label in (row.new or ())) != (label in (row.truth or ())):
                found[label].append(row)
    return dict(found)


def _groups(labels: list[Label], rows: dict[Label, list[ChangedRow]]) -> list[_Group]:
    most = max(_FEWEST_EXAMPLES, _EXAMPLES // max(1, len(rows)))
    labels = [label for label in labels if label in rows][:_LABELS_WITH_EXAMPLES]
    return [_Group(label, rows[label][:most], len(rows[label])) for label in labels]
