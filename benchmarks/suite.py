"""The data sets that the benchmarks read, and the file to which they write."""

import argparse
import json
import logging
import platform
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

SUITE = ("sst2", "trec", "banking77", "bbc", "chnsenticorp", "waimai_10k", "thucnews_titles")
LANGUAGE_SETS = ("sib_tr", "sib_hi", "tweets_de", "counterfactual_ja")
RESULTS = Path(__file__).parent / "results"


def read_records(folder: Path, split: str) -> list[dict]:
    """A set is a folder with train.jsonl, dev.jsonl and test.jsonl, whose records have `text` and `label`."""
    with (folder / f"{split}.jsonl").open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def read_split(folder: Path, split: str) -> tuple[list[str], list[str]]:
    records = read_records(folder, split)
    return [record["text"] for record in records], [record["label"] for record in records]


def record(path: Path, result: dict) -> None:
    """Keep a result as soon as it is known, so that a benchmark that is cut short loses nothing."""
    # The peers import this module in an environment that may not have joblib.
    import joblib

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps({**result, "machine": platform.platform(), "cpus": joblib.cpu_count()}) + "\n")
    print(json.dumps(result), flush=True)


def print_table(rows: list[list[str]]) -> None:
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print(f"| {' | '.join(row)} |")


def accuracy_and_speed(predict: Callable[[list], Sequence], split: tuple[list, list]) -> dict[str, float]:
    """From raw text, in one call for the whole split. The call is repeated for at least two seconds."""
    (texts, labels), times = split, list[float]()
    predict(texts[:64])
    while sum(times) < 2:
        started = time.perf_counter()
        predicted = predict(texts)
        times.append(time.perf_counter() - started)
    right = sum(label == answer for label, answer in zip(labels, predicted, strict=True))
    return {"accuracy": right / len(labels), "texts_per_second": round(len(texts) / statistics.median(times), 1)}


def megabytes(path: Path) -> float:
    """The size of a file, or of the files in a folder."""
    return round(sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()) / 1e6, 2)


def run_parts(description: str | None, parts: dict[str, Callable[[Path], None]]) -> None:
    """The command line of a benchmark whose parts each take the folder of the sets."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    arguments = parser.parse_args()
    logging.getLogger("textclf").setLevel(logging.ERROR)
    for part in arguments.parts:
        parts[part](arguments.data)
