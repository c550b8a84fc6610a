"""Whether explanations point at the words that decide, and whether changed labels are found."""

import argparse
import logging
from itertools import pairwise
from pathlib import Path

import numpy as np

import textclf
from textclf.data.examples import Examples
from textclf.training.label_errors import find_label_errors

from suite import RESULTS, read_split, record

DELETED = 3
CHANGED_SHARE = 0.05
BANDS = (0, 0.2, 0.5, 0.8, 1)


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


def changed_labels(texts: list[str], labels: list[str], share: float, seeds: int) -> dict:
    """How many changed labels reach the top of the ranking, and how many rows in each band of scores are changed."""
    found, scores, is_changed, classes = [], [], [], sorted(set(labels))
    for seed in range(seeds):
        random, noisy = np.random.default_rng(seed), list(labels)
        changed = random.permutation(len(texts))[: round(share * len(texts))]
        for row in changed:
            noisy[row] = str(random.choice([label for label in classes if label != labels[row]]))
        _, errors, _ = find_label_errors(Examples.from_python(texts, noisy))
        places = {f"X[{row}]" for row in changed}
        hits = [error["place"] in places for error in errors]
        found.append(sum(hits[: len(changed)]) / max(1, len(changed)))
        scores, is_changed = scores + [error["score"] for error in errors], is_changed + hits
    values, bands = np.array([scores, is_changed]), {}
    for low, high in pairwise(BANDS):
        if (inside := (low < values[0]) & (values[0] <= high)).any():
            score, changed_share = values[:, inside].mean(axis=1).round(2).tolist()
            bands[f"{low} to {high}"] = {"rows": int(inside.sum()), "score": score, "changed": changed_share}
    return {"rows": len(texts), "share": share, "found": float(np.mean(found)), "bands": bands}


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
    # Real traffic, over a third of it in a catch-all label.
    traffic = [
        first + second
        for first, second in zip(
            *(read_split(arguments.data / "sofmattress", split) for split in ("dev", "test")), strict=True
        )
    ]
    record(arguments.out, changed_labels(*traffic, share=0, seeds=1))
    record(arguments.out, changed_labels(*traffic, share=CHANGED_SHARE, seeds=10))
    record(arguments.out, changed_labels(*read_split(arguments.data / "banking77", "train"), CHANGED_SHARE, seeds=1))


if __name__ == "__main__":
    main()
