"""Flags that several commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Device = Annotated[
    str | None,
    typer.Option(
        metavar="auto|cpu|gpu",
        help="Where the network runs. auto takes a GPU if it can.",
        rich_help_panel="The machine",
    ),
]
Threads = Annotated[
    int | None,
    typer.Option(metavar="N", help="CPU threads. By default, all that are allowed.", rich_help_panel="The machine"),
]
