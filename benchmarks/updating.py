"""Measures what follows the first model: a fallback, and reloading under load.

python benchmarks/updating.py DATA --parts fallbacks reload
"""

import json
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

from suite import run_parts

CLIENTS, SECONDS = 32, 60


def split(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    corpus = textclf.read(folder / f"{name}.jsonl")
    return np.array(corpus.texts, object), np.array(corpus.labels, object)


def fitted(model: str, texts: np.ndarray, labels: np.ndarray) -> textclf.TextClassifier:
    return textclf.TextClassifier(model, verbose=False).fit(texts, labels)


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
    parts = {"fallbacks": fallbacks, "reload": reloads}
    run_parts(__doc__, parts)


if __name__ == "__main__":
    main()
