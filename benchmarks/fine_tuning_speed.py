"""Steady fine-tuning speed of one checkpoint: textclf and transformers take turns on the same texts.

Both take batches of 32 with dropout and AdamW; transformers pads each random batch to its longest text. Each side is
timed with the embeddings and the lowest third of the blocks frozen, as textclf does by default, and with every weight
trainable, as transformers does.
"""

import argparse
import itertools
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
    stopwatch, unfrozen = Stopwatch(seconds, BATCH), {"freeze_embeddings": False, "freeze_layers": 0}
    options = {"validation_fraction": 0.0, "max_rows": BATCH, **({} if frozen else unfrozen)}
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
    peer = [arguments.peer_python, Path(__file__).with_name("transformers_peer.py"), "train"]
    speeds: dict[tuple[str, bool], list[float]] = {}
    for _, frozen in itertools.product(range(arguments.rounds), (True, False)):
        job = {"checkpoint": arguments.checkpoint, "texts": texts, "labels": labels, "seconds": arguments.seconds}
        answer = subprocess.run(
            peer, input=json.dumps({**job, "frozen": frozen}), capture_output=True, text=True, check=True
        )
        for side, speed in (("transformers", float(answer.stdout)), ("textclf", textclf_speed(**job, frozen=frozen))):
            speeds.setdefault((side, frozen), []).append(speed)
            record(arguments.out, {"side": side, "frozen": frozen, "texts_per_second": speed})
    table = [["Weights", "transformers", "textclf", "Ratio"]]
    for name, *frozen in (
        ("Each side's default", False, True),
        ("Both frozen", True, True),
        ("Both trainable", False, False),
    ):
        theirs, ours = np.median(speeds["transformers", frozen[0]]), np.median(speeds["textclf", frozen[1]])
        table.append([name, f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.2f}"])
    print_table(table)


if __name__ == "__main__":
    main()
