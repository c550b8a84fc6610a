"""The live model's process. It reads the project and never writes it, so nothing that befalls it loses a label."""

import logging
import os
import signal
import sqlite3
import threading
import time
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from textclf.devices.memory import return_freed_memory
from textclf.errors import TextclfError
from textclf.readers import Text

from .project import Project
from .rounds import Round, Student

if TYPE_CHECKING:
    from .likeness import Likeness

_SECONDS_BETWEEN_LOOKS = 0.2


class Job(NamedTuple):
    project: Path
    teacher: Path | None
    pretrained: str | None
    threads: int | None


def work(job: Job, news: Connection, searches: Connection) -> None:
    """Sends `news` each `Round`, and the number of texts that have vectors. It ends when `searches` is closed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("textclf").setLevel(logging.ERROR)
    if hasattr(os, "nice"):
        os.nice(19)
    with suppress(BrokenPipeError):
        try:
            _Worker(job, news, searches).run()
        except TextclfError as error:
            # Such as an encoder that cannot be fetched. Labelling goes on without a model.
            news.send(Round(obstacle=str(error)))


class _Worker:
    def __init__(self, job: Job, news: Connection, searches: Connection) -> None:
        self._job, self._news = job, news
        self._likeness: Likeness | None = None
        self._project = Project(job.project, sqlite3.connect(job.project, timeout=60))
        threading.Thread(target=self._answer_searches, args=[searches], daemon=True).start()

    def run(self) -> None:
        with closing(self._project.copy()) as copy:
            rows = copy.execute("SELECT id, text, pair FROM texts ORDER BY id")
            texts: dict[int, Text] = {number: text if pair is None else (text, pair) for number, text, pair in rows}
        student, learned = Student(texts, *self._job[1:]), -1
        while True:
            started = time.monotonic()
            if self._project.setting("revision") != learned:
                found = self._round(student)
                self._news.send(found)
                learned = found.revision
                return_freed_memory()
            # While people label there is always more to learn, so the vectors get a share of the time.
            until = time.monotonic() + (time.monotonic() - started) / 2
            while self._add_vectors(texts) and time.monotonic() < until:
                pass
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _round(self, student: Student) -> Round:
        with closing(self._project.copy()) as database:
            copy = Project(self._job.project, database)
            try:
                return student.learn(copy)
            except TextclfError as error:
                return Round(copy.setting("revision"), obstacle=str(error))

    def _add_vectors(self, texts: dict[int, Text]) -> bool:
        from .likeness import Likeness

        self._likeness = self._likeness or Likeness(texts, self._job.pretrained)
        if self._likeness.ready == len(texts):
            return False
        self._likeness.add_part()
        self._news.send(self._likeness.ready)
        return True

    def _answer_searches(self, searches: Connection) -> None:
        try:
            while True:
                query, count = searches.recv()
                searches.send(self._likeness.nearest(query, count) if self._likeness else [])
        finally:
            # The server has gone, perhaps by a kill.
            os._exit(0)
