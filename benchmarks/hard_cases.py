"""Cases beyond the suite: texts that belong to no label, and many texts with few labels."""

import argparse
import logging
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import textclf

from peers import svm_pipeline
from suite import RESULTS, read_records, read_split, record

OUT_OF_SCOPE = "oos"
LABELLED_ROWS = 500
MODELS = {"auto-10MB": {"model": "auto", "options": {"max_megabytes": 10}}}


def fitted(model: str, *data: object, **more: object) -> textclf.TextClassifier:
    return textclf.TextClassifier(**MODELS.get(model, {"model": model}), verbose=False).fit(*data, **more)


def in_scope(folder: Path, split: str) -> tuple[list[str], list[str]]:
    records = [item for item in read_records(folder, split) if item["label"] != OUT_OF_SCOPE]
    return [item["text"] for item in records], [item["label"] for item in records]


def out_of_scope(folder: Path, model: str) -> dict:
    """How well the top score tells the test split's other texts from those labelled `oos`, which training never saw."""
    train, dev = in_scope(folder, "train"), in_scope(folder, "dev")
    classifier = svm_pipeline(train, 0) if model == "svm" else fitted(model, *train, validation_data=dev)
    members = {"trained_at": time.time(), "leaderboard": getattr(classifier, "leaderboard_", None)}
    texts, labels = read_split(folder, "test")
    scores = classifier.decision_function(texts) if model == "svm" else classifier.predict_proba(texts)
    return {"auroc": roc_auc_score(np.array(labels) != OUT_OF_SCOPE, scores.max(axis=1)), **members}


def few_labels(folder: Path, model: str) -> dict:
    """Accuracy with a seeded 500 labelled rows and no validation file. The other training texts have no label."""
    texts, labels = (np.array(column, dtype=object) for column in read_split(folder, "train"))
    rows, others = np.split(np.random.default_rng(0).permutation(len(texts)), [LABELLED_ROWS])
    train = texts[rows].tolist(), labels[rows].tolist()
    classifier = svm_pipeline(train, 0) if model == "svm" else fitted(model, *train, unlabelled=texts[others])
    members = {"trained_at": time.time(), "leaderboard": getattr(classifier, "leaderboard_", None)}
    return {"accuracy": classifier.score(*read_split(folder, "test")), **members}


CASES = {
    "out-of-scope": ("clinc150", out_of_scope),
    "unlabelled": ("sst2", few_labels),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder for each set")
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--models", nargs="+", default=["svm", "ngram", "frozen", "auto"])
    parser.add_argument("--out", type=Path, default=RESULTS / "hard_cases.jsonl")
    arguments = parser.parse_args()
    logging.getLogger("textclf").setLevel(logging.ERROR)
    for case in arguments.cases:
        name, measure = CASES[case]
        for model in arguments.models:
            started, result = time.time(), measure(arguments.data / name, model)
            seconds = round(result.pop("trained_at") - started, 1)
            record(arguments.out, {"case": case, "model": model, "seconds": seconds, **result})


if __name__ == "__main__":
    main()
