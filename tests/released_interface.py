"""Lists what programs may rely on: commands, flags, JSON keys, columns, settings and public names."""

import csv
import importlib
import inspect
import json
import re
import shutil
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import typer
from typer.testing import CliRunner

from textclf import recipe
from textclf_cli.app import app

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
    "export cnn --to int8 --out small --check data.csv --json",
    "evaluate fallback-new traffic.csv --json",
    "evaluate hierarchy levels.csv --json --min-precision 0.8",
    "evaluate columns table.csv --json",
    "predict hierarchy --text soup --top-k 2 --min-precision 0.8",
    "predict columns few-rows.csv --top-k 2 --explain",
    "inspect table.csv --feature-column age --feature-column channel --json",
    "inspect levels.csv --parent-column topic --json",
    "calibrate ngram traffic.csv --fallback other --min-recall food=0.8 --out ruled --json",
    "compare ngram fallback-new traffic.csv --json",
    "compare ngram fallback-new texts.txt --json",
    "suggest descriptions texts.txt --count 10 --out next.csv --json",
)
# Each writes out.csv.
COMMANDS_WITH_CSV = (
    "predict hierarchy few-levels.csv --top-k 2 --explain --out out.csv",
    "predict columns few-rows.csv --explain --out out.csv",
    "predict multi-label texts.txt --out out.csv",
    "compare ngram fallback-new traffic.csv --out out.csv",
    "suggest ngram texts.txt --count 10 --out out.csv",
    "inspect traffic.csv --find-label-errors --out out.csv",
)


def flags():
    """Each command's flags, and the positions of its arguments."""
    root = typer.main.get_command(app)
    for name, command in {"textclf": root, **root.commands}.items():
        options = [flag for item in command.params for flag in (*item.opts, *item.secondary_opts) if flag[0] == "-"]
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
    printed = _run(command, fixtures, folder, monkeypatch)
    documents = printed.splitlines() if command.startswith("predict") else [printed]
    return sorted(set(_key_paths(list(map(json.loads, documents)))))


def csv_columns(command, fixtures, folder, monkeypatch):
    _run(command, fixtures, folder, monkeypatch)
    with Path("out.csv").open(newline="", encoding="utf-8-sig") as file:
        return next(csv.reader(file))


def run_logs(fixtures, folder, monkeypatch):
    """The files in `logs/` after a new run, and the keys of its `run.json`."""
    _run("train data.csv --model ngram --out new", fixtures, folder, monkeypatch)
    files = sorted(path.name for path in Path("new/logs").iterdir())
    return {"files": files, "run_keys": sorted(json.loads(Path("new/logs/run.json").read_bytes()))}


def server_names(fixtures):
    """The routes of `textclf serve`, the keys of its answers, and the names of its metrics."""
    command = [sys.executable, "-P", "-m", "textclf_cli", "serve", str(fixtures / "columns"), "--port", "0"]
    row = {"text": "tasty soup", "age": 40, "channel": "web", "member": "yes"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"127\.0\.0\.1:\d+", line)))
            predicted = _ask(address, "POST", "/predict", json.dumps({"rows": [row], "top_k": 2, "explain": True}))
            refused = _ask(address, "POST", "/predict", "{}")
            health, metrics, api = (_ask(address, "GET", route) for route in ("/health", "/metrics", "/openapi.json"))
        finally:
            server.terminate()
    return {
        "routes": sorted(json.loads(api)["paths"]),
        "predict": sorted(set(_key_paths(json.loads(predicted)))),
        "error": sorted(json.loads(refused)),
        "health": sorted(set(_key_paths(json.loads(health)))),
        # The Prometheus client adds those that end so, and the manual does not name them.
        "metrics": sorted(re.findall(r"^# TYPE (\S+)(?<!_created) ", metrics, re.MULTILINE)),
    }


def _run(command, fixtures, folder, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fixtures, folder))
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def _ask(address, method, route, body=None):
    with closing(HTTPConnection(address, timeout=60)) as connection:
        connection.request(method, route, body)
        return connection.getresponse().read().decode()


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
