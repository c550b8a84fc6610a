"""How training grows with the rows, and what sharing it among workers costs."""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil

from textclf.workers.cluster import local_clusters

from accuracy import TEXTCLF, run
from suite import RESULTS, read_split, record

STREAMED = ["--epochs", 1, "--batch-size", 256, "--set", "stream_megabytes=8"]


def write_rows(path: Path, folder: Path, count: int, by_label: bool) -> None:
    """Each row is halves of two training texts with one label, and a made-up word, so the vocabulary keeps growing."""
    (texts, labels), random, by_class = read_split(folder, "train"), np.random.default_rng(0), defaultdict(list)
    for text, label in zip(texts, labels, strict=True):
        by_class[label].append(text.split())
    chosen = random.integers(len(texts), size=count)
    with path.open("w", encoding="utf-8") as file:
        draws = zip(chosen, random.random(count), random.zipf(1.2, count), strict=True)
        for row, draw, word in sorted(draws, key=lambda item: labels[item[0]]) if by_label else draws:
            first, others = texts[row].split(), by_class[labels[row]]
            second = others[int(draw * len(others))]
            words = [*first[: len(first) // 2], f"w{word % 10**7}", *second[len(second) // 2 :]]
            file.write(json.dumps({"text": " ".join(words), "label": labels[row]}, ensure_ascii=False) + "\n")


def one_epoch(folder: Path, count: int, by_label: bool) -> dict:
    with tempfile.TemporaryDirectory() as name:
        here = Path(name)
        os.environ["TEXTCLF_CACHE"] = str(here / "cache")
        write_rows(here / "rows.jsonl", folder, count, by_label)
        started = time.time()
        training, memory = run([*TEXTCLF, "train", "rows.jsonl", *STREAMED, "--json"], here, private=True)
        seconds = round(time.time() - started, 1)
        return {
            "rows": count,
            "sorted": by_label,
            "file_mb": round((here / "rows.jsonl").stat().st_size / 1e6),
            "cache_mb": round(sum(path.stat().st_size for path in (here / "cache").rglob("*")) / 1e6),
            "seconds": seconds,
            "training_seconds": training["seconds"],
            "private_gb": memory,
            "validation_accuracy": training["validation"]["accuracy"],
            "test_accuracy": run([*TEXTCLF, "evaluate", folder / "test.jsonl", "--json"], here)[0]["accuracy"],
        }


def as_worker(folder: Path, models: list[str], seconds: float) -> None:
    """Prints, for each model, the milliseconds of a step and the bytes that crossed the loopback interface in it."""
    import textclf

    from training_speed import WARM_STEPS, Stopwatch

    class Meter(Stopwatch):
        def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
            super().on_train_batch_end(batch, logs)
            if len(self.times) == WARM_STEPS + 1 or self.model.stop_training:
                sent.append((len(self.times), psutil.net_io_counters(pernic=True)["lo"].bytes_sent))

        def on_train_end(self, logs: dict | None = None) -> None:
            sent.append((len(self.times), psutil.net_io_counters(pernic=True)["lo"].bytes_sent))

    logging.getLogger("textclf").setLevel(logging.ERROR)
    results = {}
    for model in models:
        meter, sent = Meter(seconds, 1), list[tuple[int, int]]()
        options = {"validation_fraction": 0.0, "threads": 1, "max_rows": 32}
        textclf.TextClassifier(model, options=options, callbacks=[meter], verbose=False).fit(
            *read_split(folder, "train")
        )
        steps, size = np.subtract(sent[-1], sent[0])
        results[model] = {"step_ms": round(1000 / meter.texts_per_second(), 1), "step_mb": round(size / steps / 1e6, 2)}
    print(json.dumps(results))


def shared(folder: Path, workers: int, models: list[str], seconds: float) -> dict:
    cluster = {"worker": local_clusters(workers)[0].addresses}
    command = [sys.executable, __file__, folder, "--as-worker", "--seconds", str(seconds), "--models", *models]
    processes = [
        subprocess.Popen(
            command,
            env={**os.environ, "TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}})},
            stdout=subprocess.PIPE,
        )
        for n in range(workers)
    ]
    return next(iter([json.loads(process.communicate()[0]) for process in processes]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of one set, in a language with spaces")
    parser.add_argument("--rows", type=int, nargs="*", default=[200_000, 2_000_000])
    parser.add_argument("--workers", type=int, nargs="*", default=[1, 2], help="each has one thread")
    parser.add_argument("--models", nargs="+", default=["cnn", "rnn", "ernie"])
    parser.add_argument("--seconds", type=float, default=8, help="timed for each model and number of workers")
    parser.add_argument("--as-worker", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, default=RESULTS / "scaling.jsonl")
    arguments = parser.parse_args()
    folder = arguments.data.resolve()
    if arguments.as_worker:
        as_worker(folder, arguments.models, arguments.seconds)
        return
    for workers in arguments.workers:
        record(arguments.out, {"workers": workers, **shared(folder, workers, arguments.models, arguments.seconds)})
    for count in arguments.rows:
        for by_label in (False, True) if count == min(arguments.rows) else (False,):
            record(arguments.out, one_epoch(folder, count, by_label))


if __name__ == "__main__":
    main()
