"""Test accuracy, seconds and peak memory of textclf's default recipes, beside the peers."""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from peers import PEERS
from plots import accuracy_against_time
from suite import RESULTS, SUITE, print_table, read_records, record

TEXTCLF = [sys.executable, "-m", "textclf_cli"]
MODELS = {
    **{name: ["--model", name] for name in ("ngram", "cnn", "rnn", "frozen", "ernie")},
    "cnn+vectors": ["--model", "cnn", "--pretrained", "auto"],
    "auto-60": ["--model", "auto", "--time-budget", "60"],
    "auto-300": ["--model", "auto"],
}
MIN_PRECISION = 0.95
# A run that is shorter than this is repeated with other seeds.
QUICK_SECONDS = 60


def run(command: list[object], folder: Path, private: bool = False) -> tuple[Any, float]:
    """The command's JSON output, and the peak memory of it and its children together, in GB.

    `private` leaves out the pages of mapped files, which Linux can take back at any time.
    """
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=errors)
        peak = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                sizes = [member.memory_info() for member in [process, *process.children(recursive=True)]]
                peak = max(peak, sum(size.rss - (size.shared if private else 0) for size in sizes))
            time.sleep(0.1)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(errors.read().decode())
        return json.loads(output.read()), round(peak / 1e9, 2)


def measure(model: str, data: Path, seed: int, peer_python: str | None) -> dict:
    """Seconds run from the start of the process to the trained model: imports and reading count for everyone."""
    started = time.time()
    pairs = ["--pair-column", "text_pair"] if "text_pair" in read_records(data, "dev")[0] else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if model not in MODELS:
            here = Path(__file__).resolve().parent
            peer = [sys.executable, here / "peers.py", model, data, seed]
            result, memory = run(
                peer if model in PEERS else [peer_python, here / "transformers_accuracy.py", data], folder
            )
            return {"accuracy": result["accuracy"], "seconds": round(result["trained_at"] - started, 1), "gb": memory}
        options = ["--validation", data / "dev.jsonl", *MODELS[model], "--seed", seed, *pairs, "--json"]
        training, memory = run([*TEXTCLF, "train", data / "train.jsonl", *options], folder)
        seconds, evaluate = round(time.time() - started, 1), [*TEXTCLF, "evaluate", data / "test.jsonl", "--json"]
        try:
            report, _ = run([*evaluate, "--min-precision", MIN_PRECISION], folder)
        except subprocess.SubprocessError:
            # The validation rows do not support that precision. Any other error comes again.
            report, _ = run(evaluate, folder)
    return {
        **{key: report[key] for key in ("accuracy", "macro_f1", "micro_f1", "calibration_error", "abstention")},
        **{key: training[key] for key in ("stop_reason", "best_epoch", "epochs_run", "leaderboard")},
        "dev_accuracy": training["validation"]["accuracy"],
        "seconds": seconds,
        "gb": memory,
        "warnings": [warning["code"] for warning in training["warnings"]],
    }


def summarize(path: Path, sets: list[str], models: list[str], plot: Path | None) -> None:
    """The newest result for each set, model and seed, averaged over the seeds."""
    newest = {(row["set"], row["model"], row["seed"]): row for row in map(json.loads, path.read_bytes().splitlines())}

    def mean(model: str, key: str, names: list[str]) -> float:
        """NaN unless every set has been measured."""
        values = [[row.get(key) for at, row in newest.items() if at[:2] == (name, model)] for name in names]
        return float(np.mean([np.mean(np.array(seeds or None, float)) for seeds in values]))

    def row(title: str, names: list[str]) -> list[str]:
        pairs = ((mean(model, "accuracy", names), mean(model, "seconds", names)) for model in models)
        return [title, *("" if np.isnan(share) else f"{100 * share:.1f} ({seconds:.0f} s)" for share, seconds in pairs)]

    errors = [f"{mean(model, 'calibration_error', sets):.3f}".replace("nan", "") for model in models]
    print_table(
        [["Set", *models], *(row(name, [name]) for name in sets), row("Mean", sets), ["Calibration error", *errors]]
    )
    if plot:
        points = {
            name: {model: (mean(model, "seconds", [name]), 100 * mean(model, "accuracy", [name])) for model in models}
            for name in sets
        }
        accuracy_against_time(points, ours=set(MODELS), path=plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder for each set")
    parser.add_argument("--sets", nargs="+", default=SUITE)
    parser.add_argument("--models", nargs="+", default=[*MODELS, *PEERS], choices=[*MODELS, *PEERS, "transformers"])
    parser.add_argument("--peer-python", help="for transformers: the Python of an environment that has it")
    parser.add_argument("--seeds", type=int, default=3, help=f"for runs under {QUICK_SECONDS} s; 0 only summarizes")
    parser.add_argument("--plot", type=Path, help="an SVG or PNG file for accuracy against training time")
    parser.add_argument("--out", type=Path, default=RESULTS / "accuracy.jsonl")
    arguments = parser.parse_args()
    if "transformers" in arguments.models and arguments.seeds and not arguments.peer_python:
        parser.error("transformers needs --peer-python")
    for name, model in itertools.product(arguments.sets, arguments.models):
        for seed in range(arguments.seeds):
            result = measure(model, (arguments.data / name).resolve(), seed, arguments.peer_python)
            record(arguments.out, {"set": name, "model": model, "seed": seed, **result})
            if result["seconds"] >= QUICK_SECONDS:
                break
    summarize(arguments.out, arguments.sets, arguments.models, arguments.plot)


if __name__ == "__main__":
    main()
