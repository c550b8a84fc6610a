"""Measures what follows the first model: decision rules, going on from a model, and reloading under load.

python benchmarks/updating.py DATA --parts recall fallbacks labels reload
"""

import argparse
import json
import logging
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

import textclf

CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"
NEW_LABELS, CLIENTS, SECONDS = 10, 32, 60


def split(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    corpus = textclf.read(folder / f"{name}.jsonl")
    return np.array(corpus.texts, object), np.array(corpus.labels, object)


def fitted(model: str, texts: np.ndarray, labels: np.ndarray) -> textclf.TextClassifier:
    pretrained = CHECKPOINT if model in ("frozen", "ernie") else None
    return textclf.TextClassifier(model, pretrained=pretrained, verbose=False).fit(texts, labels)


def fallbacks(data: Path) -> None:
    for name in ("sofmattress", "clinc150"):
        (texts, labels), dev, (test, truth) = (split(data / name, part) for part in ("train", "dev", "test"))
        model, is_out = fitted("auto", texts[labels != "oos"], labels[labels != "oos"]), truth == "oos"
        print(f"{name}: {model.stop_message_} Accuracy {model.score(test, truth):.1%}")
        for targets in ({}, {"min_recall": {"oos": 0.8}}):
            right = model.calibrate(*dev, fallback="oos", **targets).predict(test) == truth
            print(
                f"  calibrated {targets}: accuracy {right.mean():.1%} (expected {model.validation_.accuracy:.1%}), "
                f"in scope {right[~is_out].mean():.1%}, recall of oos {right[is_out].mean():.1%}"
            )


def recall(data: Path) -> None:
    train, dev, (test, truth) = (split(data / "counterfactual_ja", part) for part in ("train", "dev", "test"))
    model, is_rare = fitted("ngram", *train), truth == "1"
    on_dev, on_test = (model.predict_proba(texts)[:, 1] for texts in (dev[0], test))
    given = {"no rule": on_test > 0.5}
    given["rule"] = model.calibrate(*dev, min_recall={"1": 0.9}).predict(test) == "1"
    given["plain threshold from dev"] = on_test >= np.quantile(on_dev[dev[1] == "1"], 0.1, method="lower")
    given["plain threshold at the rule's recall"] = on_test >= np.sort(on_test[is_rare])[-given["rule"][is_rare].sum()]
    for name, rows in given.items():
        print(f"counterfactual_ja, {name}: recall {rows[is_rare].mean():.1%}, precision {is_rare[rows].mean():.1%}")


def new_labels(data: Path, models: list[str]) -> None:
    (texts, labels), (test, truth) = (split(data / "banking77", part) for part in ("train", "test"))
    added = np.random.default_rng(1).choice(np.unique(labels), NEW_LABELS, replace=False)
    is_new = np.isin(labels, added)

    def report(name: str, classifier: textclf.TextClassifier, started: float) -> None:
        seconds, right = time.perf_counter() - started, classifier.predict(test) == truth
        old, new = right[~np.isin(truth, added)].mean(), right[np.isin(truth, added)].mean()
        print(f"{name}: {right.mean():.1%} (old labels {old:.1%}, new {new:.1%}) in {seconds:.0f} s")

    for model in models:
        with tempfile.TemporaryDirectory() as parent:
            fitted(model, texts[~is_new], labels[~is_new]).save(parent)
            started = time.perf_counter()
            report(f"{model}, afresh", fitted(model, texts, labels), started)
            for name, rows in (("all rows", slice(None)), ("new rows", is_new)):
                started, child = time.perf_counter(), textclf.load(parent).set_params(warm_start=True, verbose=False)
                report(f"{model}, {name}", child.fit(texts[rows], labels[rows]), started)


def reloads(data: Path) -> None:
    texts, labels = split(data / "trec", "train")
    body, outcomes, expected = json.dumps({"texts": texts[:8].tolist()}), Counter[str](), {}
    with tempfile.TemporaryDirectory() as name:
        folder, link = Path(name), Path(name) / "live"
        for number in range(6):
            fitted("ngram", texts[number::6], labels[number::6]).save(folder / str(number))
            checksum = json.loads((folder / f"{number}/model.json").read_bytes())["checksum"]
            expected[checksum] = number, textclf.Predictor(folder / str(number)).classify(texts[:8])
        next((folder / "3").glob("weights-*")).write_bytes(b"damaged")
        shutil.copytree(folder / "0", link)
        command = [sys.executable, "-m", "textclf_cli", "serve", str(link), "--port", "0", "--reload"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            address = next(found[0] for line in server.stderr if (found := re.search(r"127\.0\.0\.1:\d+", line)))
            end, counts = time.monotonic() + SECONDS, [Counter[str]() for _ in range(CLIENTS)]

            def client(own: Counter[str]) -> None:
                connection = HTTPConnection(address)
                while time.monotonic() < end:
                    try:
                        connection.request("POST", "/predict", body)
                        response = connection.getresponse()
                        found = json.load(response)["predictions"]
                        number, wanted = expected[response.headers["Textclf-Model"]]
                        own[f"model {number}" if found == wanted else "mixed"] += 1
                    except (OSError, KeyError):
                        own["error"] += 1

            threads = [threading.Thread(target=client, args=(own,)) for own in counts]
            for thread in threads:
                thread.start()
            for number in range(1, 6):
                time.sleep(SECONDS / 6)
                link.rename(folder / f"old-{number}")
                shutil.copytree(folder / str(number), link)
            for thread, own in zip(threads, counts, strict=True):
                thread.join()
                outcomes += own
            server.terminate()
            print(server.stderr.read(), dict(sorted(outcomes.items())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=["recall", "fallbacks", "labels", "reload"])
    parser.add_argument("--models", nargs="+", default=["ngram", "cnn", "frozen", "ernie"])
    arguments = parser.parse_args()
    logging.getLogger("textclf").setLevel(logging.ERROR)
    parts = {"recall": recall, "fallbacks": fallbacks, "reload": reloads}
    for part in arguments.parts:
        new_labels(arguments.data, arguments.models) if part == "labels" else parts[part](arguments.data)


if __name__ == "__main__":
    main()
