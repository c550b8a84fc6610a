"""Whether the exports, Node and Chromium give `predict`'s answers, and how fast JavaScript is.

It needs Node, Chromium, and `npm install` in js/.
"""

import argparse
import json
import logging
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import textclf
from textclf.data.examples import Examples
from textclf.export.exporting import export

from suite import RESULTS, megabytes, read_records, record

JAVASCRIPT = Path(__file__).resolve().parents[1] / "js"
COLUMNS = ["age", "recommended", "helpful_votes", "department"]
# For each case: its set, the arguments of TextClassifier, and those of calibrate on the dev split.
CASES = {
    "recall": ("counterfactual_ja", {"model": "cnn"}, {"min_recall": {"1": 0.9}}),
    "fallback": ("sofmattress", {"model": "frozen"}, {"fallback": "oos"}),
    "columns": ("clothing", {"model": "ngram", "ordered": True}, None),
    "hierarchy": ("trec_fine", {"model": "cnn"}, None),
    "multi-label": ("goemotions", {"model": "ngram"}, None),
    "ngram": ("banking77", {"model": "ngram"}, None),
    "auto": ("banking77", {"model": "auto"}, None),
    "auto-chinese": ("waimai_10k", {"model": "auto"}, None),
}
TIMED_TEXTS = 300
# The same for Node and for a page: the answers, the best seconds for all rows, and the milliseconds for single ones.
MEASURE = """async ({ folder, rows, rounds, timed, worker }) => {
  const model = await (await import("textclf")).load(folder, { worker });
  const clock = async (some) => {
    const started = performance.now();
    return [await model.classify(some), performance.now() - started];
  };
  const [whole, alone] = [[], []];
  for (let round = 0; round < rounds; round++) whole.push(await clock(rows));
  for (const row of timed) alone.push((await clock([row]))[1]);
  return { answers: whole[0][0], seconds: Math.min(...whole.map((run) => run[1])) / 1000, alone };
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: object) -> None:
        pass


def rows_and_labels(folder: Path, split: str) -> tuple[list, list]:
    records = read_records(folder, split)
    rows = [{key: item[key] for key in ("text", *COLUMNS)} if "age" in item else item["text"] for item in records]
    return rows, [item["label"] for item in records]


def train(data: Path, case: str, budget: float) -> textclf.TextClassifier:
    name, arguments, goals = CASES[case]
    options = {"time_budget": budget} if arguments["model"] == "auto" else {}
    model = textclf.TextClassifier(**arguments, options=options, verbose=False)
    parents = [item["parent"] for item in read_records(data / name, "train")] if case == "hierarchy" else None
    model.fit(*rows_and_labels(data / name, "train"), parents=parents)
    return model.calibrate(*rows_and_labels(data / name, "dev"), **goals) if goals else model


def in_node(request: dict) -> dict:
    script = f"""import {{ json }} from "node:stream/consumers";
        console.log(JSON.stringify(await ({MEASURE})(await json(process.stdin))));"""
    command = ["node", "--input-type=module", "--eval", script]
    return json.loads(subprocess.check_output(command, input=json.dumps(request).encode(), cwd=JAVASCRIPT))


def in_chromium(request: dict) -> dict:
    """In a Web Worker of the example's page, which is there for its import map."""
    with tempfile.TemporaryDirectory() as site, sync_playwright() as playwright:
        Path(site, "js").symlink_to(JAVASCRIPT)
        Path(site, "model").symlink_to(request["folder"])
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=site))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/js/example/")
        found = page.evaluate(MEASURE, request | {"folder": "/model", "worker": True})
        server.shutdown()
    return found


def agreement(found: list[dict], wanted: list[dict]) -> float:
    """The share of the answers that are the same in all but the digits of their scores."""

    def without_scores(answer: dict) -> object:
        path = [level["label"] for level in answer.get("path", ())]
        return answer.get("label"), set(answer.get("labels") or ()), answer.get("reason"), path

    return float(
        np.mean([without_scores(own) == without_scores(true) for own, true in zip(found, wanted, strict=True)])
    )


def measure(folder: Path, rows: list) -> dict:
    predictor, seconds = textclf.Predictor(folder), []
    rounds = 1 if any(member.is_network for member in predictor._scorer.model.members) else 3
    for _ in range(rounds):
        started, wanted = time.perf_counter(), predictor.classify(rows)
        seconds.append(time.perf_counter() - started)
    result = {"rows": len(rows), "int8": predictor._scorer.model.is_int8, "megabytes": megabytes(folder)}
    result["python_texts_per_second"] = round(len(rows) / min(seconds))
    timed = rows[:: -(-len(rows) // TIMED_TEXTS)]
    for name, run in (("node", in_node), ("chromium", in_chromium)):
        found = run({"folder": str(folder), "rows": rows, "rounds": rounds, "timed": timed})
        result[name] = {
            "same": agreement(found["answers"], wanted),
            "texts_per_second": round(len(rows) / found["seconds"]),
            "median_ms": round(statistics.median(found["alone"]), 2),
            "p95_ms": round(float(np.quantile(found["alone"], 0.95)), 2),
        }
    check = Examples.unlabelled(predictor._scorer.rows_of(rows), "the test split")
    for form in ("onnx", "savedmodel"):
        with tempfile.TemporaryDirectory() as out:
            found = export(folder, form, Path(out, form), check)
        result[form] = {"same": found.same_labels, "largest_gap": found.largest_gap, "megabytes": found.megabytes}
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--time-budget", type=float, default=120)
    parser.add_argument("--models", type=Path, default=RESULTS / "anywhere", help="where they are kept, and reused")
    arguments = parser.parse_args()
    logging.getLogger("textclf").setLevel(logging.ERROR)
    for case in arguments.cases:
        if not (folder := (arguments.models / case).resolve()).exists():
            train(arguments.data, case, arguments.time_budget).save(folder)
        rows, _ = rows_and_labels(arguments.data / CASES[case][0], "test")
        record(RESULTS / "anywhere.jsonl", {"case": case, **measure(folder, rows)})


if __name__ == "__main__":
    main()
