"""Flags that several commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
MinPrecision = Annotated[
    float | None,
    typer.Option(metavar="P", help="Answer only where the validation rows support this precision, such as 0.95."),
]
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
Workers = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, max=64, help="Share each batch among N processes here.", rich_help_panel="The machine"
    ),
]


def setting(metavar: str | None, help: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Training")


Epochs = Annotated[int | None, setting("N", "An upper limit on passes over the data.")]
BatchSize = Annotated[int | None, setting("N", "Rows in a step.")]
LearningRate = Annotated[float | None, setting("X", "The peak of the schedule.")]
MaxLength = Annotated[int | None, setting("N", "The tokens that the network reads at once.")]
Seed = Annotated[int | None, setting("N", "The same seed gives the same model. By default, 0.")]
TimeBudget = Annotated[
    float | None, setting("SECONDS", "Stop after this long, with the best model. For auto, 300 by default.")
]
Assignments = Annotated[
    list[str] | None, setting("KEY=VALUE", "Any recipe setting, as in dropout=0.2. Can be repeated.", "--set")
]


def given(**values: object) -> dict[str, object]:
    return {key: value for key, value in values.items() if value is not None}


def overrides(assignments: list[str] | None, **named: object) -> dict[str, object]:
    """Flags beat `--set`."""
    from textclf.recipe import parse_assignments

    return parse_assignments(assignments or []) | given(**named)
