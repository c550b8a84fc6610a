"""Lays rows and their answers out as columns, in the form that `textclf.readers.columns.own_files` reads back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .display.terminal import to_json
from .workbooks import EXCEL_CELL, as_number, as_typed_column

if TYPE_CHECKING:
    from textclf.data.dataset import Dataset
    from textclf.model.head import Head
    from textclf.model.labels.decision import Decision
    from textclf.model.labels.space import LabelSpace
    from textclf.model.records import Prediction
    from textclf.readers import Corpus, Layout, Text

Columns = dict[str, Sequence[object]]

_WORDS_LISTED = 5
_LEAST_WEIGHT = 0.05


def prediction_columns(corpus: "Corpus", predictions: list["Prediction"], suffix: str, heads: "list[Head]") -> Columns:
    """For a file with this suffix, and a model with these heads. Those of several targets are named for them."""
    columns: Columns = dict(corpus.columns) if corpus.columns else text_columns(corpus.texts)
    columns, added = _typed(columns, corpus) if suffix == ".xlsx" else columns, Columns()
    for head in heads:
        own = [item["targets"][head.target] for item in predictions] if head.target else predictions
        for key, cells in _answer_columns(own, suffix, head.decision).items():
            name = key if not head.target else head.target if key == "label" else f"{head.target}_{key}"
            # One target may be named as another's score is.
            added[name + "_" * (name in added)] = cells
    # An input that already holds predictions keeps them, and the new columns share one number.
    ending, number = "", 1
    while any(f"predicted_{name}{ending}" in columns for name in added):
        number += 1
        ending = f"_{number}"
    columns |= {f"predicted_{name}{ending}": values for name, values in added.items()}
    origin = layout_column(layout_to_write(corpus, heads[0].space), len(predictions), always=len(heads) > 1)
    return columns | {name: cells for name, cells in origin.items() if name not in columns}


def _answer_columns(predictions: list["Prediction"], suffix: str, decision: "Decision") -> Columns:
    """The lists in a prediction also get plain columns, except in JSON Lines."""
    label, score = ("labels", "scores") if predictions and "labels" in predictions[0] else ("label", "score")
    # Few rows have a reason, and the first of them may come long after the header is written.
    keys = {"label": label, "score": score} | ({"reason": "reason"} if decision.gives_reasons else {})
    keys |= {key: key for item in predictions for key in item if key not in (label, score)}
    added: Columns = {name: [item.get(key) for item in predictions] for name, key in keys.items()}
    if suffix not in (".jsonl", ".ndjson"):
        added["label"] = list(map(label_cell, added["label"]))
        rows = [_plain_cells(item, decision.space.level_count) for item in predictions]
        added |= {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    if suffix == ".xlsx":
        if score == "scores":
            # A sheet can sort and filter by a number, but not by a list.
            lowest = [min(item["scores"] or (), default=None) for item in predictions]
            added |= {"score": lowest, "scores": added["score"]}
        is_label = [name for name in added if name.endswith("label") or name == "explained"]
        added |= {name: list(map(as_number, added[name])) for name in is_label}
    return added


def columns_with_rows(data: "Dataset", rows: Sequence[int], before: Columns, after: Columns) -> Columns:
    """All that a model reads of these rows of the data, between the caller's own columns."""
    import numpy as np

    from textclf.data.rows import Rows
    from textclf.readers.corpus import column_name

    rising, ranks = np.unique(np.array(rows, int), return_inverse=True)
    parts = [part.take(np.flatnonzero(np.isin(numbers, rising))) for numbers, part in data.parts()]
    chosen, layout = Rows.concat(parts).take(ranks), written_layout(data.about.layout)
    texts, features = text_columns(chosen.texts), Columns()
    for feature in layout.get("feature_columns", ()):
        values = chosen.columns[name := column_name(feature["column"])]
        # The model expects the decimal mark of its training data.
        has_comma = feature.get("decimal_mark") == ","
        features[name] = [str(one).replace(".", ",") if has_comma and one is not None else one for one in values]

    def own(columns: Columns) -> Columns:
        return {f"{name}_2" if name in features else name: cells for name, cells in columns.items()}

    layout["text_columns"] = [*own({"text": ()})]
    if "pair" in texts:
        layout["pair_column"] = next(iter(own({"pair": ()})))
    return own(before | texts) | features | own(after) | layout_column(layout, len(rows))


def label_cell(label: object) -> object:
    """Several labels are strings, so that [0, 1] does not read back as one mark for each label."""
    return list(map(str, label)) if isinstance(label, list | tuple) else label


def layout_to_write(corpus: "Corpus", space: "LabelSpace") -> "Layout":
    """Which of the corpus's columns the model read, and the model's hierarchy."""
    from textclf.model.labels.hierarchy import Hierarchy

    layout = written_layout(corpus.layout)
    if not corpus.columns and "pair" in text_columns(corpus.texts):
        layout["pair_column"] = "pair"
    if isinstance(space, Hierarchy):
        layout["parent_columns"] = [*space.level_names[:-1]]
        layout["label_paths"] = {str(label): space.path(label) for label in space.classes}
    return layout


def layout_column(layout: "Layout", row_count: int, *, always: bool = False) -> Columns:
    """The column from which a reader learns the layout. One column of texts needs none."""
    from textclf.readers.columns.own_files import PREDICTED_FROM

    if len(layout) == len(layout["text_columns"]) == 1 and not always:
        return {}
    whole, short = to_json(layout), to_json({key: value for key, value in layout.items() if key != "label_paths"})
    return {PREDICTED_FROM: [short if row or len(whole) > EXCEL_CELL else whole for row in range(row_count)]}


def written_layout(layout: "Layout") -> "Layout":
    """The columns that are read beside the label. One that had only a position has a name in the written file."""
    from textclf.readers.corpus import column_name

    is_lone = layout.get("width") == 1 and not layout.get("header")
    texts = ["text"] if is_lone else layout.get("text_columns", ["text"])
    written: Layout = {"text_columns": list(map(column_name, texts))}
    if "pair_column" in layout:
        written["pair_column"] = column_name(layout["pair_column"])
    if features := layout.get("feature_columns"):
        written["feature_columns"] = [{**feature, "column": column_name(feature["column"])} for feature in features]
    if parents := layout.get("parent_columns"):
        written["parent_columns"], written["label_paths"] = list(map(column_name, parents)), layout["label_paths"]
    return written


def text_columns(texts: Sequence["Text"]) -> Columns:
    if all(isinstance(text, str) for text in texts):
        return {"text": texts}
    rows = [(text, None) if isinstance(text, str) else text for text in texts]
    return {"text": [text for text, _ in rows], "pair": [pair for _, pair in rows]}


def _plain_cells(prediction: "Prediction", levels: int) -> dict[str, object]:
    cells: dict[str, object] = {}
    for level in range(levels if "path" in prediction else 0):
        answer = prediction["path"][level] if level < len(prediction["path"]) else None
        cells[f"level_{level + 1}_label"] = answer and answer["label"]
        cells[f"level_{level + 1}_score"] = answer and answer["score"]
    for rank, item in enumerate(prediction.get("top", ()), 1):
        cells |= {f"top_{rank}_label": item["label"], f"top_{rank}_score": item["score"]}
    if "spans" in prediction:
        ranked = sorted(prediction["spans"], key=lambda span: -abs(span["weight"]))
        for name, sign in (("words_for", 1), ("words_against", -1)):
            words = dict.fromkeys(span["text"] for span in ranked if sign * span["weight"] >= _LEAST_WEIGHT)
            cells[name] = " | ".join(list(words)[:_WORDS_LISTED])
    return cells | {f"{item['column']}_weight": item["weight"] for item in prediction.get("columns", ())}


def _typed(columns: Columns, corpus: "Corpus") -> Columns:
    """In delimited text, numbers and dates are strings like any other. The texts stay so, whatever they look like."""
    from textclf.readers.corpus import column_name
    from textclf.readers.formats.detect import DELIMITED

    if corpus.format not in DELIMITED:
        return columns
    layout = corpus.layout
    texts = set(map(column_name, [*layout.get("text_columns", ()), layout.get("pair_column", "")]))
    categories = [feature["column"] for feature in layout.get("feature_columns", ()) if feature["kind"] == "category"]
    # As numbers, the labels 1.10 and 1.1 would be one.
    names = set(map(column_name, [*layout.get("label_columns", ()), *categories]))
    return {
        name: cells if name in texts else list(map(as_number, cells)) if name in names else as_typed_column(cells)
        for name, cells in columns.items()
    }
