"""What this machine has room for, and what to do when it runs short."""

import asyncio
import contextlib
import errno
import math
import os
import re
import resource
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..errors import SetupError

T = TypeVar("T")

# A run's connection, its two sandboxes, a command and a few hooks or servers.
FILES_PER_RUN = 16
FILES_IN_RESERVE = 64
KILLED = 137  # the exit code after SIGKILL
RETRY_SECONDS = (0.1, 0.4, 1.5, 4, 9)

_SHORTAGES = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.ETOOMANYREFS}
# As shells, the loader and language runtimes word it.
_CANNOT_START = (
    r"[Cc]annot fork|fork(/exec \S+)?: (retry|[Rr]esource temporarily|[Cc]annot allocate)"
    r"|spawn(Sync)? \S* ?(EAGAIN|EMFILE|ENFILE|ENOMEM)|[Tt]oo many open files in system"
    r"|(shared libraries|bwrap|cannot make pipe|pipe error).*"
    r"(Too many open files|Error 24|Cannot allocate memory|temporarily unavailable)"
)
_QUOTA_FILES = (
    ["/sys/fs/cgroup/cpu.max"],
    ["/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"],
)


class MachineBusy(SetupError):
    """The machine ran short of files, processes, memory or processor time."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what}; lower --eval-concurrency, or give this machine more room "
            "(memory, `ulimit -n`, `ulimit -u`)"
        )


def usable_cores() -> int:
    """How many cores this process may keep busy. A container's quota counts."""
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):  # no such file, or no quota
            quota, period = " ".join(Path(name).read_text() for name in names).split()
            if int(quota) > 0:
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores


def runs_that_fit(wanted: int) -> int:
    """`wanted`, or as many runs at once as the limit on open files allows."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return wanted
    return max(1, min(wanted, (limit - FILES_IN_RESERVE) // FILES_PER_RUN))


def is_shortage(error: BaseException) -> bool:
    """Whether an error only says that the machine had no room at that moment."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_shortage, error.exceptions))
    if isinstance(error, OSError):
        return error.errno in _SHORTAGES
    return isinstance(error, MachineBusy)


def says_shortage(output: str) -> bool:
    """Whether a failed program's last words are that it had no room to start another."""
    return bool(re.search(_CANNOT_START, output[-2000:]))


class MemoryWatch:
    """Tells a program that the kernel killed for want of memory from one that failed."""

    def __init__(self) -> None:
        self._kills = _memory_kills()

    def check(self, code: int | None, what: str) -> None:
        """Raises MachineBusy if that is how a program, started since this was made, has ended."""
        if code == KILLED and _memory_kills() > self._kills:
            raise MachineBusy(f"{what} was killed because the machine ran out of memory")


def _memory_kills() -> int:
    with contextlib.suppress(OSError):
        found = re.search(rb"\noom_kill (\d+)", Path("/proc/vmstat").read_bytes())
        if found:
            return int(found[1])
    return 0


async def start_patiently(start: Callable[[], T], what: str) -> T:
    """Calls `start` until the machine has room for it. Raises MachineBusy if it never has."""
    waits = iter(RETRY_SECONDS)
    while True:
        try:
            return start()
        except OSError as error:
            if not is_shortage(error):
                raise
            seconds = next(waits, None)
            if seconds is None:
                raise MachineBusy(f"{what} could not start ({error.strerror})") from None
        await asyncio.sleep(seconds)
