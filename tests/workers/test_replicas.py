"""Several devices and several workers give what one device gives."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import shared_runs

from textclf.workers.cluster import local_clusters

pytestmark = pytest.mark.slow


def run_programs(folder, environments):
    processes = {
        role: subprocess.Popen(
            [sys.executable, shared_runs.__file__, role, folder / role],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "-1", **more},
            stderr=(folder / f"{role}.log").open("w"),
        )
        for role, more in environments.items()
    }
    try:
        statuses = [process.wait(timeout=400) for process in processes.values()]
    finally:
        for process in processes.values():
            process.kill()
    assert not any(statuses), "\n".join((folder / f"{role}.log").read_text()[-3000:] for role in processes)
    assert not any("AutoGraph" in (folder / f"{role}.log").read_text() for role in processes)
    return [pickle.loads((folder / role).read_bytes()) for role in processes]


@pytest.fixture(scope="module")
def one_device():
    return {model: shared_runs.changes(model)[0] for model in shared_runs.NETWORKS}


@pytest.fixture(scope="module")
def two_devices(tmp_path_factory):
    return run_programs(tmp_path_factory.mktemp("devices"), {"devices": {}})[0]


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    cluster = {"worker": local_clusters(2)[0].addresses}
    configs = {str(index): {"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)}
    environments = {role: {"TF_CONFIG": json.dumps(config)} for role, config in configs.items()}
    return run_programs(tmp_path_factory.mktemp("workers"), environments)


def assert_alike(found, expected):
    for statistics in (False, True):
        if paths := [path for path in expected if ("moving" in path) == statistics]:
            ours, theirs = (np.concatenate([side[path].ravel() for path in paths]) for side in (found, expected))
            assert np.linalg.norm(theirs) > 0.01
            assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs)


@pytest.mark.parametrize("model", shared_runs.NETWORKS)
def test_two_logical_devices_match_one(model, two_devices, one_device):
    assert "2 devices" in two_devices[model][1]
    assert_alike(two_devices[model][0], one_device[model])


def test_the_callers_own_mirrored_strategy_is_used(two_devices, one_device):
    assert any("moving" in path for path in one_device["cnn"])
    assert_alike(two_devices["scope"][0], one_device["cnn"])


@pytest.mark.parametrize("model", shared_runs.NETWORKS)
def test_two_workers_match_one_device_and_each_other(model, two_workers, one_device):
    (chief, device), (other, _) = (results[model] for results in two_workers)
    assert "2 workers" in device
    assert_alike(chief, one_device[model])
    assert all(np.array_equal(chief[path], other[path]) for path in chief)


def test_workers_agree_on_stopping_skipping_and_fallback(two_workers):
    (chief, weights), (other, other_weights) = (results["disagreement"] for results in two_workers)
    for training in (chief, other):
        assert "after step 7" in training["stop_message"]
        assert training["fallbacks"] == ["convolution"]
        assert any(
            item["code"] == "non_finite_step" and "Rows: X[0]." in item["message"] for item in training["warnings"]
        )
    assert chief["history"] == other["history"]
    assert all(np.array_equal(*pair) for pair in zip(weights, other_weights, strict=True))
