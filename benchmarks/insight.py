"""Whether explanations point at the words that decide, and whether changed labels are found."""

import argparse
import logging
from pathlib import Path

import numpy as np

import textclf
from textclf.datasets.in_memory import Examples
from textclf.training.label_errors import find_label_errors

from suite import RESULTS, read_split, record

DELETED = 3
CHANGED_SHARE = 0.05


def deletion(predictor: textclf.Predictor, texts: list[str]) -> dict:
    """The mean fall in the predicted label's score without the highest-weighted spans, and without random ones."""
    random, records = np.random.default_rng(0), predictor.explain(texts)
    columns = np.searchsorted(predictor.classes_, [item["explained"] for item in records])
    falls = {}
    for name, order in (("highest", lambda span: -span["weight"]), ("random", lambda span: random.random())):
        shorter = []
        for text, item in zip(texts, records, strict=True):
            for span in sorted(sorted(item["spans"], key=order)[:DELETED], key=lambda span: -span["start"]):
                text = text[: span["start"]] + text[span["end"] :]
            shorter.append(text)
        after = predictor.predict_proba(shorter)[np.arange(len(texts)), columns]
        falls[name] = float(np.mean([item["score"] for item in records] - after))
    return {**falls, "ratio": falls["highest"] / falls["random"]}


def changed_labels(texts: list[str], labels: list[str]) -> dict:
    """The share of the rows with a changed label that are among as many rows at the top of the ranking."""
    random, classes, noisy = np.random.default_rng(0), sorted(set(labels)), list(labels)
    changed = random.permutation(len(texts))[: round(CHANGED_SHARE * len(texts))]
    for row in changed:
        noisy[row] = str(random.choice([label for label in classes if label != labels[row]]))
    errors, _ = find_label_errors(Examples.from_python(texts, noisy))
    found = {error["place"] for error in errors[: len(changed)]}
    return {"found": float(np.mean([f"X[{row}]" in found for row in changed]))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder for each set")
    parser.add_argument("--models", nargs="+", type=Path, default=[], help="folders of models trained on sst2")
    parser.add_argument("--out", type=Path, default=RESULTS / "insight.jsonl")
    arguments = parser.parse_args()
    logging.getLogger("textclf").setLevel(logging.ERROR)
    for folder in arguments.models:
        texts = read_split(arguments.data / "sst2", "test")[0]
        record(arguments.out, {"model": folder.name, **deletion(textclf.Predictor(folder), texts)})
    record(arguments.out, changed_labels(*read_split(arguments.data / "banking77", "train")))


if __name__ == "__main__":
    main()
