"""Flags that several commands share, alone or as a group."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from typing import Annotated, Any

import typer


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """For each parameter that is a dataclass, Typer sees the fields as flags, and the command gets one object."""
    own = inspect.signature(command).parameters
    groups = {name: own[name].annotation for name in own if is_dataclass(own[name].annotation)}
    flags = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def run(*arguments: object, **options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(**{flag: options.pop(flag) for flag in flags[name] if flag in options})
        command(*arguments, **options)

    parameters = [item for name in own for item in (flags[name].values() if name in flags else [own[name]])]
    return with_parameters(run, parameters)


def with_parameters(function: Callable[..., None], parameters: list[inspect.Parameter]) -> Callable[..., None]:
    """Make Typer take these for the function's parameters."""
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {item.name: item.annotation for item in parameters}
    return function


def option(panel: str, metavar: str | None, help: str, *names: str, **limits: Any) -> object:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, rich_help_panel=panel, **limits)


def _bind_threads(context: typer.Context, threads: int | None) -> int | None:
    """Keep the whole command to this number. One that is out of range is refused with the other settings."""
    if threads and threads > 0:
        from textclf.devices.threads import limited_process

        context.with_resource(limited_process(threads))
    return threads


setting = functools.partial(option, "Training")
_machine = functools.partial(option, "The machine")

FeatureColumns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN", help="A column to learn from too. Can be repeated, and end in :number or :category."
    ),
]
ParentColumns = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="The labels' parents. Repeat it for each level, from the coarsest down."),
]
Target = Annotated[str | None, typer.Option(metavar="NAME", help="For a model with several targets: only this one.")]
Llm = Annotated[str | None, option("The LLM", "NAME", "The model's name on the server.", "--llm")]
LlmUrl = Annotated[
    str | None,
    option(
        "The LLM", "URL", "A server with OpenAI's chat API, which is sent texts. Any key is read from TEXTCLF_LLM_KEY."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
MinPrecision = Annotated[
    float | None,
    typer.Option(metavar="P", help="Answer only where the validation rows support this precision, such as 0.95."),
]
Device = Annotated[str | None, _machine("auto|cpu|gpu", "Where the network runs. auto takes a GPU if it can.")]
Threads = Annotated[int | None, _machine("N", "CPU threads. By default, all that are allowed.", callback=_bind_threads)]
Workers = Annotated[int | None, _machine("N", "Share each batch among N processes here.", min=1, max=64)]


@dataclass(frozen=True, kw_only=True)
class SettingFlags:
    """The flags of `train` and `pretrain` that override a recipe's settings."""

    epochs: Annotated[int | None, setting("N", "An upper limit on passes over the data.")] = None
    batch_size: Annotated[int | None, setting("N", "Rows in a step.")] = None
    learning_rate: Annotated[float | None, setting("X", "The peak of the schedule.")] = None
    max_length: Annotated[int | None, setting("N", "The tokens that the network reads at once.")] = None
    seed: Annotated[int | None, setting("N", "The same seed gives the same model. By default, 0.")] = None
    time_budget: Annotated[
        float | None, setting("SECONDS", "Stop after this long, with the best model. For auto, 300 by default.")
    ] = None
    assignments: Annotated[
        list[str] | None, setting("KEY=VALUE", "Any recipe setting, as in dropout=0.2. Can be repeated.", "--set")
    ] = None
    device: Device = None
    threads: Threads = None

    def overrides(self, **more: object) -> dict[str, object]:
        """These settings and `more`. A flag of its own beats `--set`."""
        from textclf.recipe import parse_assignments

        named = asdict(self)
        return parse_assignments(named.pop("assignments") or []) | given(**named, **more)


def given(**values: object) -> dict[str, object]:
    return {key: value for key, value in values.items() if value is not None}
