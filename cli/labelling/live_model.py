"""`LiveModel`: the server's side of the worker. It holds the last round, and starts the worker again if that dies."""

import multiprocessing
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection

from textclf.errors import InputError
from textclf.readers import Text

from .project import Project
from .rounds import Pick, Round
from .worker import Job, work

_SECONDS_BEFORE_A_RESTART = 30


class LiveModel:
    def __init__(self, project: Project, job: Job) -> None:
        self._project, self._job, self._stopping, self._searching = project, job, threading.Event(), threading.Lock()
        self.round, self.vectors = Round(), 0

    @contextmanager
    def running(self) -> Iterator[None]:
        self._start()
        thread = threading.Thread(target=self._listen, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            self._process.kill()
            thread.join()

    def picks(self) -> list[Pick]:
        return self.round.picks

    def nearest(self, query: Text, count: int) -> list[int]:
        with self._searching, suppress(EOFError, OSError):
            self._searches.send((query, count))
            return list(self._searches.recv())
        raise InputError("The model is not running, so it cannot find like texts. Search by word.")

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        (news, its_news), (searches, its_searches) = context.Pipe(duplex=False), context.Pipe()
        self._process = context.Process(target=work, args=(self._job, its_news, its_searches), daemon=True)
        self._process.start()
        its_news.close()
        its_searches.close()
        self._news: Connection = news
        self._searches: Connection = searches

    def _listen(self) -> None:
        while True:
            with self._news, suppress(EOFError, OSError):
                while True:
                    self._take(self._news.recv())
            self._process.join()
            obstacle = self.round.obstacle or "The model has stopped, and will start again. No label is lost."
            self.round, self.vectors = replace(self.round, obstacle=obstacle), 0
            if self._stopping.wait(_SECONDS_BEFORE_A_RESTART):
                return
            self._start()

    def _take(self, news: Round | int) -> None:
        if isinstance(news, int):
            self.vectors = news
            return
        if news.score:
            # A full disk costs a point of the plot, and shows when someone next saves a label.
            with suppress(sqlite3.OperationalError), self._project.writing():
                self._project.rows("DELETE FROM scores WHERE labels >= ?", news.score.labels)
                self._project.rows("INSERT INTO scores VALUES (?, ?, ?, ?, ?, ?, ?)", *news.score)
        self.round = news
