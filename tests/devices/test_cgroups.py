import pytest

from textclf.devices import cgroups
from textclf.devices.memory import available_memory, total_memory
from textclf.devices.threads import usable_cpus

GIGABYTE = 2**30


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    def make(membership, files):
        for name, content in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        cgroups.cpu_limits.cache_clear()

    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    yield make
    cgroups.cpu_limits.cache_clear()


@pytest.mark.parametrize("limited", ["", "jobs/", "jobs/7/"])
def test_the_limits_of_the_process_own_group_and_of_those_above_it_count(control_groups, limited):
    unlimited = {"jobs/7/memory.max": "max", "jobs/7/cpu.max": "max 100000", "jobs/8/memory.max": 1}
    limits = {"memory.max": GIGABYTE, "memory.stat": f"anon {GIGABYTE}\nfile 5", "cpu.max": "50000 100000"}
    control_groups("0::/jobs/7", unlimited | {limited + name: value for name, value in limits.items()})
    assert (total_memory(), available_memory(), usable_cpus()) == (GIGABYTE, 0, 1)


def test_the_first_version_of_control_groups_is_read_too(control_groups):
    files = {
        "memory/job/memory.limit_in_bytes": GIGABYTE,
        "memory/job/memory.stat": "rss 3\ntotal_rss 7",
        "cpu,cpuacct/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/cpu.cfs_period_us": 100000,
        "cpu,cpuacct/job/cpu.cfs_quota_us": 250000,
        "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
    }
    control_groups("4:memory:/job\n2:cpu,cpuacct:/job\n0::/", files)
    assert (cgroups.memory_limits(), cgroups.cpu_limits()) == ([(GIGABYTE, 7)], [3])
