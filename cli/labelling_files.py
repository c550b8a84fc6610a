"""Writes the rows that `suggest` chose, in a form that is ready to be labelled and then trained on."""

from pathlib import Path
from typing import TYPE_CHECKING

from textclf.support.atomic import write_atomic

from .display.terminal import to_json
from .output_files import check_output, write_table
from .prediction_columns import Columns, label_cell, layout_column, layout_to_write, text_columns

if TYPE_CHECKING:
    from textclf.api.suggesting import Suggestion
    from textclf.model.labels.space import LabelSpace
    from textclf.readers import Corpus

_LABEL_STUDIO = ".json"


def check_labelling_file(out: Path, inputs: list[Path]) -> None:
    check_output(out, inputs, also=(_LABEL_STUDIO,))


def write_labelling_file(out: Path, pool: "Corpus", chosen: "list[Suggestion]", space: "LabelSpace") -> None:
    from textclf.readers.columns.names import SUGGESTED_AS

    layout = layout_to_write(pool, space)
    to_fill_in: Columns = {str(name): [None] * len(chosen) for name in (*layout.get("parent_columns", ()), "label")}
    answers: Columns = {
        "predicted_label": [label_cell(item["label"]) for item in chosen],
        "predicted_score": [round(item["score"], 3) for item in chosen],
    }
    origin: Columns = {SUGGESTED_AS: [item["reason"] for item in chosen], **layout_column(layout, len(chosen))}
    given = _input_columns(pool, chosen, replaced={*answers, *origin})
    texts = text_columns([item["text"] for item in chosen])
    if out.suffix.lower() == _LABEL_STUDIO:
        # The text may now be there twice, so a reader must be told which to take.
        data = texts | given | origin | layout_column(layout, len(chosen), always=True)
        tasks = [_task({name: cells[row] for name, cells in data.items()}, item) for row, item in enumerate(chosen)]
        write_atomic(out, to_json(tasks, indent=1).encode())
    else:
        columns = given or texts
        columns |= {name: cells for name, cells in to_fill_in.items() if name not in columns}
        write_table(out, [columns | answers | origin], choices={"label": _menu(space)})


def _input_columns(pool: "Corpus", chosen: "list[Suggestion]", replaced: set[str]) -> Columns:
    columns: Columns = {}
    for name, every_cell in (pool.columns or {}).items():
        cells = [every_cell[item["index"]] for item in chosen]
        # An empty column of labels would be one too many.
        is_for_labels = name == "label" or name in pool.layout.get("label_columns", ())
        if name not in replaced and not (is_for_labels and all(cell in (None, "") for cell in cells)):
            columns["input_label" if name == "label" else name] = cells
    return columns


def _menu(space: "LabelSpace") -> list[str]:
    """Where a row may have several labels, one with a comma in its name must not read as two."""
    from textclf.readers.columns.own_files import LABEL_SEPARATORS

    names = list(map(str, space.classes))
    return [to_json([name]) if not space.labels_compete and LABEL_SEPARATORS.search(name) else name for name in names]


def _task(data: dict[str, object], item: "Suggestion") -> dict[str, object]:
    labels = item["label"] if isinstance(item["label"], list) else [item["label"]]
    result = {"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": list(map(str, labels))}}
    prediction = {"model_version": "textclf", "score": item["score"], "result": [result]}
    return {"data": data, "annotations": [], "predictions": [prediction]}
