"""Reads a labelling project, the SQLite file of `textclf label`, as a table of its texts and their present labels."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from textclf.errors import InputError
from textclf.findings import warn
from textclf.readers.columns.names import LABELLED_BY, PREDICTED_BY, SUGGESTED_AS
from textclf.readers.columns.own_files import PREDICTED_FROM
from textclf.readers.corpus import Cell, Layout, Origin
from textclf.readers.files import SQLITE_SIGNATURE, Source, first_bytes
from textclf.readers.options import Request
from textclf.readers.table import Table
from textclf.support.path_aliases import is_alias, with_paths

#: SQLite's `application_id` and `user_version`.
APPLICATION_ID, FORMAT_VERSION = int.from_bytes(b"tclf"), 1
#: The columns that a project's table has of its own. The texts' other columns have other names.
OWN_COLUMNS = (
    "text",
    "pair",
    "label",
    LABELLED_BY,
    SUGGESTED_AS,
    "note",
    "predicted_label",
    PREDICTED_BY,
    PREDICTED_FROM,
)
_APPLICATION_ID_AT = slice(68, 72)


def is_project(source: Source, request: Request | None = None) -> bool:
    return _starts_a_project(source.data)


def is_project_file(path: Path) -> bool:
    return _starts_a_project(first_bytes(path, _APPLICATION_ID_AT.stop))


def _starts_a_project(data: bytes) -> bool:
    return data.startswith(SQLITE_SIGNATURE) and int.from_bytes(data[_APPLICATION_ID_AT]) == APPLICATION_ID


def require_known_version(database: sqlite3.Connection, name: str) -> None:
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
        raise InputError(
            f"{name}: this labelling project has format {version}, and this textclf reads up to {FORMAT_VERSION}. "
            "Upgrade textclf."
        )


@contextmanager
def opened(source: Source) -> Iterator[sqlite3.Connection]:
    """A copy in memory."""
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(source.data)
            require_known_version(database, source.name)
            yield database
    except (sqlite3.DatabaseError, json.JSONDecodeError, KeyError) as error:
        raise InputError(f"{source.name}: this labelling project is damaged ({error}). Restore a copy of it.") from None


def read_project(source: Source, request: Request) -> Table:
    with opened(source) as database:
        columns = project_columns(database)
    origin = Origin(source.name, range(1, len(columns["text"]) + 1), "text")
    return Table("project", origin, list(columns.values()), list(columns), typed=True)


def project_labels(database: sqlite3.Connection) -> list[tuple[str, str]]:
    """Each label with each line of its description."""
    labels = database.execute("SELECT name, description FROM labels WHERE merged_into IS NULL ORDER BY id")
    return [(name, line) for name, description in labels for line in description.splitlines() or [""]]


def setting(database: sqlite3.Connection, name: str) -> Any:
    """None if the project has none of that name. A local path is stored as its alias."""
    row = database.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
    return row and with_paths(row[0])


def encoder_of(database: sqlite3.Connection) -> str | None:
    """The one that the project was given, unless that is a folder which is not here."""
    name = setting(database, "pretrained")
    if name and (is_alias(name) or (Path(name).is_absolute() and not Path(name).exists())):
        warn("encoder_missing", f"The project's encoder, {name}, is not on this machine, so the default one is used.")
        return None
    return name and str(name)


def is_multi_label(database: sqlite3.Connection) -> bool:
    return bool(setting(database, "multi_label"))


def project_columns(database: sqlite3.Connection) -> dict[str, Sequence[Cell]]:
    """A row for every text. One that is in dispute has no label."""
    names = dict(database.execute("SELECT id, name FROM labels"))
    are_lists = is_multi_label(database)

    def named(stored: str | None) -> Cell:
        labels = None if stored is None else [names[label] for label in json.loads(stored)]
        return labels if are_lists else labels[0] if labels else None

    rows = database.execute(
        "SELECT text, pair, labels, labelled_by, reason, note, model_labels, model, columns FROM texts ORDER BY id"
    ).fetchall()
    texts, pairs, labels, people, reasons, notes, answers, models, stored = (
        zip(*rows, strict=True) if rows else [()] * 9
    )
    has_pairs, others = any(pair is not None for pair in pairs), list(map(json.loads, stored))
    columns: dict[str, Sequence[Cell]] = {"text": list(texts)}
    if has_pairs:
        columns["pair"] = list(pairs)
    columns["label"], columns[LABELLED_BY] = list(map(named, labels)), list(people)
    columns[SUGGESTED_AS], columns["note"] = [None if reason == "given" else reason for reason in reasons], list(notes)
    for name in dict.fromkeys(name for row in others for name in row):
        columns[name] = [row.get(name) for row in others]
    if any(models):
        columns["predicted_label"], columns[PREDICTED_BY] = list(map(named, answers)), list(models)
    layout = Layout(text_columns=["text"], pair_column="pair") if has_pairs else Layout(text_columns=["text"])
    return columns | {PREDICTED_FROM: [json.dumps(layout)] * len(rows)}
