"""A run's child processes: only so many at once, and none left when the run ends."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..clock import Clock
from .child import Child, OutputBuffer
from .strays import Strays


@dataclass(frozen=True)
class Finished:
    """How a program ended, and what it wrote."""

    code: int
    stdout: str
    stderr: str
    timed_out: bool = False
    overflowed: bool = False


class CpuSlots:
    """The suite's turns at the processor: two for each usable core, unless `count` is given."""

    def __init__(self, count: int | None = None) -> None:
        self._free = asyncio.Semaphore(count or 2 * usable_cores())
        self.strays = Strays()

    @contextlib.asynccontextmanager
    async def take(self, clock: Clock) -> AsyncIterator[None]:
        with clock.paused():
            await self._free.acquire()
        try:
            yield
        finally:
            self._free.release()


def usable_cores() -> int:
    """How many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Processes:
    """Every child must be given `home` as its HOME, which is how `close` knows its daemons."""

    def __init__(self, slots: CpuSlots, clock: Clock, home: Path) -> None:
        self._slots = slots
        self._clock = clock
        self._home = home
        self._children: list[Child] = []
        self._may_have_strays = False

    def slot(self) -> contextlib.AbstractAsyncContextManager[None]:
        return self._slots.take(self._clock)

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float,
        stdin: str = "",
    ) -> Finished:
        """Runs a program unconfined. Daemons that it leaves may live until `close`."""
        async with self.slot():
            stdout = OutputBuffer(lambda: child.kill())
            stderr = OutputBuffer(lambda: child.kill())
            try:
                child: Child = Child(argv, cwd, env, stdout.add, stderr.add)
            except (OSError, ValueError) as error:
                return Finished(127, "", f"{argv[0]} could not start: {error}")
            self._children.append(child)
            self.expect_strays()
            child.send(stdin.encode("utf-8", "replace"), last=True)
            timed_out = False
            try:
                async with asyncio.timeout(timeout):
                    await child.exited.wait()
            except TimeoutError:
                timed_out = True
                child.kill()
                await child.exited.wait()
            except asyncio.CancelledError:
                child.kill()
                raise
            overflowed = stdout.overflowed or stderr.overflowed
            return Finished(child.code, stdout.take(), stderr.take(), timed_out, overflowed)

    def expect_strays(self) -> None:
        """For children that were not started through `run`."""
        self._may_have_strays = True

    async def close(self) -> None:
        children = self._children
        self._children = []
        for child in children:  # all before the first await, where a cancellation may arrive
            child.kill()
        try:
            if self._may_have_strays:
                await self._slots.strays.kill(self._home)
        finally:
            for child in children:
                await child.close()
