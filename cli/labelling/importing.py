"""Adds the texts of DATA that a project lacks, with the labels that they come with."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from textclf.data.examples import Examples
from textclf.errors import InputError, option
from textclf.readers import Corpus, Text
from textclf.readers.columns.names import BY_A_MODEL, LABELLED_BY, PREDICTED_BY, SUGGESTED_AS
from textclf.readers.corpus import Cell, column_name
from textclf.readers.formats.project import OWN_COLUMNS
from textclf.readers.labels.keys import visible
from textclf.readers.table import cell_text, counted

from ..labelling_files import labels_by_people
from .answers import Answer, Reason, record, set_multi_label
from .labels import LabelList
from .project import Project


def add_labels(project: Project, who: str, lines: Iterable[tuple[str, str]]) -> None:
    """A label that has been renamed, merged or described since is left as it is."""
    described: dict[str, list[str]] = {}
    for name, description in lines:
        described.setdefault(name, []).append(" ".join(description.split()))
    with project.writing():
        labels = LabelList(project)
        for name, descriptions in described.items():
            description = "\n".join(filter(None, descriptions))
            if (label := labels.named(name)) is None:
                labels.add(who, name, description)
            elif not labels.by_id[label].description:
                labels.edit(who, label, labels.by_id[label].name, description)


def add_texts(project: Project, who: str, pool: Corpus, labelled: Examples, *, is_list_complete: bool) -> list[str]:
    """Says what became of the rows. A model's answers that are not on a complete list of labels are left out."""
    _require_same_shape(project, pool)
    others, counts, ids = _other_columns(pool, labelled), Counter[str](), dict[int, int]()
    with project.writing():
        known = {key: text for text, key in project.rows("SELECT id, key FROM texts")}
        earlier = len(known)
        for row, text in enumerate(pool.texts):
            if not visible("".join(text)):
                counts["blank"] += 1
                continue
            if (key := _key(text)) in known:
                counts["known" if known[key] <= earlier else "repeated"] += 1
            else:
                known[key] = _insert(project, key, text, {name: cells[row] for name, cells in others.items()})
            ids[row] = known[key]
        counts += _add_answers(project, who, pool, labelled, ids, is_list_complete)
        if added := len(known) - earlier:
            project.log(who, "texts added", count=added)
            project.revise()
    remarks = {
        "taken": "came with a label",
        "known": "had a text that the project has already",
        "repeated": "repeated a text, which is labelled once",
        "blank": "had no text",
        "overruled": "had a label that was not taken, since the project has another for that text",
        "unlisted": "had a model's label that is not on the list",
    }
    details = [f"{counted(counts[key], 'row')} {remark}." for key, remark in remarks.items() if counts[key]]
    return [f"Added {counted(added, 'text')} from {pool.source}.", *details]


def _require_same_shape(project: Project, pool: Corpus) -> None:
    has_pairs = project.value("SELECT pair IS NOT NULL FROM texts LIMIT 1")
    if has_pairs is not None and has_pairs != ("pair_column" in pool.layout):
        remedy = f"Name their column with {option('pair_column')}." if has_pairs else "Start another project for them."
        raise InputError(
            f"{pool.source}: the project's texts have {'' if has_pairs else 'no '}pairs, unlike these. {remedy}"
        )


def _key(text: Text) -> bytes:
    return hashlib.sha256(json.dumps([text] if isinstance(text, str) else text).encode()).digest()[:16]


def _insert(project: Project, key: bytes, text: Text, cells: dict[str, Cell]) -> int:
    lots = int.from_bytes(key[:6]) / 256**6, int.from_bytes(key[6:12]) / 256**6
    note = cell_text(cells.pop("note", None)) or None
    stored = json.dumps({name: cell for name, cell in cells.items() if cell_text(cell)}, default=cell_text)
    query = (
        "INSERT INTO texts (key, lot, sharing_lot, text, pair, note, columns) VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id"
    )
    return int(project.value(query, key, *lots, *((text, None) if isinstance(text, str) else text), note, stored))


def _other_columns(pool: Corpus, labelled: Examples) -> dict[str, Any]:
    """Without the labels, which would show beside a text that is to be labelled blind."""
    layout, columns = pool.layout, pool.columns or {}
    taken = [
        *layout.get("text_columns", ["text"]),
        layout.get("pair_column", ""),
        *labelled.about.layout.get("label_columns", ()),
    ]
    unwanted = {
        *map(column_name, taken),
        *(set(OWN_COLUMNS) - {"text", "pair", "label", "note"}),
        *["text"] * (len(columns) == 1),
    }
    is_own_file = LABELLED_BY in columns or SUGGESTED_AS in columns
    return {
        f"input_{name}" if name in OWN_COLUMNS and not (is_own_file and name == "note") else name: cells
        for name, cells in columns.items()
        if name not in unwanted and not (is_own_file and name == "label") and not name.startswith("predicted_")
    }


def _add_answers(
    project: Project, who: str, pool: Corpus, labelled: Examples, ids: dict[int, int], is_list_complete: bool
) -> Counter[str]:
    by_people, by_a_model = labels_by_people(pool, labelled), labelled.about.model_answers or {}
    if any(isinstance(labels, list) for labels in (*by_people.values(), *by_a_model.values())):
        set_multi_label(project, who, True)
    labels, counts = LabelList(project), Counter[str]()
    fair = labels_by_people(pool, labelled, only_fair=True)
    decided = dict(map(tuple, project.rows("SELECT id, labels FROM texts WHERE first_answer IS NOT NULL")))
    asked = set(map(tuple, project.rows("SELECT id, model FROM texts WHERE model IS NOT NULL")))

    def cell(name: str, row: int) -> str:
        return cell_text(pool.columns[name][row]).strip() if pool.columns and name in pool.columns else ""

    def label_ids(answer: object) -> list[int]:
        names = answer if isinstance(answer, list) else [answer]
        return sorted({labels.named(name) or labels.add(who, str(name)) for name in names})

    for row, text in ids.items():
        if row in by_people and text in decided:
            own = by_people[row] if isinstance(by_people[row], list) else [by_people[row]]
            counts["overruled"] += set(map(labels.named, own)) != set(json.loads(decided[text] or "[]"))
        elif row in by_people:
            person = "" if cell(LABELLED_BY, row).lower().startswith(BY_A_MODEL) else cell(LABELLED_BY, row)
            # A row that was picked for being hard stays one that never measures.
            reason: Reason = "given" if row in fair else "picked"
            record(project, labels, Answer(text, person, "label", label_ids(by_people[row]), reason))
            counts["taken"] += 1
        model = BY_A_MODEL + (cell(PREDICTED_BY, row) or cell(LABELLED_BY, row))[len(BY_A_MODEL) :]
        if pool.texts[row] not in by_a_model or model == BY_A_MODEL or (text, model) in asked:
            continue
        if row in by_people and not cell(PREDICTED_BY, row):
            continue
        asked.add((text, model))
        answer = by_a_model[pool.texts[row]]
        if answer is None:
            record(project, labels, Answer(text, model, "skip", [], "given"))
        elif is_list_complete and None in map(labels.named, answer if isinstance(answer, list) else [answer]):
            counts["unlisted"] += 1
        else:
            record(project, labels, Answer(text, model, "label", label_ids(answer), "given"))
            counts["taken"] += row not in by_people
    return counts
