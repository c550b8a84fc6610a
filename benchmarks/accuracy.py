"""Test accuracy, training time, peak memory, size and prediction speed of the default recipes and of the peers."""

import argparse
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import textclf

from peers import PEERS
from plots import accuracy_against_budget, accuracy_against_speed, accuracy_against_time
from suite import RESULTS, SUITE, accuracy_and_speed, megabytes, print_table, read_records, record

TEXTCLF = [sys.executable, "-m", "textclf_cli"]
BUDGETS = (60, 300, 1800)
MODELS = {
    **{name: ["--model", name] for name in ("ngram", "cnn", "rnn", "frozen", "ernie")},
    "cnn+vectors": ["--model", "cnn", "--pretrained", "auto"],
    **{f"auto-{seconds}": ["--model", "auto", "--time-budget", str(seconds)] for seconds in BUDGETS},
    "auto-5MB": ["--model", "auto", "--max-megabytes", "5"],
}
# The peers that run in an environment with PyTorch, each as a script and its flags.
IN_PYTORCH = {
    "transformers": ["transformers_accuracy.py"],
    "transformers-e5": ["transformers_accuracy.py", "--checkpoint", "intfloat/e5-small-v2"],
    "model2vec": ["peers.py", "model2vec"],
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


def measure(model: str, data: Path, seed: int, peer_python: str | None, refit: bool) -> dict:
    """Seconds run from the start of the process to the trained model: imports and reading count for everyone."""
    started, first = time.time(), read_records(data, "dev")[0]
    pairs = ["--pair-column", "text_pair"] if "text_pair" in first else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if model not in MODELS:
            script, *flags = IN_PYTORCH.get(model, ["peers.py", model])
            python = peer_python if model in IN_PYTORCH else sys.executable
            data = _with_dev_rows(data, folder) if refit else data
            result, memory = run([python, Path(__file__).resolve().with_name(script), *flags, data, seed], folder)
            return {"seconds": round(result.pop("trained_at") - started, 1), "gb": memory, **result}
        options = ["--validation", data / "dev.jsonl", *MODELS[model], "--seed", seed, *pairs, "--out", "model"]
        training, memory = run(
            [*TEXTCLF, "train", data / "train.jsonl", *options, *["--refit"] * refit, "--json"], folder
        )
        return {
            "seconds": round(time.time() - started, 1),
            "gb": memory,
            **size_and_speed(folder / "model", data),
            **evaluation(folder / "model", data),
            **{
                key: training[key] for key in ("stop_reason", "stop_message", "best_epoch", "epochs_run", "leaderboard")
            },
            "dev_accuracy": training["validation"]["accuracy"],
            "warnings": [warning["code"] for warning in training["warnings"]],
        }


def _with_dev_rows(data: Path, folder: Path) -> Path:
    """The set as a peer gets it for a refit: its training split has the dev rows too."""
    return _with_training_rows(data, [*read_records(data, "train"), *read_records(data, "dev")], folder)


def _from_few_rows(data: Path, count: int, folder: Path) -> Path:
    """The set with a random `count` of its training and dev rows in all, of which a tenth are dev rows."""
    shuffled = (
        random.Random(0).sample(rows, len(rows)) for rows in (read_records(data, "train"), read_records(data, "dev"))
    )
    training, dev = (rows[:share] for rows, share in zip(shuffled, (count - count // 10, count // 10), strict=True))
    return _with_training_rows(data, training, folder, dev)


def _with_training_rows(data: Path, training: list[dict], folder: Path, dev: list[dict] | None = None) -> Path:
    splits = {"train": training, "dev": dev or read_records(data, "dev"), "test": read_records(data, "test")}
    for split, rows in splits.items():
        (folder / f"{split}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return folder


def evaluation(model: Path, data: Path) -> dict:
    command = [*TEXTCLF, "evaluate", model, data / "test.jsonl", "--top-k", 5, "--json"]
    try:
        report, _ = run([*command, "--min-precision", MIN_PRECISION], model.parent)
    except subprocess.SubprocessError:
        # The validation rows do not support that precision. Any other error comes again.
        report, _ = run(command, model.parent)
    keys = "accuracy", "top_k_accuracy", "macro_f1", "micro_f1", "calibration_error", "abstention"
    return {key: report[key] for key in keys}


def size_and_speed(model: Path, data: Path) -> dict:
    records = read_records(data, "test")
    texts = [(row["text"], row["text_pair"]) if "text_pair" in row else row["text"] for row in records]
    figures = accuracy_and_speed(textclf.Predictor(model).predict, (texts, [row["label"] for row in records]))
    return {**figures, "megabytes": megabytes(model)}


def newest_results(path: Path) -> dict[tuple[str, str, int], dict]:
    """By set, model and seed."""
    return {(row["set"], row["model"], row["seed"]): row for row in map(json.loads, path.read_bytes().splitlines())}


def summarize(path: Path, sets: list[str], models: list[str], plot: Path | None, speed_plot: Path | None) -> None:
    """The newest results, averaged over the seeds."""
    newest = newest_results(path)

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
    if speed_plot:
        keys = ("texts_per_second", "accuracy", "megabytes")
        figures = {name: {model: [mean(model, key, [name]) for key in keys] for model in models} for name in sets}
        accuracy_against_speed(figures, ours=set(MODELS), path=speed_plot)


def main() -> None:
    usual = [*MODELS, *(name for name in PEERS if name not in IN_PYTORCH)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder for each set")
    parser.add_argument("--sets", nargs="+", default=SUITE)
    parser.add_argument(
        "--models", nargs="+", default=[name for name in usual if name != "auto-1800"], choices=[*usual, *IN_PYTORCH]
    )
    parser.add_argument("--peer-python", help="the Python of an environment with transformers and model2vec")
    parser.add_argument("--seeds", type=int, default=3, help=f"for runs under {QUICK_SECONDS} s; 0 only summarizes")
    parser.add_argument("--refit", action="store_true", help="every model also learns from the dev rows")
    parser.add_argument("--rows", type=int, help="use only so many random rows of each set")
    parser.add_argument("--budget-plot", type=Path, help="an SVG or PNG file for auto's accuracy against its budget")
    parser.add_argument("--plot", type=Path, help="an SVG or PNG file for accuracy against training time")
    parser.add_argument("--speed-plot", type=Path, help="one for accuracy against prediction speed, with sizes")
    parser.add_argument("--out", type=Path, help="by default, a file for each choice of --refit and --rows")
    arguments = parser.parse_args()
    variant = "-refit" * arguments.refit + (f"-{arguments.rows}-rows" if arguments.rows else "")
    arguments.out = arguments.out or RESULTS / f"accuracy{variant}.jsonl"
    if set(arguments.models) & set(IN_PYTORCH) and arguments.seeds and not arguments.peer_python:
        parser.error("transformers and model2vec need --peer-python")
    for name, model in itertools.product(arguments.sets, arguments.models):
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as folder:
                data = (arguments.data / name).resolve()
                data = _from_few_rows(data, arguments.rows, Path(folder)) if arguments.rows else data
                result = measure(model, data, seed, arguments.peer_python, arguments.refit)
            record(arguments.out, {"set": name, "model": model, "seed": seed, **result})
            if result["seconds"] >= QUICK_SECONDS:
                break
    summarize(arguments.out, arguments.sets, arguments.models, arguments.plot, arguments.speed_plot)
    if arguments.budget_plot:
        found = {at[:2]: 100 * row["accuracy"] for at, row in newest_results(arguments.out).items() if at[2] == 0}
        curves = {
            name: {seconds: found[at] for seconds in BUDGETS if (at := (name, f"auto-{seconds}")) in found}
            for name in arguments.sets
        }
        accuracy_against_budget(curves, {name: found.get((name, "svm")) for name in curves}, arguments.budget_plot)


if __name__ == "__main__":
    main()
