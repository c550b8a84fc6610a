"""textclf serve: answers HTTP requests with a model."""

import os
import signal
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from textclf.errors import InputError
from textclf.findings import warn
from textclf.installs import extra_advice

from .. import flags
from ..display import native_output
from ..display.terminal import note

_TOKEN = "TEXTCLF_TOKEN"


def _limit(help: str) -> object:
    return typer.Option(metavar="N", min=1, help=help, rich_help_panel="Limits")


def serve(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder.")],
    host: Annotated[str, typer.Option(help=f"0.0.0.0 opens it to the network. Set {_TOKEN} then.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    min_precision: flags.MinPrecision = None,
    reload: Annotated[
        bool,
        typer.Option("--reload", help="Switch to the folder's model whenever it is replaced. SIGHUP does so once."),
    ] = False,
    max_bytes: Annotated[int, _limit("A larger body gets status 413.")] = 1_000_000,
    max_texts: Annotated[int, _limit("A request with more texts gets status 422.")] = 256,
    max_queue: Annotated[int, _limit("With this many requests waiting for the model, the next gets status 503.")] = 64,
    device: flags.Device = None,
    threads: flags.Threads = None,
) -> None:
    """Serve a model over HTTP: POST /predict, GET /health and /metrics, and a page to try it on."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError(f"Serving needs FastAPI and uvicorn. {extra_advice('serve')}")
    from textclf.recipe import machine_settings
    from textclf.serving import server
    from textclf.serving.app import Limits, create_app
    from textclf.serving.live_model import LiveModel

    token = os.environ.get(_TOKEN)
    if token is not None and not (token.isascii() and token.isprintable() and token and token == token.strip()):
        raise InputError(f"{_TOKEN} must be printable ASCII, not empty, and without spaces at its ends. Set another.")
    machine = machine_settings(device=device, threads=threads)
    with native_output.hidden():
        live = LiveModel(model, machine, min_precision)
    app = create_app(live, Limits(max_bytes, max_texts, max_queue), token)
    if abstention := live.current.abstention:
        note(abstention.describe())
    live.start(watch=reload)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: live.ask_to_reload())
    with server.listen(host, port) as listener:
        if not token and not server.is_private(listener):
            warn("open_server", f"Anyone who can reach this machine can use the model. Set {_TOKEN} to prevent it.")
        note(f"Serving {model} at {server.url(listener)} until Ctrl-C.")
        server.run(app, listener)
