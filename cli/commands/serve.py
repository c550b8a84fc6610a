"""textclf serve: answers HTTP requests with a model."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from textclf.errors import InputError, option

from .. import flags
from ..display import native_output
from ..display.predictions import note_abstentions
from ..display.terminal import note
from ..listening import TOKEN, read_token, require_server_libraries


def _limit(help: str) -> object:
    return typer.Option(metavar="N", min=1, help=help, rich_help_panel="Limits")


def serve(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder.")],
    host: Annotated[str, typer.Option(help=f"0.0.0.0 opens it to the network, and needs {TOKEN}.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Let anyone who can reach that address use the model.")
    ] = False,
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
    require_server_libraries("Serving")
    from textclf.recipe import machine_settings
    from textclf.serving import server
    from textclf.serving.app import Limits, create_app
    from textclf.serving.live_model import LiveModel

    token = read_token()
    if token and no_token:
        raise InputError(f"{TOKEN} is set, and {option('token', False)} asks for no token. Keep one of the two.")
    address = server.Address.of(host, port)
    if not (address.is_loopback or token or no_token):
        raise InputError(
            f"With {option('host', host)}, anyone who can reach this machine could use the model. Set {TOKEN} to a "
            f"secret that clients must send, or add {option('token', False)} if something else keeps strangers out."
        )
    machine = machine_settings(device=device, threads=threads)
    with native_output.hidden():
        live = LiveModel(model, machine, min_precision)
    app = create_app(live, Limits(max_bytes, max_texts, max_queue), token)
    note_abstentions(live.current.model.heads)
    live.start(watch=reload)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: live.ask_to_reload())
    with address.listen() as listener:
        note(f"Serving {model} at {server.url(listener)} until Ctrl-C.")
        server.run(app, listener)
