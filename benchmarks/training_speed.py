"""Steady training speed of the reference networks: textclf and stock Keras take turns in one process.

The reference CNN has 128 dimensions and widths 3, 4 and 5 with 128 filters each. The reference RNN is a bidirectional
GRU of 128 units. Batches have 64 texts. Stock Keras pads them to the length at which both sides cut.
"""

import argparse
import logging
import time
from pathlib import Path

import keras
import numpy as np

import textclf

from peers import padded_encoder
from suite import RESULTS, print_table, read_split, record

LENGTHS = {"sst2": 64, "chnsenticorp": 400}
OPTIONS = {
    "cnn": {"embedding_dim": 128, "kernel_sizes": [3, 4, 5], "filters": 128},
    "rnn": {"embedding_dim": 128, "cell": "gru", "hidden_dim": 128, "layers": 1},
}
BATCH = 64
WARM_STEPS = 3


class Stopwatch(keras.callbacks.Callback):
    """Times the steps after the first few, in which graphs are traced, and stops the run after `seconds`."""

    def __init__(self, seconds: float, batch_size: int = BATCH) -> None:
        super().__init__()
        self.seconds = seconds
        self.batch_size = batch_size
        self.times: list[float] = []

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self.times.append(time.perf_counter())
        if len(self.times) > WARM_STEPS + 1 and self.times[-1] - self.times[WARM_STEPS] > self.seconds:
            self.model.stop_training = True

    def texts_per_second(self) -> float:
        timed = self.times[WARM_STEPS:]
        return self.batch_size * (len(timed) - 1) / (timed[-1] - timed[0])


def stock_network(model: str, vocabulary_size: int, length: int, label_count: int) -> keras.Model:
    inputs = keras.Input((length,), dtype="int32")
    vectors = keras.layers.Embedding(vocabulary_size, 128)(inputs)
    if model == "cnn":
        convolved = [keras.layers.Conv1D(128, width, activation="relu")(vectors) for width in (3, 4, 5)]
        features = keras.layers.Concatenate()([keras.layers.GlobalMaxPooling1D()(part) for part in convolved])
    else:
        features = keras.layers.Bidirectional(keras.layers.GRU(128))(vectors)
    return keras.Model(inputs, keras.layers.Dense(label_count)(keras.layers.Dropout(0.5)(features)))


def stock(model: str, texts: list[str], labels: list[str], length: int, seconds: float) -> float:
    encode, vocabulary_size = padded_encoder(texts, length)
    classes, targets = np.unique(labels, return_inverse=True)
    network = stock_network(model, vocabulary_size, length, len(classes))
    network.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    stopwatch = Stopwatch(seconds)
    network.fit(encode(texts), targets, batch_size=BATCH, epochs=1000, callbacks=[stopwatch], verbose=0)
    return stopwatch.texts_per_second()


def ours(model: str, texts: list[str], labels: list[str], length: int, seconds: float) -> float:
    stopwatch = Stopwatch(seconds)
    options = {**OPTIONS[model], "validation_fraction": 0.0}
    textclf.TextClassifier(
        model, epochs=1000, batch_size=BATCH, max_length=length, options=options, callbacks=[stopwatch], verbose=False
    ).fit(texts, labels)
    return stopwatch.texts_per_second()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder for each set")
    parser.add_argument("--models", nargs="+", default=list(OPTIONS), choices=OPTIONS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5, help="timed in each round, for each side")
    parser.add_argument("--out", type=Path, default=RESULTS / "training_speed.jsonl")
    arguments = parser.parse_args()
    logging.getLogger("textclf").setLevel(logging.ERROR)
    table = [["Work", "Stock Keras", "textclf", "Ratio"]]
    for model in arguments.models:
        for name, length in LENGTHS.items():
            texts, labels = read_split(arguments.data / name, "train")
            # Whole batches only, so that each step is 64 texts on both sides.
            rows = len(texts) // BATCH * BATCH
            speeds: dict[str, list[float]] = {"stock": [], "ours": []}
            for _ in range(arguments.rounds):
                for side in (stock, ours):
                    speed = side(model, texts[:rows], labels[:rows], length, arguments.seconds)
                    speeds[side.__name__].append(speed)
                    record(
                        arguments.out,
                        {"set": name, "model": model, "side": side.__name__, "texts_per_second": round(speed)},
                    )
            cells = [f"{np.median(runs):,.0f} ({min(runs):,.0f} to {max(runs):,.0f})" for runs in speeds.values()]
            table.append([f"{model}, {name}", *cells, f"{np.median(speeds['ours']) / np.median(speeds['stock']):.1f}"])
    print_table(table)


if __name__ == "__main__":
    main()
