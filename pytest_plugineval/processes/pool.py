"""Hands JSON jobs to worker processes, and kills a worker whose job outlasts its limit."""

import asyncio
import contextlib
import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from ..files import MIB
from ..text import Json
from .child import Child
from .fair_time import ends_within
from .machine import runs_that_fit, start_patiently

QUICK_LANES = 2
MAX_WORKERS = 32
SLOW_SECONDS = 0.25
BOOT_SECONDS = 120
LONGEST_ANSWER = 64 * MIB


class WorkerFailed(Exception):
    """The worker died or ran out of time."""


class Pool:
    """A slow job leaves its lane to a new worker, so that it holds up no other job."""

    def __init__(self, module: str, environ: Mapping[str, str]) -> None:
        self._module = module
        self._environ = environ
        self._idle: list[_Worker] = []
        self._lanes = asyncio.Semaphore(QUICK_LANES)
        self._room = asyncio.Semaphore(runs_that_fit(MAX_WORKERS))

    async def ask(
        self, job: Json, seconds: float, on_idle: Callable[[], None] = lambda: None
    ) -> Json:
        """Raises WorkerFailed, or MachineBusy. `on_idle` is called while the job only sleeps."""
        async with self._room:
            lane = contextlib.ExitStack()
            await self._lanes.acquire()
            lane.callback(self._lanes.release)
            with lane:
                worker = await self._free_worker()
                timer = asyncio.get_running_loop().call_later(SLOW_SECONDS, lane.close)
                lane.callback(timer.cancel)
                answer = await worker.exchange(job | {"seconds": seconds}, seconds, on_idle)
                self._idle.append(worker)
                return answer

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().child.close()

    async def _free_worker(self) -> "_Worker":
        while self._idle:
            worker = self._idle.pop()
            if not worker.child.exited.is_set():
                return worker
            await worker.child.close()
        worker = await start_patiently(lambda: _Worker(self._module, self._environ), "a worker")
        await worker.exchange({}, BOOT_SECONDS, lambda: None)
        return worker


class _Worker:
    """One process, which takes one job at a time."""

    def __init__(self, module: str, environ: Mapping[str, str]) -> None:
        self._heard = bytearray()
        self._answered = asyncio.Event()
        argv = [sys.executable, "-P", "-m", module]
        self.child = Child(argv, Path(), environ, self._hear, lambda _: None)
        self.child.on_exit = self._answered.set

    async def exchange(self, job: Json, seconds: float, on_idle: Callable[[], None]) -> Json:
        """The worker is killed unless it answers."""
        self._heard.clear()
        self._answered.clear()
        try:
            self.child.send(json.dumps(job).encode() + b"\n")
            if not await ends_within(seconds, self._answered, self.child.pid, on_idle=on_idle):
                raise WorkerFailed(f"it did not finish within {seconds:g} s")
            try:
                answer: Json = json.loads(self._heard)
            except ValueError:
                raise WorkerFailed("its process ended without an answer") from None
            return answer
        except BaseException:
            await self.child.close()
            raise

    def _hear(self, data: bytes) -> None:
        self._heard += data
        if data.endswith(b"\n") or len(self._heard) > LONGEST_ANSWER:
            self._answered.set()
