"""Trains three models with Keras's own `fit`, and asks whether the slim install gives Keras's labels.

python benchmarks/stock_keras.py DATA/trec --slim-python SLIM/bin/python
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import keras
import numpy as np

import textclf

CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"


def stock_layers(vocabulary_size: int, label_count: int) -> keras.Model:
    token_ids = keras.Input((None,), dtype="int32", name="token_ids")
    padding_mask = keras.Input((None,), dtype="bool", name="padding_mask")
    x = keras.layers.Embedding(vocabulary_size, 64)(token_ids) * keras.ops.cast(padding_mask[:, :, None], "float32")
    x = keras.layers.LayerNormalization()(keras.layers.Conv1D(64, 3, padding="same", activation="relu")(x))
    x = x + keras.layers.MultiHeadAttention(2, 16)(x, x, attention_mask=padding_mask[:, None, :])
    x = keras.layers.GlobalAveragePooling1D()(x, mask=padding_mask)
    return keras.Model([token_ids, padding_mask], keras.layers.Dense(label_count)(x))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--slim-python", required=True)
    arguments = parser.parse_args()
    train, test = (textclf.read(arguments.data / f"{split}.jsonl") for split in ("train", "test"))
    classes, y = np.unique(train.labels, return_inverse=True)
    own, published = textclf.Tokenizer.fit(train.texts), textclf.Tokenizer.from_pretrained(CHECKPOINT)
    builders = textclf.builders
    for name, tokenizer, build, rate, epochs in (
        ("build_cnn", own, lambda: builders.build_cnn(own.vocabulary_size, len(classes)), 1e-3, 8),
        ("stock layers", own, lambda: stock_layers(own.vocabulary_size, len(classes)), 1e-3, 4),
        ("pretrained_ernie", published, lambda: builders.pretrained_ernie(CHECKPOINT, len(classes)), 1e-4, 2),
    ):
        keras.utils.set_random_seed(0)
        model, started = build(), time.perf_counter()
        model.compile(keras.optimizers.Adam(rate), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.fit(tokenizer.dataset(train.texts, y, batch_size=32), epochs=epochs, verbose=0)
        seconds = time.perf_counter() - started
        labels = classes[model.predict(tokenizer.dataset(test.texts), verbose=0).argmax(axis=1)]
        with tempfile.TemporaryDirectory() as folder:
            textclf.from_keras(model, tokenizer, classes).save(folder)
            command = [arguments.slim_python, "-I", "-m", "textclf_cli", "predict", folder, test.source]
            lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
        same = np.mean(labels == [json.loads(line)["label"] for line in lines])
        print(f"{name}: accuracy {np.mean(labels == test.labels):.1%} in {seconds:.0f} s; slim agrees on {same:.1%}")


if __name__ == "__main__":
    main()
