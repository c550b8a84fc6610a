"""Fitting and predicting in threads, after a fork, and without TensorFlow's noise."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

FORKING = """
import multiprocessing, sys
import textclf

texts, labels = ["tasty soup", "late goal", "spicy soup", "first goal"] * 3, ["food", "sport"] * 6
loaded = textclf.load(sys.argv[1])
loaded.predict(texts)
assert "tensorflow" not in sys.modules
fitted = textclf.TextClassifier(epochs=20, verbose=False).fit(texts, labels)


def work(task):
    try:
        if task == "fit":
            textclf.TextClassifier(epochs=1).fit(texts, labels)
        return (loaded if task == "loaded" else fitted).predict(texts[:1])[0]
    except textclf.TextclfError as error:
        return "spawn" if "spawn" in str(error) else error


for tasks in (["loaded", "fitted", "fit"], ["fitted"]):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(*pool.map_async(work, tasks).get(60))
    fitted.keras_model_
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_predicts_and_what_would_hang_is_an_error_and_fit_is_quiet(model_folder):
    command, as_jax_sets_it = [sys.executable, "-c", FORKING, model_folder], {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "1"}
    result = subprocess.run(command, env=as_jax_sets_it, capture_output=True, text=True, timeout=200)
    assert result.stdout == "food food spawn\nspawn\n", result.stderr
    assert [word for word in ("absl", "oneDNN", "cuda", ".cc:") if word in result.stderr] == []


def test_fits_in_threads_give_the_model_of_their_seed(small, rows):
    texts, labels = rows(1600)
    labels = np.random.default_rng(0).permutation(labels)

    def fit(_):
        return small("ngram").fit(texts, labels).predict_proba(texts[:50])

    with ThreadPoolExecutor(3) as pool:
        for probabilities in pool.map(fit, range(3)):
            np.testing.assert_array_equal(probabilities, fit(0))
