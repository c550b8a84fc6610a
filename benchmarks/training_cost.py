"""The time of `fit` and the model's size, beside an earlier release: `python training_cost.py DATA OTHER_PYTHON`.

OTHER_PYTHON is the interpreter of an environment that has that release. The two sides take turns.
"""

import argparse
import json
import logging
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from suite import RESULTS, megabytes, print_table, read_split, record

SETS = ("sib_tr", "sst2", "banking77", "waimai_10k", "large")
LARGE_ROWS, ROUNDS = 400_000, 3


def rows_of(data: Path, name: str) -> tuple[list[str], list[str]]:
    """Each of the "large" set's texts is the start of one of sst2's and the end of another with its label."""
    if name != "large":
        return read_split(data / name, "train")
    generator, by_label = random.Random(0), dict[str, list[list[str]]]()
    for text, label in zip(*read_split(data / "sst2", "train"), strict=True):
        by_label.setdefault(label, []).append(text.split())
    labels = generator.choices(list(by_label), k=LARGE_ROWS)
    pairs = (generator.sample(by_label[label], 2) for label in labels)
    return [" ".join(first[: len(first) // 2] + second[len(second) // 2 :]) for first, second in pairs], labels


def one_fit(data: str, name: str, model: str) -> None:
    """Runs in each side's own interpreter. A first, small fit does the imports."""
    import textclf

    logging.disable(logging.WARNING)
    (texts, labels), classifier = rows_of(Path(data), name), textclf.TextClassifier(model, verbose=False)
    classifier.fit(texts[::20][:300], labels[::20][:300])
    started = time.perf_counter()
    classifier.fit(texts, labels)
    seconds = time.perf_counter() - started
    with tempfile.TemporaryDirectory() as folder:
        classifier.save(folder)
        print(json.dumps({"seconds": seconds, "megabytes": megabytes(Path(folder))}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("other_python")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--model", default="ngram")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()
    table = [["Set", "Seconds, release", "Now", "MB, release", "Now"]]
    for name in arguments.sets:
        runs: dict[str, list[dict]] = {arguments.other_python: [], sys.executable: []}
        for python in arguments.rounds * list(runs):
            command = [python, __file__, "--fit", str(arguments.data), name, arguments.model]
            runs[python].append(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
        figures = [
            statistics.median(run[key] for run in own) for key in ("seconds", "megabytes") for own in runs.values()
        ]
        record(RESULTS / "training_cost.jsonl", {"set": name, "model": arguments.model, "figures": figures})
        table.append([name, *(f"{figure:.2f}" for figure in figures)])
    print_table(table)


if __name__ == "__main__":
    one_fit(*sys.argv[2:]) if sys.argv[1:2] == ["--fit"] else main()
