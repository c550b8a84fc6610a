"""What workers tell each other outside the training step: votes, state, and why one of them failed.

TensorFlow's collectives cannot say who is missing or why, and cannot be used again after an error.
"""

import queue
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.numpy

from textclf.errors import SettingsError, TextclfError, WorkerError
from textclf.version import library_versions
from textclf.workers.cluster import Cluster
from textclf.workers.link import Link, Message
from textclf.workers.rendezvous import rendezvous

Arrays = dict[str, np.ndarray]

_TICK = 0.2


class WorkerGroup:
    """Every worker must call the same methods in the same order. Without a cluster it is a group of one."""

    def __init__(self, cluster: Cluster | None = None, heartbeat: Callable[[], None] = lambda: None) -> None:
        self.cluster = cluster
        self.index, self.size = (cluster.index, len(cluster.addresses)) if cluster else (0, 1)
        # The first thing that went wrong with any worker.
        self.failure: str | None = None
        self._heartbeat = heartbeat
        self._links: dict[int, Link] = {}
        self._alarms: list[Callable[[], None]] = []
        self._peer_failed = threading.Event()
        self._failing = threading.Lock()

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def connect(self, seconds: float) -> None:
        """`seconds` is how long a worker may take to turn up, and later how long it may be silent."""
        if self.failure:
            raise WorkerError(f"The workers cannot train again until they are all restarted. {self.failure}")
        if self.cluster is not None and not self._links:
            for index, connection in rendezvous(self.cluster, seconds):
                self._links[index] = Link(connection, self.cluster.name(index), seconds, self._on_peer_failure)
            self.gather(None)

    def close(self) -> None:
        while self._links:
            self._links.popitem()[1].close()

    def gather(self, value: Any, seconds: float | None = None) -> list[Any]:
        """Every worker's JSON value, in their order. `seconds` limits the wait for a worker that is still alive."""
        return [value for value, _ in self._exchange((value, b""), seconds)]

    def gather_arrays(self, array: np.ndarray) -> list[np.ndarray]:
        if self.size == 1:
            return [array]
        messages = self._exchange((None, _packed({"array": array})))
        return [safetensors.numpy.load(body)["array"] for _, body in messages]

    def from_chief(self, make: Callable[[], tuple[Any, Arrays] | None]) -> tuple[Any, Arrays] | None:
        """The JSON value and the arrays that `make`, which only the chief calls, gives."""
        state = make() if self.is_chief else None
        if self.size == 1:
            return state
        value, body = self._exchange((state[0], _packed(state[1])) if state else (None, b""))[0]
        return state or ((value, safetensors.numpy.load(body)) if body else None)

    def require_same(self, expected: Mapping[str, object]) -> None:
        """Refuse to go on unless all have the same library versions, and the same of each group of values."""
        if self.cluster is None:
            return
        chief, *others = self.gather({"versions": library_versions(), **expected})
        for index, other in enumerate(others, 1):
            for group, values in chief.items():
                theirs = other.get(group, {})
                names = [name for name in values | theirs if values.get(name) != theirs.get(name)]
                if group != "data":
                    names = [f"{name} is {theirs.get(name)}, not {values.get(name)}" for name in names]
                if names:
                    # Every worker finds this for itself, so none needs to be told.
                    self.close()
                    raise SettingsError(
                        f"The chief and {self.cluster.name(index)} differ in their {group}: {'; '.join(names)}. "
                        "Give every worker the same files, command and installed versions."
                    )

    def on_failure(self, alarm: Callable[[], None]) -> None:
        """Have `alarm` called, from another thread, when another worker fails."""
        self._alarms.append(alarm)

    def check(self, wait: float = 0.0) -> None:
        """Raise if another worker has failed, or does so within `wait` seconds."""
        if self._peer_failed.wait(wait):
            raise WorkerError(self.failure)

    @contextmanager
    def sharing_errors(self) -> Iterator[None]:
        """An error inside goes to the other workers, which then end with it."""
        try:
            yield
        except BaseException as error:
            if self.cluster is not None and self._links:
                self._announce_failure(_failure_message(error, self.cluster.name(self.index)))
            raise

    def _announce_failure(self, message: str) -> bool:
        with self._failing:
            if self.failure is not None:
                return False
            self.failure = message
        for link in list(self._links.values()):
            link.send("failed", message)
        return True

    def _on_peer_failure(self, message: str) -> None:
        if self._announce_failure(message):
            self._peer_failed.set()
            for alarm in self._alarms:
                alarm()

    def _exchange(self, own: Message, seconds: float | None = None) -> list[Message]:
        if self.size == 1:
            return [own]
        if not self.is_chief:
            self._links[0].send("value", *own)
            # The chief knows who is late, so it gets the time to say so.
            return [self._next_message(self._links[0], seconds and seconds + 5) for _ in range(self.size)]
        links = [self._links[index] for index in range(1, self.size)]
        messages = [own, *(self._next_message(link, seconds) for link in links)]
        for link in links:
            for message in messages:
                link.send("value", *message)
        return messages

    def _next_message(self, link: Link, seconds: float | None) -> Message:
        waited = 0.0
        while seconds is None or waited < seconds:
            try:
                message = link.inbox.get(timeout=_TICK)
            except queue.Empty:
                self.check()
                self._heartbeat()
                waited += _TICK
                continue
            if message is not None:
                return message
            link.inbox.put(None)
            self.check()
            raise WorkerError(f"The run ended early on {link.peer}. Its own output says why.")
        raise WorkerError(
            f"Waited {seconds:g} s for {link.peer}, which is alive but does not finish its step. Its GPU or disk may "
            "hang. If it is only slow, raise stall_seconds."
        )


def _failure_message(error: BaseException, name: str) -> str:
    if isinstance(error, WorkerError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return f"The run was interrupted on {name}."
    cause = str(error) if isinstance(error, TextclfError) else f"{type(error).__name__}: {str(error).strip()[-900:]}"
    return f"The run failed on {name}: {cause}"


def _packed(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
