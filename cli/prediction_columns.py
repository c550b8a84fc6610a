"""Lays predictions out as columns, beside those of the input."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .workbooks import as_number, as_typed_column

if TYPE_CHECKING:
    from textclf.readers import Corpus, Text
    from textclf.runtime.records import Prediction

Columns = dict[str, Sequence[object]]

_WORDS_LISTED = 5
_LEAST_WEIGHT = 0.05


def prediction_columns(corpus: "Corpus", predictions: list["Prediction"], suffix: str, levels: int) -> Columns:
    """For a file with this suffix, and a model whose labels have this many levels.

    The lists in a prediction also get plain columns, except in JSON Lines.
    """
    columns: Columns = dict(corpus.columns) if corpus.columns else text_columns(corpus.texts)
    label, score = ("labels", "scores") if predictions and "labels" in predictions[0] else ("label", "score")
    keys = {"label": label, "score": score}
    keys |= {key: key for item in predictions for key in item if key not in (label, score)}
    added: Columns = {name: [item.get(key) for item in predictions] for name, key in keys.items()}
    if suffix not in (".jsonl", ".ndjson"):
        rows = [_plain_cells(item, levels) for item in predictions]
        added |= {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    if suffix == ".xlsx":
        columns = _typed(columns, corpus)
        is_label = [name for name in added if name.endswith("label") or name == "explained"]
        added |= {name: list(map(as_number, added[name])) for name in is_label}
    # An input that already holds predictions keeps them, and the new columns share one number.
    ending, number = "", 1
    while any(f"predicted_{name}{ending}" in columns for name in added):
        number += 1
        ending = f"_{number}"
    return columns | {f"predicted_{name}{ending}": values for name, values in added.items()}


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
    from textclf.readers.features import column_name
    from textclf.readers.formats.detect import DELIMITED

    if corpus.format not in DELIMITED:
        return columns
    texts = {
        *map(column_name, corpus.layout.get("text_columns", ())),
        column_name(corpus.layout.get("pair_column", "")),
    }
    return {name: cells if name in texts else as_typed_column(cells) for name, cells in columns.items()}
