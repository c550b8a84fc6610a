"""One small model of each kind, with rows to ask it about. A new feature is one more line in `KINDS`."""

import json
import pickle
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from split_texts import split_rows, with_encoder

import textclf

from conftest import FILLER, TOPICS, make_small, tiny_checkpoint
from tiny_checkpoints import write_graph_checkpoint, write_modern_checkpoint

OFF_TOPIC = ["rain", "tulip", "violin", "orbit", "quilt", "elm", "granite", "harbour"]
WINDOWS = {"long_text": "windows", "max_length": 6}
STEPS = {"food": "2", "sport": "4", "tech": "10"}


def make_records(count, seed, off_topic=0.0):
    """Many texts have a word of another topic, so that scores are spread and a rule has something to change."""
    rng, records = random.Random(seed), []
    for index in range(count):
        topic, other = list(TOPICS)[index % 3], rng.choice(list(TOPICS))
        words = [*rng.sample(TOPICS[topic][:5], rng.randint(1, 2)), rng.choice(TOPICS[other][:5])]
        if rng.random() < off_topic:
            words, topic = rng.sample(OFF_TOPIC, 3), "other"
        words += rng.choices(FILLER[:10], k=rng.randint(2, 5))
        text, channel = " ".join(rng.sample(words, len(words))), rng.choice(["web", "shop"])
        records.append({"text": text, "topic": topic, "other": other, "channel": channel, "member": index % 2 == 0})
    return records


def cascade_records(count, seed, off_topic=0.0):
    return [{"text": text, "topic": label} for text, label in zip(*split_rows(count, seed)[:2], strict=True)]


@dataclass(frozen=True)
class Kind:
    unfitted: Callable = make_small
    label: Callable = lambda record: record["topic"]
    # The keys of a record that the model reads.
    columns: tuple = ("text",)
    has_parents: bool = False
    # The arguments of `calibrate`, and the kind to which they are applied.
    goals: dict | None = None
    calibrates: str = "cnn"
    records: Callable = make_records
    # Whether some answers are not the likeliest label, which is what a route could lose unseen.
    departs: bool = False
    # For each route that cannot hold the model, what its refusal says.
    refusals: dict = field(default_factory=dict)

    def inputs(self, records):
        if self.columns == ("text", "pair"):
            return [(record["text"], record["channel"]) for record in records]
        if self.columns == ("text",):
            return [record["text"] for record in records]
        return [{name: record[name] for name in self.columns} for record in records]

    def rows(self, count, seed):
        records = self.records(count, seed, 0.2 if "fallback" in (self.goals or {}) and seed else 0)
        return self.inputs(records), list(map(self.label, records))

    def write(self, path, count, seed):
        """The same rows as a file, and the flags that read it."""
        lines = []
        for row, label in zip(*self.rows(count, seed), strict=True):
            cells = (
                row
                if isinstance(row, dict)
                else dict(zip(self.columns, [row] if isinstance(row, str) else row, strict=True))
            )
            lines.append(json.dumps({**cells, "label": label}))
        path.write_text("\n".join(lines))
        return [path, *(["--pair-column", "pair"] if "pair" in self.columns else [])]


def trained_in_keras():
    import keras

    from textclf.builders import build_cnn

    (texts, labels), classes = Kind().rows(240, 0), list(TOPICS)
    tokenizer = textclf.Tokenizer.fit(texts)
    network = build_cnn(tokenizer.vocabulary_size, 3, embedding_dim=8, filters=4, kernel_sizes=[2], ngram_buckets=64)
    network.compile(keras.optimizers.Adam(0.05), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    network.fit(tokenizer(texts), keras.ops.array(list(map(classes.index, labels))), epochs=4, verbose=0)
    return textclf.from_keras(network, tokenizer, classes, validation_data=Kind().rows(90, 1), training_texts=texts)


def frozen_on(write):
    return textclf.TextClassifier("frozen", pretrained=str(tiny_checkpoint(write)), verbose=False)


def not_in_keras(reason):
    return {"keras": f"this model {reason}.* --to onnx or savedmodel"}


def topics(record):
    return sorted({record["topic"], record["other"]})


KINDS = {
    "cnn": Kind(),
    "rnn": Kind(lambda: make_small("rnn")),
    "ernie": Kind(lambda: make_small("ernie")),
    "frozen": Kind(lambda: make_small("frozen")),
    "windows": Kind(lambda: make_small("frozen", WINDOWS), refusals=not_in_keras("has long_text=windows")),
    "ModernBERT": Kind(lambda: frozen_on(write_modern_checkpoint)),
    "published graph": Kind(
        lambda: frozen_on(write_graph_checkpoint),
        refusals=dict.fromkeys(("savedmodel", "keras"), "is its publisher's ONNX graph"),
    ),
    "ngram": Kind(lambda: make_small("ngram"), refusals=not_in_keras("hashes n-grams")),
    "blend": Kind(lambda: make_small("auto"), refusals=not_in_keras("is a blend")),
    "cascade": Kind(with_encoder, records=cascade_records, refusals=not_in_keras("is a blend")),
    "from_keras": Kind(None, refusals={"from": "came from from_keras"}),
    "multi-label": Kind(label=topics),
    "pairs": Kind(columns=("text", "pair")),
    "ordered": Kind(
        lambda: make_small("cnn", ordered=True),
        label=lambda record: STEPS[record["topic"]],
        departs=True,
    ),
    "hierarchy": Kind(
        lambda: make_small("ngram"),
        label=lambda record: f"{record['topic']} {record['channel'] if record['topic'] != 'food' else 'web'}",
        has_parents=True,
        departs=True,
        refusals=not_in_keras("hashes n-grams"),
    ),
    "columns": Kind(
        lambda: make_small("ngram"),
        label=lambda record: f"{record['topic']} {record['channel']}",
        columns=("text", "channel", "member"),
        refusals=not_in_keras("hashes n-grams"),
    ),
    "calibrated": Kind(goals={}),
    "recall": Kind(goals={"min_recall": {"food": 0.97}}, departs=True, refusals=not_in_keras("goes by how unfamiliar")),
    "precision": Kind(goals={"min_precision": 0.93}, departs=True, refusals=not_in_keras("goes by how unfamiliar")),
    "fallback": Kind(goals={"fallback": "other"}, refusals=not_in_keras("goes by how unfamiliar")),
    "multi-label recall": Kind(label=topics, goals={"min_recall": {"food": 0.97}}, calibrates="multi-label"),
}
# The seeds of the rows that train, calibrate and are asked about.
TRAINING, TRAFFIC, ASKED = (300, 0), (300, 1), (90, 2)


def fitted(name):
    return pickle.loads(_pickled(name))


@cache
def _pickled(name):
    kind = KINDS[name]
    if kind.goals is not None:
        return pickle.dumps(fitted(kind.calibrates).calibrate(*kind.rows(*TRAFFIC), **kind.goals))
    if kind.unfitted is None:
        return pickle.dumps(trained_in_keras())
    X, y = kind.rows(*TRAINING)
    parents = [label.split()[0] for label in y] if kind.has_parents else None
    return pickle.dumps(kind.unfitted().fit(X, y, parents=parents, validation_data=kind.rows(150, 3)))
