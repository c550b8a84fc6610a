"""Test accuracy, seconds and peak memory of textclf's default recipes, beside the peers."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from peers import PEERS
from suite import RESULTS, SUITE, print_table, read_records, record

TEXTCLF = [sys.executable, "-m", "textclf_cli"]


def run(command: list[object], folder: Path) -> tuple[dict, float]:
    """The command's JSON output, and the peak memory of it and its children together, in GB."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=errors)
        peak = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(member.memory_info().rss for member in [process, *process.children(recursive=True)])
                )
            time.sleep(0.1)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(errors.read().decode())
        return json.loads(output.read()), round(peak / 1e9, 2)


def measure(model: str, data: Path, seed: int) -> dict:
    """Seconds run from the start of the process to the trained model: imports and reading count for everyone."""
    started = time.time()
    pairs = ["--pair-column", "text_pair"] if "text_pair" in read_records(data, "dev")[0] else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if model in PEERS:
            result, memory = run([sys.executable, Path(__file__).resolve().with_name("peers.py"), model, data], folder)
            return {"accuracy": result["accuracy"], "seconds": round(result["trained_at"] - started, 1), "gb": memory}
        options = ["--validation", data / "dev.jsonl", "--model", model, "--seed", seed, *pairs, "--json"]
        training, memory = run([*TEXTCLF, "train", data / "train.jsonl", *options], folder)
        seconds = round(time.time() - started, 1)
        report, _ = run([*TEXTCLF, "evaluate", data / "test.jsonl", "--json"], folder)
    return {
        **{key: report[key] for key in ("accuracy", "macro_f1", "micro_f1", "calibration_error")},
        **{key: training[key] for key in ("stop_reason", "best_epoch", "epochs_run")},
        "dev_accuracy": training["validation"]["accuracy"],
        "seconds": seconds,
        "gb": memory,
        "warnings": [warning["code"] for warning in training["warnings"]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder for each set")
    parser.add_argument("--sets", nargs="+", default=SUITE)
    parser.add_argument("--models", nargs="+", default=["cnn", "rnn", *PEERS])
    parser.add_argument("--seed", type=int, default=0, help="for textclf's models")
    parser.add_argument("--out", type=Path, default=RESULTS / "accuracy.jsonl")
    arguments = parser.parse_args()
    results = {}
    for name in arguments.sets:
        for model in arguments.models:
            results[name, model] = measure(model, (arguments.data / name).resolve(), arguments.seed)
            record(arguments.out, {"set": name, "model": model, "seed": arguments.seed, **results[name, model]})

    def column(model: str, key: str) -> list[float]:
        return [results[name, model][key] for name in arguments.sets]

    def cell(result: dict) -> str:
        return f"{100 * result['accuracy']:.1f} ({result['seconds']:.0f} s)"

    models = arguments.models
    print_table(
        [
            ["Set", *models],
            *([name, *(cell(results[name, model]) for model in models)] for name in arguments.sets),
            ["Mean", *(f"{100 * np.mean(column(model, 'accuracy')):.2f}" for model in models)],
            ["Peak memory, GB", *(f"{max(column(model, 'gb')):.2f}" for model in models)],
        ]
    )


if __name__ == "__main__":
    main()
