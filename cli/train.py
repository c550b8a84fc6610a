"""textclf train: its flags, and what they ask for."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from . import flags
from .reading import ReadingOptions, with_reading_options


def _setting(metavar: str | None, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Training")


@with_reading_options
def train(
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATA]...", help="Files or folders of labelled texts. By default, the bundled sample."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="cnn|rnn|ernie|RECIPE.toml", help="The model to train. By default, cnn.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The model folder. By default, the next of runs/cnn-1, runs/cnn-2..."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the model in --out, once the new one is whole.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in --out, or the newest unfinished one.")
    ] = False,
    validation: Annotated[
        str | None, typer.Option(metavar="FILE", help="Validation data. By default a tenth of DATA is held out.")
    ] = None,
    group_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Keep rows with the same value here on one side of that split.")
    ] = None,
    pretrained: Annotated[
        str | None,
        _setting("NAME|DIR|scratch", "For ernie: a checkpoint. By default, a small one for the texts' language."),
    ] = None,
    refit: Annotated[bool, _setting(None, "End by training afresh on the validation rows too.", "--refit")] = False,
    epochs: Annotated[int | None, _setting("N", "An upper limit on passes over the data.")] = None,
    batch_size: Annotated[int | None, _setting("N", "Rows in a step.")] = None,
    learning_rate: Annotated[float | None, _setting("X", "The peak of the schedule.")] = None,
    max_length: Annotated[int | None, _setting("N", "The tokens of a text that are read.")] = None,
    class_weight: Annotated[str | None, _setting("balanced", "Give rare labels as much weight as common ones.")] = None,
    seed: Annotated[int | None, _setting("N", "The same seed gives the same model. By default, 0.")] = None,
    time_budget: Annotated[
        float | None, _setting("SECONDS", "Stop after training this long, with the best model.")
    ] = None,
    assignments: Annotated[
        list[str] | None, _setting("KEY=VALUE", "Any recipe setting, as in filters=64. Can be repeated.", "--set")
    ] = None,
    as_json: flags.Json = False,
    device: flags.Device = None,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Train a classifier on labelled texts, and save it as a model folder."""
    from textclf.recipe import parse_assignments

    from .training_request import Request
    from .training_session import run_training

    named = {
        "pretrained": pretrained,
        "refit": refit or None,
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "max_length": max_length,
        "class_weight": class_weight,
        "seed": seed,
        "time_budget": time_budget,
        "device": device,
        "threads": threads,
    }
    overrides = parse_assignments(assignments or []) | {key: value for key, value in named.items() if value is not None}
    reading_flags = {
        key: str(value) if isinstance(value, Path) else value for key, value in asdict(reading).items() if value
    }
    request = Request(data or [], model, validation, group_column, overrides, reading_flags)
    run_training(request, out, overwrite=overwrite, resume=resume, as_json=as_json)
