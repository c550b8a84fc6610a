"""Training speed of the reference networks. Each side runs in a process of its own, for the same number of steps.

The reference CNN has 128 dimensions and widths 3, 4 and 5 with 128 filters each. The reference RNN is a bidirectional
GRU of 128 units. Batches have 64 texts. Stock Keras pads them to the length at which both sides cut.
"""

import json
import logging
import sys
import time
from pathlib import Path

import keras
import numpy as np

from accuracy import run
from peers import padded_encoder
from suite import print_table, read_split, record

LENGTHS = {"sst2": 64, "chnsenticorp": 400}
OPTIONS = {
    "cnn": {"embedding_dim": 128, "kernel_sizes": [3, 4, 5], "filters": 128},
    "rnn": {"embedding_dim": 128, "cell": "gru", "hidden_dim": 128, "layers": 1},
}
BATCH = 64
STEPS, WARM_STEPS = 50, 3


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
        return steady_speed(self.times, self.batch_size)


def steady_speed(times: list[float], batch_size: int = BATCH) -> float:
    timed = times[WARM_STEPS:]
    return batch_size * (len(timed) - 1) / (timed[-1] - timed[0])


def stock_network(model: str, vocabulary_size: int, length: int, label_count: int) -> keras.Model:
    inputs = keras.Input((length,), dtype="int32")
    vectors = keras.layers.Embedding(vocabulary_size, 128)(inputs)
    if model == "cnn":
        convolved = [keras.layers.Conv1D(128, width, activation="relu")(vectors) for width in (3, 4, 5)]
        features = keras.layers.Concatenate()([keras.layers.GlobalMaxPooling1D()(part) for part in convolved])
    else:
        features = keras.layers.Bidirectional(keras.layers.GRU(128))(vectors)
    return keras.Model(inputs, keras.layers.Dense(label_count)(keras.layers.Dropout(0.5)(features)))


def stock(model: str, texts: list[str], labels: list[str], length: int, stopwatch: Stopwatch) -> None:
    encode, vocabulary_size = padded_encoder(texts, length)
    classes, targets = np.unique(labels, return_inverse=True)
    network = stock_network(model, vocabulary_size, length, len(classes))
    network.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    network.fit(encode(texts), targets, batch_size=BATCH, steps_per_epoch=STEPS, callbacks=[stopwatch], verbose=0)


def ours(model: str, texts: list[str], labels: list[str], length: int, stopwatch: Stopwatch) -> None:
    import textclf

    logging.getLogger("textclf").setLevel(logging.ERROR)
    options = {**OPTIONS[model], "validation_fraction": 0.0, "max_steps": STEPS}
    # Whole batches only, so that each step is 64 texts on both sides.
    rows = len(texts) // BATCH * BATCH
    textclf.TextClassifier(
        model, batch_size=BATCH, max_length=length, options=options, callbacks=[stopwatch], verbose=False
    ).fit(texts[:rows], labels[:rows])


SIDES = {"textclf": ours, "stock Keras": stock}


def compare(data: Path, peer_python: str | None, rounds: int, out: Path) -> dict[str, float]:
    """Prints the table, and returns textclf's steady speed as a multiple of each peer's."""
    table, ratios = [["Work", "Side", "Texts a second", "textclf's ratio", "Whole process, s", "Peak GB"]], {}
    here = Path(__file__).resolve()
    for model in OPTIONS:
        for name, length in LENGTHS.items():
            work = f"{model.upper()}, {name}"
            commands = {side: [sys.executable, here, side, model, data / name] for side in SIDES}
            if peer_python and model == "cnn":
                commands["PyTorch"] = [peer_python, here.with_name("torch_peer.py"), data / name, length, BATCH, STEPS]
            results: dict[str, list[tuple[float, float, float]]] = {side: [] for side in commands}
            for _ in range(rounds):
                for side, command in commands.items():
                    started, (times, memory) = time.perf_counter(), run(command, data)
                    results[side].append((steady_speed(times), time.perf_counter() - started, memory))
                    record(out, {"work": work, "side": side, "speed, seconds, gb": results[side][-1]})
            for side, runs in results.items():
                (speed, seconds, memory), speeds = np.median(runs, axis=0), [each[0] for each in runs]
                ratio = np.median(results["textclf"], axis=0)[0] / speed
                ratios |= {} if side == "textclf" else {f"Training {work}: {side}": ratio}
                spread = f"{speed:,.0f} ({min(speeds):,.0f} to {max(speeds):,.0f})"
                table.append([work, side, spread, f"{ratio:.1f}", f"{seconds:.0f}", f"{memory:.2f}"])
    print_table(table)
    return ratios


if __name__ == "__main__":
    folder, watch = Path(sys.argv[3]), Stopwatch(float("inf"))
    SIDES[sys.argv[1]](sys.argv[2], *read_split(folder, "train"), LENGTHS[folder.name], watch)
    print(json.dumps(watch.times))
