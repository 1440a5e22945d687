"""Time limits that measure a job, and not the load on the machine.

Several times a second, the job's processes are looked at. If all of them sleep, that time counts in
full. If any is ready to run, only the processor time that they were given counts.
"""

import asyncio
import contextlib
import glob
import math
import time
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from ..clock import Clock
from .machine import MachineBusy

TICK_SECONDS = 0.2
IDLE_TICKS = 3
MOST_STRETCH = 30


class _Usage(NamedTuple):
    """A process and all its descendants, at one moment."""

    cpu_seconds: float
    wants_to_run: bool


def longest_wait(seconds: float) -> float:
    """The time by the wall after which a starved job is given up."""
    return MOST_STRETCH * max(seconds, 2)


async def ends_within(
    seconds: float,
    ended: asyncio.Event,
    pid: int,
    clock: Clock | None = None,
    on_idle: Callable[[], None] = lambda: None,
) -> bool:
    """Whether `ended` is set before the processes under `pid` have had `seconds`.

    The run's `clock` stands for as long as they starved. `on_idle` is called while they only sleep.
    Raises MachineBusy if they get next to no processor time.
    """
    started = time.monotonic()
    used = 0.0
    owed = 0.0  # to the run's clock
    idle_ticks = 0
    before: _Usage | None = None
    while used < seconds and not ended.is_set():
        if time.monotonic() - started > longest_wait(seconds):
            raise MachineBusy(f"a process got only {used:.1f} s of the processor's time")
        is_repaying = owed > 0
        with clock.paused() if clock and is_repaying else contextlib.nullcontext():
            elapsed = await _tick(ended, seconds - used)
        if ended.is_set():
            break
        usage = _usage(pid)
        # A tick is longer than planned when this process was itself kept waiting.
        counted = min(elapsed, 2 * TICK_SECONDS)
        if usage.wants_to_run:
            gained = usage.cpu_seconds - before.cpu_seconds if before else 0
            counted = min(elapsed, max(gained, 0))
        used += counted
        owed += -counted if is_repaying else elapsed - counted
        before = usage
        idle_ticks = 0 if usage.wants_to_run else idle_ticks + 1
        if idle_ticks >= IDLE_TICKS:
            on_idle()
    return ended.is_set()


async def _tick(ended: asyncio.Event, left: float) -> float:
    """Returns how long it waited. All jobs wake together, to share one listing of processes."""
    start = time.monotonic()
    wake = math.ceil(start / TICK_SECONDS + 0.5) * TICK_SECONDS
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(min(wake - start, max(left, TICK_SECONDS / 4))):
            await ended.wait()
    return time.monotonic() - start


def _usage(root: int) -> _Usage:
    import psutil

    children = _children_by_parent(round(time.monotonic() / TICK_SECONDS))
    cpu_seconds = 0.0
    wants_to_run = False
    pending = [root]
    while pending:
        pid = pending.pop()
        pending += children.get(pid, [])
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            times = process.cpu_times()
            cpu_seconds += times.user + times.system + times.children_user + times.children_system
            is_ready = process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
            wants_to_run = wants_to_run or is_ready or _has_ready_thread(pid)
    return _Usage(cpu_seconds, wants_to_run)


def _has_ready_thread(pid: int) -> bool:
    """On Linux a process's status is that of its first thread, which may only wait for the rest."""
    for name in glob.glob(f"/proc/{pid}/task/*/stat"):
        with contextlib.suppress(OSError), open(name, "rb") as file:
            if file.read().rpartition(b") ")[2].startswith(b"R"):
                return True
    return False


@lru_cache(maxsize=1)
def _children_by_parent(_tick_number: int) -> dict[int, list[int]]:
    import psutil

    children = defaultdict(list)
    with contextlib.suppress(OSError):
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error):
                children[psutil.Process(pid).ppid()].append(pid)
    return children
