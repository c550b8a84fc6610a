"""Writes rows that are to be labelled, or that a model has labelled, in a form that trains as it is."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textclf.support.atomic import write_atomic

from .display.terminal import to_json
from .output_files import check_output, write_table
from .prediction_columns import Columns, label_cell, layout_column, layout_to_write, text_columns, written_layout

if TYPE_CHECKING:
    from textclf.api.suggesting import Suggestion
    from textclf.data.examples import Examples
    from textclf.model.head import Head
    from textclf.model.labels.space import LabelSpace
    from textclf.readers import Corpus

_LABEL_STUDIO = ".json"


def check_labelling_file(out: Path, inputs: list[Path]) -> None:
    check_output(out, inputs, also=(_LABEL_STUDIO,))


def write_labelling_file(out: Path, pool: "Corpus", chosen: "list[Suggestion]", heads: "list[Head]") -> None:
    from textclf.readers.columns.names import SUGGESTED_AS

    layout, spaces = layout_to_write(pool, heads[0].space), {head.target or "label": head.space for head in heads}
    to_fill_in: Columns = {str(name): [None] * len(chosen) for name in (*layout.get("parent_columns", ()), *spaces)}
    answers = Columns()
    for name in spaces:
        own, score = [_answers(item)[name] for item in chosen], f"{name}_score" if len(spaces) > 1 else "score"
        answers[f"predicted_{name}"] = [label_cell(item["label"]) for item in own]
        answers[f"predicted_{score}"] = [round(item["score"], 3) for item in own]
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
        write_table(out, [columns | answers | origin], choices={name: _menu(space) for name, space in spaces.items()})


def labelled_columns(pool: "Corpus", rows: Sequence[int], added: Columns) -> Columns:
    """These rows of the pool, with the `added` columns after their own. Labels that would be replaced are kept."""
    columns = Columns()
    for name, every_cell in (pool.columns or {}).items():
        cells = [every_cell[row] for row in rows]
        if name not in added:
            # It would make an earlier model's answers pass for those behind the new labels.
            columns |= {} if name == "predicted_by" else {name: cells}
        elif name == "label" and any(cell not in (None, "", new) for cell, new in zip(cells, added[name], strict=True)):
            columns["input_label" + "_2" * ("input_label" in (pool.columns or ()))] = cells
    layout = written_layout(pool.layout)
    columns = columns or text_columns([pool.texts[row] for row in rows])
    return columns | added | layout_column(layout, len(rows), always=layout["text_columns"] != ["text"])


def labels_by_people(pool: "Corpus", labelled: "Examples", *, only_fair: bool = False) -> dict[int, Any]:
    """For the results of `read_pool`: the labels by their row in the pool, or only those that may measure a model."""
    rows = compress(range(len(labelled)), labelled.rows.is_representative) if only_fair else range(len(labelled))
    by_place = {labelled.place(row): labelled.labels.values[row] for row in rows}
    places = map(pool.place, range(len(pool) if by_place else 0))
    return {row: by_place[place] for row, place in enumerate(places) if place in by_place}


def _answers(item: "Suggestion") -> dict[str, Any]:
    """Each target's `label` and `score`, by the name of the column to fill in."""
    return item.get("targets", {"label": item})


def _input_columns(pool: "Corpus", chosen: "list[Suggestion]", replaced: set[str]) -> Columns:
    columns: Columns = {}
    for name, every_cell in (pool.columns or {}).items():
        cells = [every_cell[item["index"]] for item in chosen]
        # An empty column of labels would be one too many.
        is_for_labels = name in _answers(chosen[0]) or name in pool.layout.get("label_columns", ())
        if name not in replaced and not (is_for_labels and all(cell in (None, "") for cell in cells)):
            columns["input_label" if name == "label" and "targets" not in chosen[0] else name] = cells
    return columns


def _menu(space: "LabelSpace") -> list[str]:
    """Where a row may have several labels, one with a comma in its name must not read as two."""
    from textclf.readers.columns.own_files import LABEL_SEPARATORS

    names = list(map(str, space.classes))
    return [to_json([name]) if not space.labels_compete and LABEL_SEPARATORS.search(name) else name for name in names]


def _task(data: dict[str, object], item: "Suggestion") -> dict[str, object]:
    results = []
    for name, answer in _answers(item).items():
        labels = answer["label"] if isinstance(answer["label"], list) else [answer["label"]]
        choices = {"choices": list(map(str, labels))}
        results.append({"from_name": name, "to_name": "text", "type": "choices", "value": choices})
    score = min(answer["score"] for answer in _answers(item).values())
    return {
        "data": data,
        "annotations": [],
        "predictions": [{"model_version": "textclf", "score": score, "result": results}],
    }
