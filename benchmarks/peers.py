"""The peers of the accuracy benchmark. `python peers.py NAME SET_FOLDER SEED` trains one and prints its result."""

import json
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Split = tuple[list[str], list[str]]
Predict = Callable[[list[str]], list[str]]

# Words, single Han characters and punctuation marks: the peers get Chinese split for them.
_TOKEN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|[^\w\s]")
_LONG_TEXT = 1000


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.lower())


def accuracy(predict: Predict, split: Split) -> float:
    return float(np.mean(np.array(predict(split[0])) == np.array(split[1])))


def svm_pipeline(train: Split, seed: int) -> Any:
    """TF-IDF of word 1-2-grams and character 2-5-grams (words only for long documents), and LinearSVC."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    features = [TfidfVectorizer(tokenizer=tokens, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True)]
    if np.median([len(text) for text in train[0]]) < _LONG_TEXT:
        features.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True))
    return make_pipeline(make_union(*features), LinearSVC(C=0.5, random_state=seed)).fit(*train)


def svm(train: Split, dev: Split, seed: int) -> Predict:
    return svm_pipeline(train, seed).predict


def fasttext_best_of_four(train: Split, dev: Split, seed: int) -> Predict:
    import fasttext

    classes = sorted(set(train[1]))
    order = np.random.default_rng(seed).permutation(len(train[0]))

    def fitted(path: Path, epochs: int, ngrams: int) -> Predict:
        # With few threads fastText has ended in "Encountered NaN" here, so it gets its usual 12.
        model = fasttext.train_supervised(
            str(path), epoch=epochs, wordNgrams=ngrams, lr=0.7, bucket=500_000, thread=12, verbose=0
        )
        return lambda texts: [
            classes[int(labels[0].removeprefix("__label__"))]
            for labels in model.predict([" ".join(tokens(text)) for text in texts])[0]
        ]

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "train.txt"
        lines = (f"__label__{classes.index(train[1][row])} {' '.join(tokens(train[0][row]))}\n" for row in order)
        path.write_text("".join(lines), encoding="utf-8")
        candidates = (fitted(path, epochs, ngrams) for epochs, ngrams in ((25, 1), (10, 2), (25, 2), (25, 3)))
        return max(candidates, key=lambda predict: accuracy(predict, dev))


def stock_keras(train: Split, dev: Split, seed: int) -> Predict:
    """The CNN of gaussic/text-classification-cnn-rnn in plain Keras, with early stopping on dev."""
    import keras

    keras.utils.set_random_seed(seed)
    length = min(400, max(5, int(np.percentile([len(tokens(text)) for text in train[0]], 95))))
    encode, vocabulary_size = padded_encoder(train[0], length)
    classes = np.unique(train[1])
    model = keras.Sequential(
        [
            keras.layers.Embedding(vocabulary_size, 64),
            keras.layers.Conv1D(256, 5),
            keras.layers.GlobalMaxPooling1D(),
            keras.layers.Dense(128),
            keras.layers.Dropout(0.5),
            keras.layers.ReLU(),
            keras.layers.Dense(len(classes)),
        ]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    model.fit(
        encode(train[0]),
        np.searchsorted(classes, train[1]),
        validation_data=(encode(dev[0]), np.searchsorted(classes, dev[1])),
        batch_size=64,
        epochs=30,
        callbacks=[keras.callbacks.EarlyStopping("val_accuracy", patience=2, restore_best_weights=True)],
        verbose=0,
    )
    return lambda texts: classes[model.predict(encode(texts), batch_size=256, verbose=0).argmax(axis=1)].tolist()


def padded_encoder(training_texts: list[str], length: int) -> tuple[Callable[[list[str]], np.ndarray], int]:
    """A function from texts to ids padded to `length`, and the vocabulary's size."""
    counts = Counter(token for text in training_texts for token in tokens(text)[:length])
    vocabulary = {token: index for index, token in enumerate((t for t, n in counts.most_common() if n > 1), start=2)}

    def encode(texts: list[str]) -> np.ndarray:
        ids = np.zeros((len(texts), length), np.int32)
        for row, text in enumerate(texts):
            found = [vocabulary.get(token, 1) for token in tokens(text)[:length]]
            ids[row, : len(found)] = found
        return ids

    return encode, len(vocabulary) + 2


PEERS = {"stock-keras": stock_keras, "fasttext": fasttext_best_of_four, "svm": svm}

if __name__ == "__main__":
    # Imported here so that the PyTorch peer, in its own environment, can use this module.
    from suite import read_split

    peer, folder = PEERS[sys.argv[1]], Path(sys.argv[2])
    predict = peer(read_split(folder, "train"), read_split(folder, "dev"), int(sys.argv[3]))
    trained_at = time.time()
    print(json.dumps({"accuracy": accuracy(predict, read_split(folder, "test")), "trained_at": trained_at}))
