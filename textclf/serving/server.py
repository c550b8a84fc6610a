"""Listens for the app, and ends once the requests in flight are answered."""

import ipaddress
import signal
import socket
from dataclasses import dataclass
from typing import Any, Self

import uvicorn
from fastapi import FastAPI

from textclf.errors import InputError, option
from textclf.serving.connections import BACKLOG, ImpatientProtocol

_SECONDS_TO_FINISH = 60


@dataclass(frozen=True)
class Address:
    """Where to listen. It is looked up once, so that the address that is checked is the one that is opened."""

    family: socket.AddressFamily
    socket_address: tuple[Any, ...]

    @classmethod
    def of(cls, host: str, port: int) -> Self:
        try:
            family, *_, socket_address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        except (OSError, UnicodeError) as error:
            raise _cannot_listen(host, port, error) from None
        return cls(family, socket_address)

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.socket_address[0]).is_loopback

    def listen(self) -> socket.socket:
        try:
            listener = socket.create_server(self.socket_address, family=self.family)
        except OSError as error:
            raise _cannot_listen(self.socket_address[0], self.socket_address[1], error) from None
        # Accepted connections inherit this. Without it, each answer on a kept connection waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener


def _cannot_listen(host: str, port: int, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or error
    remedy = f"Choose another {option('host')} or {option('port')}."
    return InputError(f"Cannot listen on {host}, port {port}: {cause}. {remedy}")


def url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: FastAPI, listener: socket.socket) -> None:
    # uvicorn raises the signal again once it has shut down. SIGTERM is a normal end, so this absorbs it.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    config = uvicorn.Config(
        app,
        http=ImpatientProtocol,
        ws="none",
        backlog=BACKLOG,
        log_level="error",
        access_log=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = uvicorn.Server(config)
    server.run([listener])
