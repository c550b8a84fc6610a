import json
import subprocess
import sys

import pytest
import scipy.optimize
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_info, threadpool_limits

import textclf
from textclf.devices.threads import one_thread_if_small
from textclf.model.engines.linear import LinearEngine
from textclf.text import tokenizer_json

COMMAND = """
import json, sys, threadpoolctl
from textclf.model.engines.linear import LinearEngine
from textclf_cli.main import main
def report(*_):
    import scipy.linalg
    print(json.dumps([pool["num_threads"] for pool in threadpoolctl.threadpool_info()]))
    sys.exit()
LinearEngine.logits = report
main()
"""


def most_threads():
    return max(pool["num_threads"] for pool in threadpool_info())


@pytest.fixture
def threads_in(monkeypatch):
    """Gives the libraries three threads, and records the most that one of them has in each call of a function."""

    def watch(owner, name):
        seen, original = set(), getattr(owner, name)

        def watched(*arguments, **options):
            seen.add(max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"))
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)
        return seen

    with threadpool_limits(3):
        yield watch


def test_threads_binds_training_and_prediction_and_is_undone(small, rows, threads_in, monkeypatch, tmp_path):
    seen, tokenizer_threads = threads_in(LinearEngine, "logits"), set()
    monkeypatch.setattr(tokenizer_json, "limit_threads", tokenizer_threads.add)
    small("ngram", {"threads": 2}).fit(*rows(60)).save(tmp_path / "model")
    assert seen == tokenizer_threads == {2}
    predictor = textclf.Predictor(tmp_path / "model", threads=1)
    seen.clear()
    predictor.predict(["tasty soup"])
    assert (seen, tokenizer_threads, most_threads()) == ({1}, {1, 2}, 3)


def test_small_problems_are_solved_with_one_thread_and_large_ones_with_all(small, rows, threads_in):
    in_solver, in_calibration = threads_in(LinearSVC, "fit"), threads_in(scipy.optimize, "minimize")
    small("ngram").fit(*rows(60)).calibrate(*rows(90, seed=1))
    assert in_solver == in_calibration == {1}
    with one_thread_if_small(10_000 * 1000 * 100):
        assert most_threads() == 3


def test_the_flag_also_binds_a_library_that_loads_later(small, rows, tmp_path, monkeypatch):
    small("ngram").fit(*rows(60)).save(tmp_path / "model")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    command = [sys.executable, "-P", "-c", COMMAND, "predict", tmp_path / "model", "--text", "soup", "--threads", "1"]
    assert set(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)) == {1}
