"""Writes the rows that `suggest` chose, in a form that is ready to be labelled and then trained on."""

from pathlib import Path
from typing import TYPE_CHECKING

from textclf.atomic import write_atomic

from .display.terminal import to_json
from .output_files import check_output, write_table
from .prediction_columns import Columns, text_columns

if TYPE_CHECKING:
    from textclf.readers import Corpus
    from textclf.runtime.tasks import Task
    from textclf.suggesting import Suggestion

_LABEL_STUDIO = ".json"


def check_labelling_file(out: Path, inputs: list[Path]) -> None:
    check_output(out, inputs, also=(_LABEL_STUDIO,))


def write_labelling_file(out: Path, pool: "Corpus", chosen: "list[Suggestion]", task: "Task") -> None:
    from textclf.readers.columns.names import SUGGESTED_AS

    ours: Columns = {
        "label": [None] * len(chosen),
        "predicted_label": [item["label"] for item in chosen],
        "predicted_score": [round(item["score"], 3) for item in chosen],
        SUGGESTED_AS: [item["reason"] for item in chosen],
    }
    # The input's own column of labels is empty in these rows, and would be one too many.
    dropped = {*ours, *(name for name in pool.layout.get("label_columns", ()) if _is_empty(pool, name, chosen))}
    given = {name: [cells[item["index"]] for item in chosen] for name, cells in (pool.columns or {}).items()}
    columns: Columns = {name: cells for name, cells in given.items() if name not in dropped}
    texts = text_columns([item["text"] for item in chosen])
    if out.suffix.lower() == _LABEL_STUDIO:
        data = {**columns, **texts, SUGGESTED_AS: ours[SUGGESTED_AS]}
        tasks = [_task({name: cells[row] for name, cells in data.items()}, item) for row, item in enumerate(chosen)]
        write_atomic(out, to_json(tasks, indent=1).encode())
    else:
        write_table(out, [{**(columns or texts), **ours}], choices={"label": list(map(str, task.classes))})


def _is_empty(pool: "Corpus", name: str | int, chosen: "list[Suggestion]") -> bool:
    cells = (pool.columns or {}).get(str(name))
    return cells is not None and all(cells[item["index"]] in (None, "") for item in chosen)


def _task(data: dict[str, object], item: "Suggestion") -> dict[str, object]:
    labels = item["label"] if isinstance(item["label"], list) else [item["label"]]
    result = {"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": list(map(str, labels))}}
    return {"data": data, "predictions": [{"model_version": "textclf", "score": item["score"], "result": [result]}]}
