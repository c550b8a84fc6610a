"""Says how a run of `train` or `pretrain` ended, and what to do next."""

from pathlib import Path
from typing import Any

import typer

from textclf.training.checkpoint import checkpoint_path
from textclf.workers.cluster import find_cluster

from .request import Request, command_line
from .terminal import fail, note, print_json

_JSON_KEYS = (
    *("stop_reason", "stop_message", "epochs_run", "best_epoch", "seconds", "device", "fallbacks", "warnings"),
    *("history", "validation", "leaderboard"),
)


def conclude(folder: Path, ending: dict[str, Any], request: Request, as_json: bool) -> None:
    """`ending` is the child's last word. Exits with 130 for an interrupted run, and with 1 for a failed one."""
    if as_json:
        print_result(folder, ending, request)
    if ending["complete"]:
        result = request.result(folder)
        if as_json:
            note(result["stop_message"])
        else:
            request.show_result(folder, result)
        return
    kept = f"The best model so far is in {folder}." if ending["saved"] else f"No new {request.product} was saved."
    if ending["stop_reason"] == "interrupted":
        note(f"{ending['message']} {kept}\n{resume_advice(folder, request)}")
        raise typer.Exit(130)
    fail(f"{ending['message']}\n{kept}")
    raise typer.Exit(1)


def conclude_worker(ending: dict[str, Any], request: Request) -> None:
    """A worker other than the chief ends with the chief's status."""
    if ending["complete"]:
        note(f"{ending['message']} The chief has saved the {request.product}.")
        return
    interrupted = ending["stop_reason"] == "interrupted"
    (note if interrupted else fail)(ending["message"])
    raise typer.Exit(130 if interrupted else 1)


def print_result(folder: Path, ending: dict[str, Any], request: Request) -> None:
    if ending["saved"]:
        result = request.result(folder)
    else:
        result = {"stop_reason": ending["stop_reason"], "stop_message": ending["message"], "warnings": []}
    print_json({"model_dir": str(folder), **{key: result.get(key) for key in _JSON_KEYS}})


def resume_advice(folder: Path, request: Request) -> str:
    if "-" in request.data or find_cluster():
        return f"To go on, repeat the command with --resume --out {folder}"
    start = "go on from the last checkpoint" if checkpoint_path(folder).exists() else "start again"
    return f"To {start}: {command_line(request.command, '--resume', '--out', str(folder))}"
