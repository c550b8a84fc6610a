"""Reads the limits that Linux puts on this process: those of its own control group, and of each group above it."""

import math
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# What a group's processes hold, without the files that the kernel has cached for them. Version 1 has the second name.
_HELD = re.compile(r"(?m)^(?:anon|total_rss) (\d+)$")


class MemoryLimit(NamedTuple):
    """In bytes: the most that a group's processes may hold together, and what they hold now."""

    total: int
    held: int


def memory_limits() -> list[MemoryLimit]:
    limits = []
    for group in _groups("memory"):
        if total := _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes"):
            held = sum(map(int, _HELD.findall(_read(group / "memory.stat"))))
            limits.append(MemoryLimit(total[0], held))
    return limits


@cache
def cpu_limits() -> list[int]:
    """Each quota of processor time, in whole CPUs. Every prediction asks, so they are read only once."""
    limits = []
    for group in _groups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return limits


def _groups(controller: str) -> list[Path]:
    """The folders that may limit this process. In a container only the topmost may exist, and it is then its own."""
    folders = []
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 2 names no controllers, and has one tree for all of them.
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            folders += [_MOUNT / controllers / group for group in (own, *own.parents)]
    return folders


def _numbers(path: Path) -> list[int]:
    """Where there is no limit, the file has "max" or -1, which are left out."""
    return [int(word) for word in _read(path).split() if word.isdigit()]


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
