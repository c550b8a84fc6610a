"""Listens for the app, and ends once the requests in flight are answered."""

import ipaddress
import signal
import socket

import uvicorn
from fastapi import FastAPI

from textclf.errors import InputError
from textclf.serving.connections import BACKLOG, ImpatientProtocol

_SECONDS_TO_FINISH = 60


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port.") from None
    # Accepted connections inherit this. Without it, each answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_private(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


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
