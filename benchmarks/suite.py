"""The data sets that the benchmarks read, and the file to which they write."""

import json
import platform
from pathlib import Path

import joblib

SUITE = ("sst2", "trec", "banking77", "bbc", "chnsenticorp", "waimai_10k", "thucnews_titles")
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
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps({**result, "machine": platform.platform(), "cpus": joblib.cpu_count()}) + "\n")
    print(json.dumps(result), flush=True)


def print_table(rows: list[list[str]]) -> None:
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print(f"| {' | '.join(row)} |")
