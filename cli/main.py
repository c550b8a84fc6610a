"""Registers the commands, and turns errors into one message and an exit status."""

import sys

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Train, evaluate and use text classifiers."""


def main() -> None:
    from textclf.errors import InputError, TextclfError

    try:
        app(prog_name="textclf")
    except TextclfError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
