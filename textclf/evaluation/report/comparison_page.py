"""Puts a comparison of two models into one HTML file."""

from collections import defaultdict

from textclf.datasets.protocol import Dataset
from textclf.evaluation.comparison import SIGNIFICANCE, ChangedRow, Comparison, shown
from textclf.evaluation.report.templates import fill, shown_place, shown_text

_EXAMPLES, _LABELS, _TRANSITIONS = 100, 2000, 20


def render(result: Comparison, data: Dataset, old_name: str, new_name: str, data_name: str) -> str:
    examples: dict[str, list[ChangedRow]] = defaultdict(list)
    for changed in result.changed_rows:
        examples[changed.change].append(changed)
    wanted = {changed.row for rows in examples.values() for changed in rows[:_EXAMPLES]}
    texts = {
        row: (shown_text(text), shown_place(data.place(row)))
        for rows, part in data.parts()
        for row, text in zip(rows.tolist(), part, strict=True)
        if row in wanted
    }
    worse = result.worse_labels()
    context = {
        "result": result,
        "old_name": old_name,
        "new_name": new_name,
        "data_name": data_name,
        "labels": list(dict.fromkeys([*worse, *result.per_label]))[:_LABELS],
        "worse": set(worse),
        "transitions": result.transitions()[:_TRANSITIONS],
        "examples": [
            (kind, len(examples[kind]), examples[kind][:_EXAMPLES]) for kind in ("broken", "fixed", "changed")
        ],
        "texts": texts,
        "shown": shown,
        "significance": SIGNIFICANCE,
        "warnings": [item.message.replace(data.about.source, data_name) for item in result.warnings],
    }
    return fill("comparison.html", context)
