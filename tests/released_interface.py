"""Lists what programs may rely on: commands, flags, JSON keys, settings and public names."""

import importlib
import inspect
import json
import shutil

import typer
from typer.testing import CliRunner

from textclf import recipe
from textclf_cli.main import app

PUBLIC_MODULES = ("textclf", "textclf.builders", "textclf.callbacks", "textclf.layers")
# Each is run in a copy of a format's fixtures. A finished run answers `--resume` without training.
COMMANDS_WITH_JSON = (
    "train --resume --out runs/finished --json",
    "pretrain --resume --out runs/encoder --json",
    "evaluate cnn --json --min-precision 0.5",
    "evaluate multi-label multi-label.csv --json --min-precision 0.5",
    "predict cnn --text soup --top-k 2 --explain",
    "predict multi-label --text soup --top-k 2 --explain",
    "inspect data.csv --against multi-label.csv --find-label-errors --json",
    "export cnn --to int8 --out small --json",
)


def flags():
    """Each command's flags, and the positions of its arguments."""
    root = typer.main.get_command(app)
    for name, command in {"textclf": root, **root.commands}.items():
        options = [flag for item in command.params for flag in item.opts if flag.startswith("-")]
        arguments = [item for item in command.params if not item.opts[0].startswith("-")]
        yield from (f"{name} {flag}" for flag in options)
        yield from (f"{name} argument {position}" for position in range(1, len(arguments) + 1))


def settings():
    for model in recipe.model_names():
        yield from (f"{model} {name}" for name in recipe.resolve(model, {}).flat())


def python_names():
    """Each public name, its own public methods, and their parameters with the positions that callers may use."""
    for module_name in PUBLIC_MODULES:
        module = importlib.import_module(module_name)
        for name in module.__all__:
            value = getattr(module, name)
            yield from _with_parameters(f"{module_name}.{name}", value)
            bases = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("textclf")]
            for member in {member for base in bases for member in vars(base) if not member.startswith("_")}:
                yield from _with_parameters(f"{module_name}.{name}.{member}", getattr(value, member))


def json_keys(command, fixtures, folder, monkeypatch):
    """The path of every key in what the command prints, such as `validation.per_label.food.f1`."""
    monkeypatch.chdir(shutil.copytree(fixtures, folder))
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    return sorted(set(_key_paths(json.loads(result.stdout))))


def _with_parameters(name, value):
    yield name
    if inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, Exception)):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            yield f"{name}({parameter.name})"
            if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
                yield f"{name}({parameter.name} at {position})"


def _key_paths(value, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from _key_paths(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield prefix + key
            yield from _key_paths(item, f"{prefix}{key}.")
