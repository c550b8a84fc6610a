"""What pre-training on a set's unlabelled training texts gives a classifier that has few labels."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import textclf

from accuracy import TEXTCLF, run
from suite import RESULTS, print_table, read_split, record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of one set")
    parser.add_argument("--pretrained", default="scratch", help="where pre-training, or else fine-tuning, starts")
    parser.add_argument("--objectives", nargs="+", default=["none", "tokens", "knowledge", "sentiment"])
    parser.add_argument("--labels", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=3, help="each draws the labelled rows and seeds the fine-tuning")
    parser.add_argument("--split", default="test")
    parser.add_argument("--out", type=Path, default=RESULTS / "pretraining.jsonl")
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    texts, labels = (np.array(column, dtype=object) for column in read_split(data, "train"))
    table = [["Pre-training", "Mean accuracy", "Each seed", "Seconds to pre-train"]]
    for objective in arguments.objectives:
        with tempfile.TemporaryDirectory() as folder:
            start, seconds, scores = arguments.pretrained, 0.0, []
            if objective != "none":
                options = ["--pretrained", start, "--objective", objective, "--out", "encoder", "--json"]
                seconds = run([*TEXTCLF, "pretrain", data / "train.jsonl", *options], Path(folder))[0]["seconds"]
                start = Path(folder) / "encoder"
            for seed in range(arguments.seeds):
                rows = np.random.default_rng(seed).permutation(len(texts))[: arguments.labels]
                classifier = textclf.TextClassifier("ernie", pretrained=start, random_state=seed, verbose=False)
                scores.append(classifier.fit(texts[rows], labels[rows]).score(*read_split(data, arguments.split)))
                result = {"set": data.name, "objective": objective, "seed": seed, "accuracy": scores[-1]}
                record(arguments.out, {**result, "split": arguments.split, "seconds": seconds})
        each = ", ".join(f"{100 * score:.1f}" for score in scores)
        table.append([objective, f"{100 * np.mean(scores):.1f}", each, f"{seconds:.0f}"])
    print_table(table)


if __name__ == "__main__":
    main()
