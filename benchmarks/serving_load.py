"""Many clients at once on loopback: whether each gets its own answers, how fast, and the server's memory."""

import argparse
import http.client
import json
import random
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

import textclf

from accuracy import TEXTCLF
from suite import RESULTS, read_split, record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a single-label model's folder")
    parser.add_argument("data", type=Path, help="the folder of one set")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--out", type=Path, default=RESULTS / "serving_load.jsonl")
    arguments = parser.parse_args()
    texts = read_split(arguments.data, "test")[0]
    expected = dict(zip(texts, textclf.Predictor(arguments.model).classify(texts), strict=True))

    def client(seed: int) -> list[tuple[float, bool]]:
        connection, draw, results = http.client.HTTPConnection("127.0.0.1", port), random.Random(seed), []
        while time.monotonic() < end:
            asked, started = draw.sample(texts, draw.randint(1, 4)), time.perf_counter()
            connection.request("POST", "/predict", json.dumps({"texts": asked}))
            found = json.loads(connection.getresponse().read()).get("predictions", [])
            right = len(found) == len(asked) and all(
                one["label"] == expected[text]["label"] and abs(one["score"] - expected[text]["score"]) < 1e-4
                for one, text in zip(found, asked, strict=True)
            )
            results.append((time.perf_counter() - started, right))
        return results

    with psutil.Popen([*TEXTCLF, "serve", arguments.model, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(found[1] for line in server.stderr if (found := re.search(r"127\.0\.0\.1:(\d+)", line))))
            end, megabytes = time.monotonic() + arguments.seconds, []
            with ThreadPoolExecutor(arguments.clients) as pool:
                clients = pool.map(client, range(arguments.clients))
                for _ in range(6):
                    time.sleep(arguments.seconds / 6)
                    megabytes.append(round(server.memory_info().rss / 1e6))
                seconds, right = np.concatenate(list(clients)).T
        finally:
            server.terminate()
    milliseconds = dict(zip(("median_ms", "p99_ms"), np.percentile(1000 * seconds, [50, 99]).round(1), strict=True))
    record(arguments.out, {"requests": len(right), "wrong": int((right == 0).sum()), **milliseconds, "mb": megabytes})


if __name__ == "__main__":
    main()
