"""A connection between two workers, which notices when the other end dies or goes silent."""

import json
import queue
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

_SIZES = struct.Struct("!IQ")
_TICK = 0.5
_MAX_GREETING = 1 << 20

# JSON, and bytes that go with it. Nothing that arrives is ever run or unpickled.
Message = tuple[Any, bytes]


def send_frame(connection: socket.socket, header: dict[str, object], body: bytes = b"") -> None:
    text = json.dumps(header).encode()
    connection.sendall(_SIZES.pack(len(text), len(body)) + text)
    if body:
        connection.sendall(body)


def read_greeting(connection: socket.socket) -> object:
    """The first frame of a new connection, which may come from any program. None if it is not a frame."""
    with suppress(OSError, ValueError, struct.error), connection.makefile("rb", buffering=0) as raw:
        size, _ = _SIZES.unpack(raw.read(_SIZES.size))
        text = b""
        while len(text) < size <= _MAX_GREETING and (more := raw.read(size - len(text))):
            text += more
        return json.loads(text)
    return None


class Link:
    """Both ends say twice a second that they are alive. `failed` is called from another thread."""

    def __init__(self, connection: socket.socket, peer: str, seconds: float, failed: Callable[[str], None]) -> None:
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.peer = peer
        # None follows the last message.
        self.inbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._connection, self._seconds, self._failed = connection, seconds, failed
        self._sending, self._ended = threading.Lock(), threading.Event()
        for target in (self._read, self._beat):
            threading.Thread(target=target, daemon=True).start()

    def send(self, kind: str, value: object = None, body: bytes = b"") -> None:
        # A connection that is lost is noticed by the reader.
        with self._sending, suppress(OSError):
            send_frame(self._connection, {"kind": kind, "value": value}, body)

    def close(self) -> None:
        """Waits a moment for the other end, since closing with unread data would destroy what was last sent."""
        # The other end answers by hanging up.
        self._failed = lambda _: None
        self.send("bye")
        self._ended.wait(2 * _TICK)

    def _beat(self) -> None:
        while not self._ended.wait(_TICK):
            self.send("alive")

    def _read(self) -> None:
        failure = None
        try:
            while True:
                header_size, body_size = _SIZES.unpack(self._receive(_SIZES.size))
                header, body = json.loads(self._receive(header_size)), self._receive(body_size)
                if header["kind"] == "bye":
                    break
                if header["kind"] == "failed":
                    self._failed(header["value"])
                elif header["kind"] == "value":
                    self.inbox.put((header["value"], body))
        except TimeoutError:
            failure = (
                f"Nothing has come from {self.peer} for {self._seconds:g} s. Its machine or the network may be down, "
                "or it is suspended. worker_seconds sets the time."
            )
        except (OSError, EOFError, ValueError, KeyError, TypeError):
            failure = (
                f"The connection to {self.peer} was lost: it was killed, ran out of memory or crashed. "
                "Its own output says more."
            )
        # This comes first, since it frees a thread that is stuck sending to a dead machine.
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        if failure:
            self._failed(failure)
        self.inbox.put(None)
        self._ended.set()
        with self._sending:
            self._connection.close()

    def _receive(self, size: int) -> bytes:
        # Silence is counted in ticks, not by the clock, so that a machine that was suspended blames nobody.
        parts, silence = [], 0.0
        while size:
            if not wait([self._connection], _TICK):
                silence += _TICK
                if silence >= self._seconds:
                    raise TimeoutError
                continue
            if not (part := self._connection.recv(min(size, 1 << 22))):
                raise EOFError
            parts.append(part)
            size, silence = size - len(part), 0.0
        return b"".join(parts)
