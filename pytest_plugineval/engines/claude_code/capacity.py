"""How many Claude Code processes this machine, or this container, can carry."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

from ...files import MIB
from ...processes.machine import usable_cores
from ...settings import MAX_CONCURRENCY

# A process spends most of its life waiting for the model.
RUNS_PER_CORE = 16
# A run's process and one judge's, at about 150 MiB each when new, with room to grow.
MEMORY_PER_RUN = 512 * MIB

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def runs_at_once() -> int:
    """What `auto` stands for on this engine."""
    return max(1, min(MAX_CONCURRENCY, RUNS_PER_CORE * cores(), memory() // MEMORY_PER_RUN))


def cores(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """The usable cores, within any control group's quota."""
    limits = [usable_cores()]
    for folder in _groups(cgroups, membership, "cpu"):
        quota = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def memory(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """The free memory in bytes, within any control group's limit."""
    import psutil

    limits = [psutil.virtual_memory().available]
    for folder in _groups(cgroups, membership, "memory"):
        limits += _numbers(folder, "memory.max", "memory.limit_in_bytes")
    return min(limits)


def _groups(cgroups: Path, membership: Path, controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in either version's layout."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (cgroups / controllers / each for each in (own, *own.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """No limit is written as `max` or -1, which are left out."""
    words = []
    for name in names:
        with contextlib.suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdecimal()]
