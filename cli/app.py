"""Registers the commands, and turns errors into one message and an exit status."""

import functools
import logging
import os
import sys
from collections import Counter
from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any, get_type_hints

import typer
from typer.core import TyperCommand, TyperOption

from textclf.data.cache.entries import prune_cache
from textclf.errors import InputError, TextclfError, options_as_flags
from textclf.findings import warn
from textclf.version import __version__

from .commands.calibrate import calibrate
from .commands.compare import compare
from .commands.discover import discover
from .commands.doctor import doctor
from .commands.evaluate import evaluate
from .commands.export import export
from .commands.inspect import inspect
from .commands.label import label
from .commands.predict import predict
from .commands.prelabel import prelabel
from .commands.pretrain import pretrain
from .commands.serve import serve
from .commands.suggest import suggest
from .commands.train import train
from .commands.trends import trends
from .display import native_output
from .display.signs_of_life import signs_of_life
from .display.standard_output import checked_output
from .display.terminal import note, show_error, show_warning
from .flags import with_parameters

_Debug = Annotated[bool, typer.Option("--debug", help="Show tracebacks and TensorFlow's own messages.")]
_NUMBERS = (int, float, int | None, float | None)

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"textclf {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
    debug: _Debug = False,
) -> None:
    """Train, evaluate and use text classifiers. To try it: `textclf train`, then `textclf evaluate`."""
    native_output.debugging = debug
    context.with_resource(options_as_flags())
    if context.invoked_subcommand not in ("serve", "label"):
        context.with_resource(signs_of_life())


def _with_debug(command: Callable[..., None]) -> Callable[..., None]:
    """Accept --debug after the command's name as well as before it."""
    flag = Parameter("debug", Parameter.KEYWORD_ONLY, default=False, annotation=_Debug)

    @functools.wraps(command)
    def run(debug: bool, **options: object) -> None:
        native_output.debugging = native_output.debugging or debug
        prune_cache()
        command(**options)

    return with_parameters(run, [*signature(command).parameters.values(), flag])


class _Command(TyperCommand):
    """Refuses a flag whose value would be dropped. Only a number may be overridden, as scripts do with defaults."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, flags = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(flags).items():
            if not isinstance(flag, TyperOption) or flag.multiple or flag.is_flag:
                continue
            if values[flag.name] == "":
                raise InputError(f"{flag.opts[0]} is empty, perhaps from an unset variable. Give it a value.")
            if count > 1 and get_type_hints(self.callback)[flag.name] not in _NUMBERS:
                several = " For several 0/1 columns, join their names with commas." * (flag.name == "label_column")
                raise InputError(f"{flag.opts[0]} is given {count} times, and takes one value. Keep one.{several}")
            if count > 1:
                message = f"{flag.opts[0]} is given {count} times, and only the last, {values[flag.name]!r}, is used."
                warn("repeated_flag", message)
        return super().parse_args(ctx, args)


_COMMANDS = (
    *(train, evaluate, predict, trends, discover, prelabel, label, suggest),
    *(calibrate, compare, inspect, pretrain, export, serve, doctor),
)
for _command in _COMMANDS:
    app.command(cls=_Command)(_with_debug(_command))


class _Messages(logging.Handler):
    """Shows what the library logs."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            show_warning(record.getMessage())
        else:
            note(record.getMessage())


def run() -> None:
    # textclf's training needs TensorFlow, whatever backend the user's keras.json names.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    logger = logging.getLogger("textclf")
    logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        with checked_output():
            # On Windows, Typer would expand $HOME, ~ and * even in a quoted --text. textclf expands paths itself.
            app(prog_name="textclf", windows_expand_args=False)
    except Exception as error:
        if native_output.debugging:
            sys.excepthook(type(error), error, error.__traceback__)
        elif isinstance(error, TextclfError):
            show_error(str(error))
        else:
            advice = "Add --debug for the traceback. `textclf doctor` checks the installation."
            show_error(f"{type(error).__name__}: {error}\n{advice}")
        sys.exit(2 if isinstance(error, InputError) else 1)
