import atexit
import csv
import functools
import gc
import getpass
import os
import pickle
import random
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import textclf

from tiny_checkpoints import write_checkpoint

# As in the training process. Tracing is far quicker without constant sweeps.
gc.set_threshold(100_000)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The notes of local paths stay out of the home folder. All of pytest-xdist's workers need the same ones.
os.environ["XDG_STATE_HOME"] = str(Path(tempfile.gettempdir(), f"textclf-tests-{getpass.getuser()}"))

ON_TENSORFLOW = os.environ.get("KERAS_BACKEND", "tensorflow") == "tensorflow"
if not ON_TENSORFLOW:
    # On another backend, nothing that is tested may import TensorFlow.
    sys.modules["tensorflow"] = None

TOPICS = {
    "food": ["tasty", "soup", "noodles", "spicy", "dinner", "好吃", "酸菜鱼"],
    "sport": ["goal", "match", "coach", "league", "score", "比赛", "足球"],
    "tech": ["laptop", "battery", "screen", "software", "wifi", "电脑", "软件"],
}
FILLER = ["the", "a", "was", "very", "today", "really", "we", "it", "and", "so", "这个", "很"]
SMALL = {
    "cnn": {"embedding_dim": 16, "filters": 8, "kernel_sizes": [2, 5], "ngram_buckets": 256},
    "rnn": {"embedding_dim": 16, "hidden_dim": 8, "ngram_buckets": 256},
    "ernie": {"pretrained": "scratch", "hidden_dim": 16, "layers": 1, "heads": 2},
    "ngram": {},
    # It has no form from scratch, so `make_small` adds a checkpoint.
    "frozen": {},
}
NETWORKS = ("cnn", "rnn", "ernie")
# Both are kept, so that the tests of every model meet a blend.
SMALL["auto"] = {"search": False, "candidates": [{"model": "ngram"}, {"model": "cnn", **SMALL["cnn"]}]}


def make_rows(count, seed=0, topics=tuple(TOPICS)):
    """Texts whose label any working model learns: two words of its topic among filler."""
    rng = random.Random(seed)
    labels = [topics[index % len(topics)] for index in range(count)]
    rows = [rng.sample(TOPICS[label], 2) + rng.choices(FILLER, k=rng.randint(2, 8)) for label in labels]
    return [" ".join(rng.sample(words, len(words))) for words in rows], labels


def make_clear_rows(count, seed=0):
    """Texts that even the tiny checkpoint tells apart: all the words of a topic, and filler that it does not know."""
    rng, labels = random.Random(seed), [list(TOPICS)[number % 3] for number in range(count)]
    words = [[*rng.sample(TOPICS[label][:5], 5), *rng.sample(FILLER[2:10], 3)] for label in labels]
    return [" ".join(rng.sample(own, len(own))) for own in words], labels


@functools.cache
def tiny_checkpoint(write=write_checkpoint):
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return write(Path(folder))


def make_small(model="cnn", options=None, **parameters):
    options = {**SMALL[model], **(options or {})} if isinstance(model, str) else options
    if model == "frozen":
        options["pretrained"] = str(tiny_checkpoint())
    steps = {} if model in ("ngram", "frozen") else {"epochs": 6, "batch_size": 16, "learning_rate": 0.02}
    return textclf.TextClassifier(model, options=options, **{**steps, "verbose": False, **parameters})


def stress_except(cases, *usual):
    """Parameters of a costly test, of which `make test` runs the usual ones and `make test-stress` the others."""
    return [pytest.param(case, marks=[] if case in usual else [pytest.mark.stress]) for case in cases]


def write_rows(path, texts, labels):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])
    return path


@pytest.fixture(scope="module", autouse=True)
def _freeze_what_lasts():
    """Training collects garbage between its steps. With TensorFlow imported, a sweep of all takes half a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def rows():
    return make_rows


@pytest.fixture(scope="session")
def small():
    """Makes an unfitted classifier that trains in about a second."""
    if not ON_TENSORFLOW:
        pytest.skip("textclf's own loop runs on TensorFlow")
    return make_small


@pytest.fixture(scope="session")
def write_csv():
    return write_rows


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    """Gives a bundled model, which the first of pytest-xdist's workers to ask for it trains for all of them."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder

    def get(model, **fit_options):
        path = folder / f"{model}.pickle"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                path.write_bytes(pickle.dumps(make_small(model).fit(*make_rows(150), **fit_options)))
        return pickle.loads(path.read_bytes())

    return get


@pytest.fixture(scope="session")
def cnn(trained_once):
    return trained_once("cnn")


@pytest.fixture(scope="session")
def rnn(trained_once):
    return trained_once("rnn")


@pytest.fixture(scope="session")
def ernie(trained_once):
    return trained_once("ernie")


@pytest.fixture(scope="session")
def ngram(trained_once):
    return trained_once("ngram")


@pytest.fixture(scope="session")
def frozen(trained_once):
    return trained_once("frozen")


@pytest.fixture(scope="session")
def auto(trained_once):
    return trained_once("auto", validation_data=make_rows(30, seed=7))


@pytest.fixture(scope="session", params=NETWORKS)
def network(request):
    """Each bundled model that is one network, trained once for all tests. Do not change it."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session", params=list(SMALL))
def fitted(request):
    """Each bundled model, trained once for all tests. Do not change it."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def model_folder(cnn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    cnn.save(folder)
    return folder


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared")
    return folder
