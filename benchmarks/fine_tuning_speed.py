"""Steady fine-tuning speed of one checkpoint: textclf and transformers take turns on the same texts.

Both take batches of 32 with dropout and AdamW; transformers pads each random batch to its longest text. Each side is
timed with the token table frozen, as textclf does by default, and with every weight trainable, as transformers does.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np

import textclf

from suite import RESULTS, print_table, read_split, record
from training_speed import Stopwatch

BATCH = 32
ROWS = 30 * BATCH


def textclf_speed(checkpoint: str, texts: list[str], labels: list[str], frozen: bool, seconds: float) -> float:

    stopwatch, options = Stopwatch(seconds, BATCH), {"freeze_embeddings": frozen, "validation_fraction": 0.0}
    textclf.TextClassifier("ernie", pretrained=checkpoint, options=options, callbacks=[stopwatch], verbose=False).fit(
        texts, labels
    )
    return stopwatch.texts_per_second()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of one set")
    parser.add_argument("peer_python", help="the Python of an environment with torch and transformers")
    parser.add_argument("--checkpoint", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=15, help="timed in each round, for each side")
    parser.add_argument("--out", type=Path, default=RESULTS / "fine_tuning_speed.jsonl")
    arguments = parser.parse_args()
    rows = np.random.default_rng(0).permutation(np.transpose(read_split(arguments.data, "train")))[:ROWS]
    texts, labels = rows.T.tolist()
    peer = [arguments.peer_python, Path(__file__).with_name("transformers_peer.py")]
    table = [["Token table", "transformers", "textclf", "Ratio"]]
    for tokens in ("frozen", "trainable"):
        job = {
            "checkpoint": arguments.checkpoint,
            "texts": texts,
            "labels": labels,
            "frozen": tokens == "frozen",
            "seconds": arguments.seconds,
        }
        rounds = []
        for _ in range(arguments.rounds):
            answer = subprocess.run(peer, input=json.dumps(job), capture_output=True, text=True, check=True)
            rounds.append((float(answer.stdout), textclf_speed(**job)))
            record(arguments.out, {"tokens": tokens, "transformers": rounds[-1][0], "textclf": rounds[-1][1]})
        theirs, ours = np.median(rounds, axis=0)
        table.append([tokens, f"{theirs:.0f}", f"{ours:.0f}", f"{ours / theirs:.1f}"])
    print_table(table)


if __name__ == "__main__":
    main()
