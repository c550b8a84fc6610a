"""Compares a model that was updated without its earlier rows with one that was trained afresh on all of them.

python benchmarks/ten_updates.py DATA --sets sample banking77 --models ngram cnn frozen
"""

import argparse
import copy
import logging
import time
from pathlib import Path

import numpy as np

import textclf

from suite import RESULTS, print_table, read_records, record

SAMPLE = Path(__file__).parent.parent / "data"
UPDATES, FEW_ROWS = 10, 10
# One label in this many is new.
NEW_LABEL_STRIDE = 7
CASES = ("rest", "few", "label")

Split = tuple[np.ndarray, np.ndarray]


def as_arrays(texts: list, labels: list) -> Split:
    return np.array(texts, object), np.fromiter(labels, object)


def read_set(data: Path, name: str, split: str) -> Split:
    """In "sample_in_twos" each text is two of the sample's messages, and has the labels of both."""
    if not name.startswith("sample"):
        records = read_records(data / name, split)
        return as_arrays(
            [row["text"] for row in records], [row.get("topics") or row.get("label", []) for row in records]
        )
    corpus = textclf.read(SAMPLE / ("train.csv" if split == "train" else "test.csv"))
    rows = list(zip(corpus.texts, corpus.labels, strict=True))
    if name == "sample_in_twos":
        rows = [(f"{a} {b}", sorted({x, y})) for (a, x), (b, y) in zip(rows, [*rows[1:], rows[0]], strict=True)]
    return as_arrays(*map(list, zip(*rows, strict=True)))


def fitted(classifier: textclf.TextClassifier, rows: Split, some: np.ndarray) -> textclf.TextClassifier:
    return classifier.fit(rows[0][some].tolist(), rows[1][some].tolist())


def headline(classifier: textclf.TextClassifier, rows: Split, some: np.ndarray | slice = slice(None)) -> float:
    return round(100 * classifier.evaluate(rows[0][some].tolist(), rows[1][some].tolist()).headline[1], 1)


def batches(case: str, labels: np.ndarray, seed: int) -> list[np.ndarray]:
    """The rows of the first model, and then those of each update."""
    random = np.random.default_rng(seed)
    if case == "label":
        own = [label if isinstance(label, list) else [label] for label in labels]
        names = random.permutation(sorted({label for row in own for label in row}))
        new = set(names[: max(1, len(names) // NEW_LABEL_STRIDE)].tolist())
        is_new = np.array([not new.isdisjoint(row) for row in own])
        return [np.flatnonzero(~is_new), np.flatnonzero(is_new)]
    first, rest = np.split(random.permutation(len(labels)), [len(labels) // 3])
    return [first, *np.array_split(rest if case == "rest" else rest[: UPDATES * FEW_ROWS], UPDATES)]


def measure(model: str, case: str, train: Split, test: Split, seed: int, known: dict) -> dict[str, float]:
    def afresh(rows: np.ndarray) -> textclf.TextClassifier:
        if (key := np.sort(rows).tobytes()) not in known:
            known[key] = fitted(textclf.TextClassifier(model, verbose=False), train, np.sort(rows))
        return known[key]

    first, *updates = batches(case, train[1], seed)
    added, updated = np.concatenate(updates), copy.deepcopy(afresh(first)).set_params(warm_start=True)
    started = time.perf_counter()
    for rows in updates:
        fitted(updated, train, rows)
    seconds, whole = (time.perf_counter() - started) / len(updates), afresh(np.append(first, added))
    return {
        "first": headline(afresh(first), test),
        "updated": headline(updated, test),
        "afresh": headline(whole, test),
        "new_rows_updated": headline(updated, train, added[:1000]),
        "new_rows_afresh": headline(whole, train, added[:1000]),
        "seconds_per_update": round(seconds, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["sample", "banking77"])
    parser.add_argument("--models", nargs="+", default=["ngram", "cnn", "frozen"])
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    logging.getLogger("textclf").setLevel(logging.ERROR)
    table = []
    for name in arguments.sets:
        train, test = (read_set(arguments.data, name, split) for split in ("train", arguments.split))
        for model in arguments.models:
            known: dict[bytes, textclf.TextClassifier] = {}
            for case in arguments.cases:
                runs = [measure(model, case, train, test, seed, known) for seed in arguments.seeds]
                means = {key: round(float(np.mean([run[key] for run in runs])), 1) for key in runs[0]}
                record(RESULTS / "ten_updates.jsonl", {"set": name, "model": model, "case": case, **means})
                table.append([name, model, case, *map(str, means.values())])
    print_table([["Set", "Model", "Case", *means], *table])


if __name__ == "__main__":
    main()
