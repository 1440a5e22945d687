"""A run's child processes: only so many at once, and none left when the run ends."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..clock import Clock
from .child import Child, OutputBuffer
from .fair_time import ends_within
from .machine import MemoryWatch, start_patiently, usable_cores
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
    async def take(self, clock: Clock) -> AsyncIterator[Callable[[], None]]:
        """Yields a function that gives the turn up early, for a job that only sleeps."""
        with clock.paused():
            await self._free.acquire()
        with contextlib.ExitStack() as turn:
            turn.callback(self._free.release)
            yield turn.close


class Program(Protocol):
    """A process that has been started, here or in a sandbox."""

    pid: int
    """It, or a process above it, as this machine knows it."""
    exited: asyncio.Event

    @property
    def code(self) -> int: ...

    def send(self, data: bytes, *, last: bool = False) -> None: ...

    def kill(self) -> None: ...

    async def close(self) -> None: ...


Receiver = Callable[[bytes], None]
Start = Callable[[Sequence[str], Path, Mapping[str, str], Receiver, Receiver], Program]


class Processes:
    """Every child must be given `home` as its HOME, which is how `close` knows its daemons."""

    def __init__(self, slots: CpuSlots, clock: Clock, home: Path) -> None:
        self._slots = slots
        self.clock = clock
        self._home = home
        self._children: list[Program] = []
        self._may_have_strays = False

    def slot(self) -> contextlib.AbstractAsyncContextManager[Callable[[], None]]:
        return self._slots.take(self.clock)

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float,
        stdin: str = "",
        start: Start = Child,
    ) -> Finished:
        """Runs a program, unconfined unless `start` confines it. Its daemons live until `close`.

        Raises MachineBusy if the machine has no room for it.
        """
        async with self.slot() as leave_slot:
            memory = MemoryWatch()
            stdout = OutputBuffer(lambda: child.kill())
            stderr = OutputBuffer(lambda: child.kill())
            try:
                with self.clock.paused():
                    child: Program = await start_patiently(
                        lambda: start(argv, cwd, env, stdout.add, stderr.add), argv[0]
                    )
            except (OSError, ValueError) as error:
                return Finished(127, "", f"{argv[0]} could not start: {error}")
            self._children.append(child)
            self.expect_strays()
            child.send(stdin.encode("utf-8", "replace"), last=True)
            try:
                in_time = await ends_within(
                    timeout, child.exited, child.pid, self.clock, leave_slot
                )
            finally:
                if not child.exited.is_set():
                    child.kill()
            await child.exited.wait()
            overflowed = stdout.overflowed or stderr.overflowed
            if in_time and not overflowed:
                memory.check(child.code, argv[0])
            return Finished(child.code, stdout.take(), stderr.take(), not in_time, overflowed)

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
