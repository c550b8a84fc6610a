"""`Project`: the SQLite file, which has a change on disk before it says that it is made."""

import json
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from textclf.errors import InputError
from textclf.readers.formats.project import (
    APPLICATION_ID,
    FORMAT_VERSION,
    is_project_file,
    require_known_version,
    setting,
)
from textclf.support.atomic import write_atomic
from textclf.support.path_aliases import with_aliases

OVERLAP = 0.1
_SECONDS_TO_WAIT_FOR_A_READER = 30

# Lists of labels are JSON lists of their ids. Times are in UTC.
_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
CREATE TABLE labels (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    description TEXT NOT NULL DEFAULT '',
    former_names TEXT NOT NULL DEFAULT '[]',
    merged_into INTEGER REFERENCES labels
);
CREATE TABLE texts (
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,
    -- Two numbers from 0 to 1 that are as good as random: for the order of drawing, and for who shares the text.
    lot REAL NOT NULL,
    sharing_lot REAL NOT NULL,
    -- What its answers add up to: open, model, skipped, labelled, disputed or settled.
    status TEXT NOT NULL DEFAULT 'open',
    labels TEXT,
    labelled_by TEXT,
    reason TEXT,
    first_answer INTEGER,
    model TEXT,
    model_labels TEXT,
    note TEXT,
    text TEXT NOT NULL,
    pair TEXT,
    columns TEXT NOT NULL
);
CREATE INDEX texts_by_status ON texts (status, lot, sharing_lot);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY,
    text_id INTEGER NOT NULL REFERENCES texts,
    who TEXT NOT NULL,
    time TEXT NOT NULL,
    kind TEXT NOT NULL,
    labels TEXT,
    reason TEXT NOT NULL,
    request TEXT UNIQUE,
    undone TEXT
);
CREATE INDEX answers_by_text ON answers (text_id, who);
CREATE INDEX answers_by_person ON answers (who, undone);
CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    who TEXT NOT NULL,
    time TEXT NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE TABLE scores (
    labels INTEGER PRIMARY KEY,
    measured INTEGER NOT NULL,
    score REAL NOT NULL,
    low REAL NOT NULL,
    high REAL NOT NULL,
    gain REAL,
    is_levelling INTEGER NOT NULL
);
"""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Project:
    """The threads of one process share it. A rollback journal, unlike a write-ahead log, keeps it all in one file."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path, self.database, self._lock = path, database, threading.RLock()
        database.row_factory = sqlite3.Row

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Self]:
        """It is made if it is not there. One command at a time may have it."""
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {path.parent} does not exist. Create it, or choose another place.")
        real = path.resolve()
        lock = FileLock(real.with_name(f".{real.name}.lock"))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"{path} is open in another textclf label. Use its page, or stop it.") from None
        except OSError as error:
            raise InputError(f"{path}: cannot be written ({error.strerror}). Choose another place.") from None
        try:
            if not path.exists():
                write_atomic(path, _empty_project())
            require_project(path)
            options: dict[str, Any] = {"isolation_level": None, "check_same_thread": False}
            with closing(sqlite3.connect(real, _SECONDS_TO_WAIT_FOR_A_READER, **options)) as database:
                try:
                    require_known_version(database, str(path))
                    database.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; SELECT * FROM settings;")
                except sqlite3.DatabaseError as error:
                    raise InputError(f"{path}: this project is damaged ({error}). Restore a copy of it.") from None
                yield cls(path, database)
        finally:
            lock.release()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All that is run in the block is on disk when it ends, or else none of it is."""
        with self._lock:
            if self.database.in_transaction:
                yield
                return
            self.database.execute("BEGIN IMMEDIATE")
            with self.database:
                yield

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self.database.execute(query, values).fetchall()

    def value(self, query: str, *values: object) -> Any:
        """The first cell of the first row, if there is one."""
        return next((row[0] for row in self.rows(query, *values)), None)

    def setting(self, name: str) -> Any:
        with self._lock:
            return setting(self.database, name)

    def change_setting(self, who: str, name: str, value: object) -> None:
        if value != self.setting(name):
            stored = with_aliases(value, name)
            with self.writing():
                self.rows("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, stored)
                self.log(who, "setting", name=name, value=stored)
                self.revise()

    def revise(self) -> None:
        """Tells the live model that there is something new to learn."""
        self.rows("UPDATE settings SET value = value + 1 WHERE name = 'revision'")

    def log(self, who: str, kind: str, **detail: object) -> None:
        """For every change other than an answer, which is its own record."""
        self.rows("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?)", who, now(), kind, json.dumps(detail))

    def copy(self) -> sqlite3.Connection:
        """In memory, for long work that should keep nobody waiting."""
        copy = sqlite3.connect(":memory:")
        with self._lock:
            self.database.backup(copy)
        return copy


def require_project(path: Path) -> None:
    if not is_project_file(path):
        raise InputError(
            f"{path}: this is not a labelling project. Name the project first, which may be new, and then the texts: "
            f"textclf label project.sqlite {path}"
        )


def _empty_project() -> bytes:
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_SCHEMA)
        settings = {"id": secrets.token_hex(8), "multi_label": False, "overlap": OVERLAP, "revision": 0}
        with database:
            database.executemany("INSERT INTO settings VALUES (?, ?)", settings.items())
        return database.serialize()
