"""Measures `trends` with ngram: its shares beside QuaPy's, its estimated accuracy, drift, and a million texts.

python benchmarks/trends.py DATA --parts shares accuracy drift scale
"""

import json
import random
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

import textclf

from accuracy import TEXTCLF, run
from suite import RESULTS, read_records, record, run_parts

OUT = RESULTS / "trends.jsonl"
SAMPLES, SAMPLE_ROWS = 100, 500


@cache
def split(data: Path, name: str, part: str) -> tuple[np.ndarray, np.ndarray]:
    records = read_records(data / name, part)
    labels = np.empty(len(records), object)
    labels[:] = [item["topics"] if "topics" in item else item["label"] for item in records]
    return np.array([item["text"] for item in records], object), labels


@cache
def model_of(data: Path, name: str) -> textclf.TextClassifier:
    model = textclf.TextClassifier("ngram", verbose=False)
    return model.fit(*split(data, name, "train"), validation_data=split(data, name, "dev"))


def out_of_scope(data: Path) -> np.ndarray:
    texts, labels = split(data, "clinc150", "test")
    return texts[labels == "oos"]


def samples_of(truth: np.ndarray, labels_compete: bool) -> list[np.ndarray]:
    """Two labels get shares from 5% to 95%, and more any shares alike. With several labels a text, rows are random."""
    draw, count = np.random.default_rng(0), truth.shape[1]
    if not labels_compete:
        return [draw.choice(len(truth), SAMPLE_ROWS, replace=False) for _ in range(SAMPLES)]
    steps = np.resize(np.linspace(0.05, 0.95, 10), SAMPLES)
    mixes = np.c_[1 - steps, steps] if count == 2 else draw.dirichlet(np.ones(count), SAMPLES)
    return [draw.choice(len(truth), SAMPLE_ROWS, p=truth / truth.sum(axis=0) @ mix) for mix in mixes]


def quapy_errors(known: np.ndarray, labels: np.ndarray, scores: list[np.ndarray], true: np.ndarray) -> dict[str, float]:
    """Its methods get the same model's scores, and the same validation rows."""
    from quapy.method.aggregative import EMQ, PACC, DMy, KDEyML
    from sklearn.base import BaseEstimator, ClassifierMixin

    class Scored(ClassifierMixin, BaseEstimator):
        def fit(self, X: np.ndarray, y: np.ndarray) -> "Scored":
            self.classes_ = np.arange(known.shape[1])
            return self

        def predict_proba(self, X: np.ndarray) -> np.ndarray:
            return np.asarray(X)

    errors = {}
    for method in (EMQ, PACC, DMy, KDEyML):
        quantifier = method(
            Scored().fit(known, labels), fit_classifier=False, val_split=None if method is EMQ else (known, labels)
        )
        quantifier.fit(known, labels)
        errors[method.__name__] = float(np.abs([quantifier.predict(own) for own in scores] - true).mean())
    return errors


def shares(data: Path) -> None:
    for name in ("sst2", "thucnews_titles", "patient_survey"):
        model, (texts, labels), compete = model_of(data, name), split(data, name, "test"), name != "patient_survey"
        truth = np.array([[label in np.atleast_1d(own) for label in model.classes_] for own in labels])
        samples, commonest = samples_of(truth, compete), np.argsort(-truth.sum(axis=0))[:10]
        true = np.array([truth[rows].mean(axis=0) for rows in samples])
        results = (textclf.trends(model, texts[rows]).overall.shares for rows in samples)
        figures = np.array([[list(vars(own[label]).values()) for label in model.classes_] for own in results], float)
        (share, low, high, counted), wanted = figures[:, commonest].transpose(2, 0, 1), true[:, commonest]
        result = {"set": name, "error": np.nanmean(np.abs(share - wanted)), "unmeasured": np.isnan(share).mean()}
        result |= {"counting": np.abs(counted / SAMPLE_ROWS - wanted).mean(), "width": (high - low).mean()}
        result["coverage"] = ((low <= wanted) & (wanted <= high)).mean()
        if compete:
            (known, known_labels), scores = split(data, name, "dev"), model.predict_proba(texts)
            numbers = np.searchsorted(model.classes_, known_labels)
            result["quapy"] = quapy_errors(
                model.predict_proba(known), numbers, [scores[rows] for rows in samples], true
            )
        record(OUT, result)


def accuracy(data: Path) -> None:
    (texts, labels), draw = split(data, "banking77", "test"), random.Random(0)
    others = out_of_scope(data)[: len(texts) // 4]
    misspelt = ["".join(letter for letter in text if draw.random() > 0.12) for text in texts]
    cases = {
        "fomc, later years": ("fomc", *split(data, "fomc", "test")),
        "chnsenticorp, then waimai_10k": ("chnsenticorp", *split(data, "waimai_10k", "test")),
        "waimai_10k, then chnsenticorp": ("waimai_10k", *split(data, "chnsenticorp", "test")),
        "banking77": ("banking77", texts, labels),
        "banking77, a fifth out of scope": ("banking77", [*texts, *others], [*labels, *["oos"] * len(others)]),
        "banking77, 12% of the characters dropped": ("banking77", misspelt, labels),
    }
    for case, (name, X, y) in cases.items():
        model = model_of(data, name)
        estimate = textclf.trends(model, X).overall.estimated_accuracy
        record(OUT, {"case": case, "true": np.mean(model.predict(X) == np.array(y)), "estimated": estimate})


def drift(data: Path) -> None:
    result = textclf.trends(model_of(data, "fomc"), split(data, "fomc", "test")[0]).periods[0]
    record(OUT, {"case": "fomc, later years", "signs": result.drift_signs, "new_words": result.new_words})
    for name in ("banking77", "sst2", "thucnews_titles", "patient_survey", "chnsenticorp", "waimai_10k", "clothing"):
        model, texts, draw = model_of(data, name), split(data, name, "test")[0], np.random.default_rng(0)
        mixed = ([*draw.choice(texts, 900, False), *draw.choice(out_of_scope(data), 100, False)] for _ in range(10))
        result = {"set": name, "found_in_10": sum(textclf.trends(model, some).drift for some in mixed)}
        for periods in (1, 12, 100):
            held_out = (draw.choice(texts, 1000, replace=False) for _ in range(20))
            alarms = sum(textclf.trends(model, some, by=np.arange(1000) % periods).drift for some in held_out)
            result[f"false_alarms_in_20_with_{periods}_periods"] = alarms
        record(OUT, result)


def scale(data: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, texts = Path(name), split(data, "banking77", "test")[0]
        model_of(data, "banking77").save(folder / "model")
        with (folder / "texts.jsonl").open("w", encoding="utf-8") as file:
            for row in range(1_000_000):
                day = np.datetime64("2026-01-01") + row * 365 // 1_000_000
                file.write(json.dumps({"text": texts[row % len(texts)], "date": str(day)}) + "\n")
        result = {}
        for command, *flags in (["trends", "--time-column", "date", "--json"], ["predict", "--out", "answers.jsonl"]):
            started = time.perf_counter()
            # Only trends prints JSON, so the shell gives predict some.
            line = [*TEXTCLF, command, "model", "texts.jsonl", *flags]
            _, memory = run(line if command == "trends" else ["sh", "-c", '"$@" && echo null', "-", *line], folder)
            result[command] = {"seconds": round(time.perf_counter() - started, 1), "gb": memory}
        record(OUT, result)


if __name__ == "__main__":
    run_parts(__doc__, {"shares": shares, "accuracy": accuracy, "drift": drift, "scale": scale})
