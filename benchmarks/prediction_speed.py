"""Prediction from raw text: textclf and its peers take turns, on the same texts and the same cores.

The CNN is the reference network of `training_speed.py`. The encoder is all-MiniLM-L6-v2 with a head.
"""

import itertools
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import textclf
from textclf.export.exporting import export

from accuracy import TEXTCLF
from peers import MINILM, fasttext_best_of_four, padded_encoder, transformers_speed
from suite import print_table, read_split, record
from training_speed import OPTIONS, stock_network

LENGTH = 64
ENCODER_TEXTS = 512

# Each side gives the seconds that one text takes.
Sides = dict[str, Callable[[], float]]


def timed(work: Callable[[], object], texts: int = 1, at_least: float = 0.7) -> Callable[[], float]:
    def measure() -> float:
        started, calls = time.perf_counter(), 0
        while not calls or time.perf_counter() - started < at_least:
            work()
            calls += 1
        return (time.perf_counter() - started) / calls / texts

    return measure


def small_model_sides(data: Path, folder: Path) -> dict[str, Sides]:
    train, texts = read_split(data, "train"), read_split(data, "test")[0]
    textclf.TextClassifier("cnn", epochs=1, max_length=LENGTH, options=OPTIONS["cnn"], verbose=False).fit(*train).save(
        folder
    )
    ours, fasttext = textclf.Predictor(folder), fasttext_best_of_four(train, read_split(data, "dev"), 0)
    textclf.TextClassifier("ngram", verbose=False).fit(*train).save(folder.with_name("ngram"))
    ngram = textclf.Predictor(folder.with_name("ngram"))
    encode, vocabulary_size = padded_encoder(train[0], LENGTH)
    stock, each = stock_network("cnn", vocabulary_size, LENGTH, 2), itertools.cycle([[text] for text in texts])
    for count in (1, 300):
        stock.predict(encode(texts[:count]), batch_size=256, verbose=0)

    def command(*arguments: object) -> Callable[[], float]:
        return timed(lambda: subprocess.run(list(map(str, arguments)), check=True, capture_output=True))

    return {
        "CNN, bulk": {
            "textclf": timed(lambda: ours.predict(texts), len(texts)),
            "stock Keras": timed(lambda: stock.predict(encode(texts), batch_size=256, verbose=0), len(texts)),
            "fastText": timed(lambda: fasttext.predict(texts), len(texts)),
        },
        "ngram, bulk": {
            "textclf": timed(lambda: ngram.predict(texts), len(texts)),
            "fastText": timed(lambda: fasttext.predict(texts), len(texts)),
        },
        "CNN, one text": {
            "textclf": timed(lambda: ours.predict(next(each))),
            "stock Keras predict": timed(lambda: stock.predict(encode(next(each)), verbose=0)),
            "stock Keras call": timed(lambda: stock(encode(next(each)))),
        },
        "Cold start": {
            "textclf": command(*TEXTCLF, "predict", folder, "--text", texts[0]),
            "import tensorflow": command(sys.executable, "-c", "import tensorflow"),
        },
    }


def share_of_peak(classifier: textclf.TextClassifier, predictor: textclf.Predictor, texts: list[str]) -> str:
    """Counts only the products with the blocks' kernels, for real tokens. The peak is NumPy's on a large matrix."""
    blocks = classifier.keras_model_.get_layer("encoder").blocks
    weights = sum(np.prod(item.shape) for block in blocks for item in block.weights if len(item.shape) == 2)
    operations, square = 2 * weights * classifier.encode(texts)["padding_mask"].sum(), np.ones((2048, 2048), np.float32)
    peak = max(2 * 2048**3 / timed(lambda: square @ square)() for _ in range(3))
    reached = max(operations / timed(lambda: predictor.predict(texts))() for _ in range(2))
    return f"{reached / 1e9:.0f} of the machine's {peak / 1e9:.0f} GFLOP/s ({reached / peak:.0%})"


def encoder_sides(data: Path, folder: Path, peer_python: str) -> dict[str, Sides]:
    (texts, labels), options = read_split(data, "test"), {"trainer": "head", "max_rows": 500}
    classifier = textclf.TextClassifier("ernie", pretrained=MINILM, options=options, verbose=False)
    classifier.fit(*read_split(data, "train"), validation_data=[part[:100] for part in read_split(data, "dev")])
    classifier.save(folder / "float")
    export(folder / "float", "int8", folder / "int8")
    whole, small = (textclf.Predictor(folder / name) for name in ("float", "int8"))
    print(
        "Accuracy in float32 and int8:", *(f"{np.mean(model.predict(texts) == labels):.4f}" for model in (whole, small))
    )
    texts = texts[:ENCODER_TEXTS]
    print(f"The encoder in float32 reaches {share_of_peak(classifier, whole, texts)}.")

    return {
        "MiniLM, bulk": {
            "textclf": timed(lambda: small.predict(texts), len(texts)),
            "textclf in float32": timed(lambda: whole.predict(texts), len(texts)),
            "transformers": lambda: 1 / transformers_speed(texts, peer_python),
        }
    }


def compare(data: Path, peer_python: str | None, rounds: int, out: Path) -> dict[str, float]:
    """Prints the table for sst2, and returns textclf's speed as a multiple of each peer's."""
    logging.getLogger("textclf").setLevel(logging.ERROR)
    table, ratios = [["Work", "Side", "Milliseconds a text", "Times textclf's"]], {}
    with tempfile.TemporaryDirectory() as name:
        works = small_model_sides(data / "sst2", Path(name) / "cnn")
        works |= encoder_sides(data / "sst2", Path(name), peer_python) if peer_python else {}
        for work, sides in works.items():
            results = 1000 * np.array([[measure() for measure in sides.values()] for _ in range(rounds)])
            for side, times in zip(sides, results.T, strict=True):
                record(out, {"work": work, "side": side, "milliseconds": times.tolist()})
                ratio = np.median(times) / np.median(results[:, 0])
                ratios |= {} if side.startswith("textclf") else {f"{work}: {side}": ratio}
                spread = f"{np.median(times):.3g} ({times.min():.3g} to {times.max():.3g})"
                table.append([work, side, spread, f"{ratio:.3g}"])
    print_table(table)
    return ratios
