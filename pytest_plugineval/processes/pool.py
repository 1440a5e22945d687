"""Hands JSON jobs to worker processes, and kills a worker whose job outlasts its limit."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Mapping

from ..text import Json

QUICK_LANES = 2
MAX_WORKERS = 32
SLOW_SECONDS = 0.25
BOOT_SECONDS = 120


class WorkerFailed(Exception):
    """The worker died or ran out of time."""


class Pool:
    """A slow job leaves its lane to a new worker, so that it holds up no other job."""

    def __init__(self, module: str, environ: Mapping[str, str]) -> None:
        self._module = module
        self._environ = environ
        self._idle: list[Process] = []
        self._lanes = asyncio.Semaphore(QUICK_LANES)
        self._room = asyncio.Semaphore(MAX_WORKERS)

    async def ask(self, job: Json, seconds: float) -> Json:
        async with self._room:
            lane = contextlib.ExitStack()
            await self._lanes.acquire()
            lane.callback(self._lanes.release)
            with lane:
                worker = self._idle.pop() if self._idle else await self._start()
                timer = asyncio.get_running_loop().call_later(SLOW_SECONDS, lane.close)
                lane.callback(timer.cancel)
                answer = await _exchange(worker, job | {"seconds": seconds}, seconds)
                self._idle.append(worker)
                return answer

    async def close(self) -> None:
        while self._idle:
            await _kill(self._idle.pop())

    async def _start(self) -> Process:
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", self._module),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env=self._environ,
            start_new_session=True,
            limit=2**26,
        )
        await _exchange(worker, {}, BOOT_SECONDS)
        return worker


async def _exchange(worker: Process, job: Json, seconds: float) -> Json:
    assert worker.stdin
    assert worker.stdout
    try:
        async with asyncio.timeout(seconds):
            worker.stdin.write(json.dumps(job).encode() + b"\n")
            answer: Json = json.loads(await worker.stdout.readline())
            return answer
    except BaseException as error:
        await _kill(worker)
        if isinstance(error, TimeoutError):
            raise WorkerFailed(f"it did not finish within {seconds:g} s") from None
        if isinstance(error, ValueError):
            raise WorkerFailed("its process ended without an answer") from None
        raise


async def _kill(worker: Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(worker.pid, signal.SIGKILL)
    await worker.wait()
