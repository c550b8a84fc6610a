"""Accuracy, bulk prediction and cold start, beside an earlier release: `python against_release.py DATA OTHER_PYTHON`.

OTHER_PYTHON is the interpreter of an environment that has that release. Each side trains its own models, and the two
take turns at every timing.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from suite import RESULTS, accuracy_and_speed, print_table, read_split, record

SETS, MODELS = ("sst2", "banking77", "waimai_10k"), ("ngram", "cnn")
BULK_ROUNDS, COLD_ROUNDS = 7, 15
COLD_START = "import sys, textclf; textclf.Predictor(sys.argv[1]).predict(['a text'])"


def run(python: str, *arguments: object) -> str:
    return subprocess.run([python, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def seconds(python: str, *arguments: object) -> float:
    started = time.perf_counter()
    run(python, *arguments)
    return time.perf_counter() - started


def bulk(model: str, data: str) -> None:
    """Runs in each side's own interpreter."""
    import textclf

    print(json.dumps(accuracy_and_speed(textclf.Predictor(model).predict, read_split(Path(data), "test"))))


def measure(pythons: dict[str, str], data: Path, model: str, folder: Path) -> dict[str, dict[str, float]]:
    for side, python in pythons.items():
        training = data / "train.jsonl", "--validation", data / "dev.jsonl", "--model", model, "--out", folder / side
        run(python, "-P", "-m", "textclf_cli", "train", *training)
    rounds, starts = {side: [] for side in pythons}, {side: [] for side in pythons}
    for _ in range(BULK_ROUNDS):
        for side, python in pythons.items():
            rounds[side].append(json.loads(run(python, __file__, "--bulk", folder / side, data)))
    for _ in range(COLD_ROUNDS):
        for side, python in pythons.items():
            starts[side].append(seconds(python, "-P", "-c", COLD_START, folder / side))
    return {
        side: {
            "accuracy": rounds[side][0]["accuracy"],
            "texts_per_second": statistics.median(item["texts_per_second"] for item in rounds[side]),
            "cold_start": statistics.median(starts[side]),
        }
        for side in pythons
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("other_python")
    parser.add_argument("--sets", nargs="+", default=SETS)
    arguments = parser.parse_args()
    pythons = {"release": arguments.other_python, "now": sys.executable}
    table = [["Set", "Model", "Accuracy", "Texts a second", "Cold start, s"]]
    for name in arguments.sets:
        for model in MODELS:
            with tempfile.TemporaryDirectory() as folder:
                sides = measure(pythons, arguments.data.resolve() / name, model, Path(folder))
            record(RESULTS / "against_release.jsonl", {"set": name, "model": model, **sides})
            forms = {"accuracy": "{:.1%}", "texts_per_second": "{:,.0f}", "cold_start": "{:.3f}"}
            cells = (" / ".join(form.format(side[key]) for side in sides.values()) for key, form in forms.items())
            table.append([name, model, *cells])
    print_table(table)


if __name__ == "__main__":
    bulk(*sys.argv[2:]) if sys.argv[1:2] == ["--bulk"] else main()
