"""The peers of the accuracy benchmark. `python peers.py NAME SET_FOLDER SEED` trains one and prints its result."""

import json
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from suite import accuracy_and_speed, megabytes, read_split

Split = tuple[list[str], list[str]]
Predict = Callable[[list[str]], list[str]]

# Words, single Han characters and punctuation marks: the peers get Chinese split for them.
_TOKEN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|[^\w\s]")
_LONG_TEXT = 1000
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Peer:
    predict: Predict
    save: Callable[[Path], object]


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


def svm(train: Split, dev: Split, seed: int) -> Peer:
    pipeline = svm_pipeline(train, seed)
    return Peer(pipeline.predict, lambda path: path.write_bytes(pickle.dumps(pipeline)))


def fasttext_best_of_four(train: Split, dev: Split, seed: int, *, quantized: bool = False) -> Peer:
    import fasttext

    classes = sorted(set(train[1]))
    order = np.random.default_rng(seed).permutation(len(train[0]))

    def fitted(path: Path, epochs: int, ngrams: int) -> Any:
        # With few threads fastText has ended in "Encountered NaN" here, so it gets its usual 12.
        return fasttext.train_supervised(
            str(path), epoch=epochs, wordNgrams=ngrams, lr=0.7, bucket=500_000, thread=12, verbose=0
        )

    def predict(model: Any, texts: list[str]) -> list[str]:
        answers = model.predict([" ".join(tokens(text)) for text in texts])[0]
        return [classes[int(labels[0].removeprefix("__label__"))] for labels in answers]

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "train.txt"
        lines = (f"__label__{classes.index(train[1][row])} {' '.join(tokens(train[0][row]))}\n" for row in order)
        path.write_text("".join(lines), encoding="utf-8")
        candidates = (fitted(path, epochs, ngrams) for epochs, ngrams in ((25, 1), (10, 2), (25, 2), (25, 3)))
        best = max(candidates, key=lambda model: accuracy(partial(predict, model), dev))
        if quantized:
            best.quantize(str(path), qnorm=True, retrain=True, cutoff=50_000, thread=12, verbose=0)
    return Peer(partial(predict, best), lambda path: best.save_model(str(path)))


def stock_keras(train: Split, dev: Split, seed: int) -> Peer:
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
    return Peer(
        lambda texts: classes[model.predict(encode(texts), batch_size=256, verbose=0).argmax(axis=1)].tolist(),
        lambda path: path.write_bytes(pickle.dumps(model.get_weights())),
    )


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


def model2vec(train: Split, dev: Split, seed: int) -> Peer:
    """Its own classifier, on vectors that it distils from MiniLM. Training needs PyTorch, and prediction does not."""
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    # Its progress goes to stdout, which is for the result.
    with redirect_stdout(sys.stderr):
        vectors = distill(MINILM)
        classifier = StaticModelForClassification.from_static_model(model=vectors)
        pipeline = classifier.fit(*train, X_val=dev[0], y_val=dev[1]).to_pipeline()
    return Peer(pipeline.predict, lambda path: pipeline.save_pretrained(str(path)))


def transformers_speed(texts: list[str], peer_python: str) -> float:
    """The texts a second that MiniLM classifies in transformers."""
    job = json.dumps({"checkpoint": MINILM, "texts": texts})
    command = [peer_python, str(Path(__file__).with_name("transformers_peer.py")), "predict"]
    return float(subprocess.run(command, input=job, capture_output=True, text=True, check=True).stdout)


PEERS = {
    "stock-keras": stock_keras,
    "fasttext": fasttext_best_of_four,
    "fasttext-quantized": partial(fasttext_best_of_four, quantized=True),
    "svm": svm,
    "model2vec": model2vec,
}


def main() -> None:
    name, data, seed = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    peer = PEERS[name](read_split(data, "train"), read_split(data, "dev"), seed)
    result = {"trained_at": time.time(), **accuracy_and_speed(peer.predict, read_split(data, "test"))}
    with tempfile.TemporaryDirectory() as folder:
        peer.save(Path(folder) / "model")
        print(json.dumps({**result, "megabytes": megabytes(Path(folder))}))


if __name__ == "__main__":
    main()
