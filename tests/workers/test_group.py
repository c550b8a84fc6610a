"""Workers as threads, on loopback."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from textclf.errors import SettingsError, WorkerError
from textclf.workers.cluster import find_cluster, local_clusters
from textclf.workers.group import WorkerGroup
from textclf.workers.link import send_frame


def together(work, clusters, seconds=20):
    """What each worker returned or raised."""

    def run(cluster):
        group = WorkerGroup(cluster)
        try:
            with group.sharing_errors():
                group.connect(seconds)
                return work(group)
        except Exception as error:
            return error
        finally:
            group.close()

    with ThreadPoolExecutor(len(clusters)) as threads:
        return list(threads.map(run, clusters))


def connect(cluster):
    for _ in range(200):
        try:
            return socket.create_connection(cluster.endpoint(0))
        except OSError:
            time.sleep(0.05)
    raise AssertionError("the chief does not listen")


def test_all_get_every_value_and_the_chiefs_arrays():
    def work(group):
        state = group.from_chief(lambda: ({"from": group.index}, {"big": np.arange(3_000_000), "one": np.float32(2)}))
        arrays = group.gather_arrays(np.full((group.index, 2), group.index))
        nothing = group.from_chief(lambda: None)
        return group.gather(group.index), state[0], state[1]["big"][-1], np.concatenate(arrays).sum(), nothing

    assert together(work, local_clusters(3)) == [([0, 1, 2], {"from": 0}, 2_999_999, 10, None)] * 3


def test_one_workers_error_is_what_all_others_report():
    def work(group):
        if group.index == 2:
            raise ZeroDivisionError("its own words")
        group.gather(None)

    *others, own = together(work, local_clusters(3))
    assert isinstance(own, ZeroDivisionError)
    assert [str(error) for error in others] == ["The run failed on worker 2: ZeroDivisionError: its own words"] * 2


@pytest.mark.slow
def test_a_worker_that_never_starts_is_named_to_all():
    first, second, _ = local_clusters(3)
    for error in together(lambda group: None, [first, second], seconds=2):
        assert isinstance(error, WorkerError)
        assert "for worker 2, which did not start" in str(error)
    assert "The chief, worker 0, did not answer within 1 s" in str(together(lambda group: None, [second], seconds=1)[0])


def test_a_worker_that_is_alive_but_stuck_is_named():
    def work(group):
        return group.check(20) if group.index == 1 else group.gather(None, seconds=0.5)

    assert all("for worker 1, which is alive" in str(error) for error in together(work, local_clusters(3)))


def test_leaving_one_after_another_is_no_failure():
    def work(group):
        time.sleep(0.1 * group.index)
        group.close()
        return group.failure

    assert together(work, local_clusters(3)) == [None] * 3


def test_a_stray_caller_is_ignored_and_a_silent_worker_is_named():
    def work(group):
        group.from_chief(lambda: (0, {"weights": np.zeros(2**23)}))
        group.gather(None)

    chief, _ = local_clusters(2)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(together, work, [chief], 2)
        with connect(chief) as stray:
            stray.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        with connect(chief) as silent:
            send_frame(silent, {"textclf": 1, "cluster": chief.addresses})
            # The chief then sends more than the connection holds, and nobody reads it.
            for _ in range(2):
                send_frame(silent, {"kind": "value", "value": None})
            assert "Nothing has come from worker 1 for 2 s" in str(waiting.result()[0])


def test_two_workers_with_one_index_are_refused():
    first, second, _ = local_clusters(3)
    errors = together(lambda group: None, [first, second, replace(second)])
    assert all("Two processes call themselves worker 1" in str(error) for error in errors)


@pytest.mark.parametrize(
    ("group", "said"), [("settings", "settings: seed is 1, not 0"), ("data", "data: seed."), ("versions", "versions")]
)
def test_a_difference_between_workers_is_named(group, said):
    errors = together(lambda worker: worker.require_same({group: {"seed": worker.index, "same": 1}}), local_clusters(2))
    assert all(f"worker 1 differ in their {said}" in str(error) for error in errors)


def config(cluster, kind="worker", index=0):
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})}


SLURM = {
    "SLURM_STEP_NUM_TASKS": "7",
    "SLURM_STEP_NODELIST": "gpu[09-10,12],big",
    "SLURM_STEP_TASKS_PER_NODE": "2(x3),1",
    "SLURM_JOB_ID": "300",
    "SLURM_NODEID": "1",
    "SLURM_LOCALID": "1",
}
JOIN = {"TEXTCLF_CLUSTER": "slurm"}


def test_clusters_come_from_tf_config_or_slurm():
    found = find_cluster(config({"worker": ["b:2", "[::1]:3"], "chief": ["a:1"]}, index=1))
    assert (found.addresses, found.index, found.endpoint(2)) == (("a:1", "b:2", "[::1]:3"), 2, ("::1", 3))
    found = find_cluster(SLURM | JOIN)
    assert [address.split(":")[0] for address in found.addresses] == [*sorted(["gpu09", "gpu10", "gpu12"] * 2), "big"]
    assert found.addresses[found.index] == "gpu10:12001"
    for alone in ({}, {**SLURM, **JOIN, "TF_CONFIG": "{}"}, config({"worker": ["a:1"]})):
        assert find_cluster(alone) is None


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({"TF_CONFIG": "{'cluster'"}, "cannot be read"),
        ({"TF_CONFIG": '{"cluster": {"worker": ["a:1"]}}'}, "lacks 'task'"),
        (config({"worker": ["a:1", "b"]}), "not host:port"),
        (config({"worker": ["a:1", "a:1"]}), "twice"),
        (config({"worker": ["a:1"], "ps": ["b:1"]}), "'ps'"),
        (config({"worker": ["a:1", "b:1"]}, index=2), "worker 2"),
        (JOIN, "Start them with srun"),
        ({"TEXTCLF_CLUSTER": "1"}, "Set it to slurm"),
    ],
)
def test_a_cluster_that_cannot_work_is_explained(environment, cause):
    with pytest.raises(SettingsError, match=cause):
        find_cluster(environment)


def test_slurm_tasks_train_alone_unless_they_are_asked_to_join():
    here = SLURM | {"SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_STEP_TASKS_PER_NODE": "2", "SLURM_NODEID": "0"}
    assert find_cluster(here) is None
    assert find_cluster(here | JOIN).addresses == ("127.0.0.1:12000", "127.0.0.1:12001")
