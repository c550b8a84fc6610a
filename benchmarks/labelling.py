"""`textclf label` through its page's API: what 300 labels reach, how it bears a load, and what a kill loses.

python benchmarks/labelling.py DATA --parts learning load kills
"""

import json
import random
import re
import shutil
import sqlite3
import subprocess
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from accuracy import TEXTCLF, run
from discover import many_texts
from suite import RESULTS, read_split, record, run_parts

OUT = RESULTS / "labelling.jsonl"
CLIENTS = 5
START = ["texts.jsonl", "--label-descriptions", "labels.txt"]


class Server:
    def __init__(self, folder: Path, *arguments: str) -> None:
        # With a cache of its own, no vector is there beforehand.
        command = [
            "env",
            f"TEXTCLF_CACHE={folder / 'cache'}",
            *TEXTCLF,
            "label",
            "project.sqlite",
            *arguments,
            "--port=0",
        ]
        self.process = psutil.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)
        self.url = next(found[0] for line in self.process.stderr if (found := re.search(r"http://\S+", line)))

    def call(self, path: str, **body: object) -> dict:
        data, headers = json.dumps(body).encode() if body else None, {"Content-Type": "application/json"}
        with urllib.request.urlopen(urllib.request.Request(f"{self.url}/api/{path}", data, headers)) as response:
            return json.load(response)

    def answer(self, who: str, card: dict, label: int) -> str:
        request = uuid.uuid4().hex
        self.call("answers", who=who, request=request, text=card["id"], reason=card["reason"], labels=[label])
        return request

    def model_once_current(self) -> dict:
        while not (model := self.call("state")["state"]["model"])["is_current"]:
            time.sleep(0.2)
        return model

    def gigabytes(self) -> float:
        return sum(member.memory_info().rss for member in [self.process, *self.process.children()]) / 1e9

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def folder_with(texts: list[str], data: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        Path(name, "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        Path(name, "labels.txt").write_text("\n".join(sorted(set(read_split(data / "banking77", "train")[1]))))
        yield Path(name)


def learning(data: Path) -> None:
    """The script is far quicker than a person, so it lets the model catch up after every ten labels."""
    truth = dict(zip(*read_split(data / "banking77", "train"), strict=True))
    with folder_with(list(truth), data) as folder, closing(Server(folder, *START)) as server:
        ids = {label["name"]: label["id"] for label in server.call("project")["labels"]}
        for count in range(300):
            if count % 10 == 0:
                server.model_once_current()
            card = server.call("next", who="script")["card"]
            server.answer("script", card, ids[truth[card["text"]]])
        on_the_page = server.model_once_current()["score"]
        run([*TEXTCLF, "train", "project.sqlite", "--out", "model", "--json"], folder)
        scores, _ = run(
            [*TEXTCLF, "evaluate", "model", (data / "banking77" / "test.jsonl").resolve(), "--json"], folder
        )
        record(OUT, {"labels": 300, "test_accuracy": scores["accuracy"], "page": on_the_page})


def label_until(server: Server, who: str, end: float, pause: float) -> tuple[list[float], list[str]]:
    """The seconds from each key to the next text, and the answers that were acknowledged. It ends with the server."""
    seconds, acknowledged = [], []
    with suppress(OSError, HTTPException):
        card = server.call("next", who=who)["card"]
        while time.time() < end:
            time.sleep(random.uniform(0, 2 * pause))
            started = time.perf_counter()
            acknowledged.append(server.answer(who, card, (card["suggested"] or [random.randint(1, 77)])[0]))
            card = server.call("next", who=who)["card"]
            seconds.append(time.perf_counter() - started)
    return seconds, acknowledged


def load(data: Path) -> None:
    """Each client gives four labels a second, for three minutes."""
    with folder_with(many_texts(data, 100_000), data) as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, started = browser.new_page(), time.time()
        page.add_init_script("localStorage.setItem('textclf-name', 'first')")
        with closing(Server(folder, *START)) as server, ThreadPoolExecutor(CLIENTS) as pool:
            page.goto(server.url)
            page.wait_for_selector(".card")
            result = {
                "first_text_seconds": time.time() - started,
                "vectors_then": server.call("state")["state"]["model"]["vectors"],
            }
            browser.close()
            clients = [pool.submit(label_until, server, f"client {n}", time.time() + 180, 0.25) for n in range(CLIENTS)]
            peak = 0.0
            while not all(client.done() for client in clients):
                peak = max(peak, server.gigabytes())
                time.sleep(0.1)
            seconds = np.concatenate([client.result()[0] for client in clients])
            result |= {f"p{share}_ms": 1000 * np.percentile(seconds, share) for share in (50, 95, 99)}
            record(OUT, result | {"answers": len(seconds), "gb": peak, "model": server.call("state")["state"]["model"]})


def kills(data: Path) -> None:
    """Here the clients never pause, so that a kill is likely to fall within a write."""
    acknowledged, within_a_write = set(), 0
    with folder_with(many_texts(data, 100_000), data) as folder, ThreadPoolExecutor(CLIENTS) as pool:
        for number in range(20):
            with closing(Server(folder, *START * (number == 0))) as server:
                clients = [pool.submit(label_until, server, f"client {n}", time.time() + 60, 0) for n in range(CLIENTS)]
                time.sleep(random.uniform(1, 6))
            acknowledged.update(request for client in clients for request in client.result()[1])
            within_a_write += (folder / "project.sqlite-journal").exists()
        with closing(sqlite3.connect(folder / "project.sqlite")) as database:
            stored = {request for (request,) in database.execute("SELECT request FROM answers")}
            integrity = database.execute("PRAGMA integrity_check").fetchone()[0]
    result = {"kills": 20, "within_a_write": within_a_write, "acknowledged": len(acknowledged), "integrity": integrity}
    record(OUT, result | {"lost": len(acknowledged - stored)})


if __name__ == "__main__":
    run_parts(__doc__, {"learning": learning, "load": load, "kills": kills})
