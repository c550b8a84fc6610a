"""Says how a training run ended, and what to do next."""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import typer
from rich.text import Text

from textclf.evaluation.metrics import Evaluation
from textclf.runtime.model_folder import read_manifest
from textclf.training.checkpoint import checkpoint_path

from .report import headline
from .terminal import fail, note, print_json, safe, stdout
from .training_request import Request

_JSON_KEYS = ("stop_reason", "stop_message", "epochs_run", "best_epoch", "seconds", "device", "fallbacks", "warnings")


def conclude(folder: Path, ending: dict[str, Any], request: Request, as_json: bool) -> None:
    """`ending` is the child's last word. Exits with 130 for an interrupted run, and with 1 for a failed one."""
    training, validation = _result(folder, ending)
    if as_json:
        print_result(folder, ending)
    if ending["complete"]:
        if as_json:
            note(training["stop_message"])
            return
        kept = f" Kept epoch {training['best_epoch']}." if validation and not training["refitted"] else ""
        stdout.print(safe(f"{training['stop_message']}{kept}"))
        if validation:
            stdout.print(Text(f"Validation: {headline(Evaluation.from_dict(validation, []))}", style="bold"))
        stdout.print(safe(f"Saved the model to {folder}, after {training['seconds']:.0f} s of training."))
        evaluate = "textclf evaluate" if validation or not request.data else "textclf evaluate DATA"
        texts = "DATA" if request.reading.get("pair_column") else '--text "some text"'
        note(f"Next: {evaluate}, or {_command('predict', str(folder))} {texts}")
        return
    kept = f"The best model so far is in {folder}." if ending["saved"] else "No new model was saved."
    if ending["stop_reason"] == "interrupted":
        note(f"{ending['message']} {kept}\n{resume_advice(folder, request)}")
        raise typer.Exit(130)
    fail(f"{ending['message']}\n{kept}")
    raise typer.Exit(1)


def print_result(folder: Path, ending: dict[str, Any]) -> None:
    training, validation = _result(folder, ending)
    report = validation and {"model_dir": str(folder), "data": "validation", **validation}
    print_json({"model_dir": str(folder), **{key: training.get(key) for key in _JSON_KEYS}, "validation": report})


def resume_advice(folder: Path, request: Request) -> str:
    if "-" in request.data:
        return f"To go on, repeat the command with --resume --out {folder}"
    start = "go on from the last checkpoint" if checkpoint_path(folder).exists() else "start again"
    return f"To {start}: {_command('train', '--resume', '--out', str(folder))}"


def _result(folder: Path, ending: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any] | None]:
    if not ending["saved"]:
        return {"stop_reason": ending["stop_reason"], "stop_message": ending["message"], "warnings": []}, None
    manifest = read_manifest(folder)
    return manifest["training"], manifest["validation"]


def _command(*arguments: str) -> str:
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join(["textclf", *arguments])
