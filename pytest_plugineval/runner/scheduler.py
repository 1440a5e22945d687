"""Runs coroutines concurrently on an event loop in a background thread."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

T = TypeVar("T")
# After this long in graders that cost nothing, a run gives its place to the next.
FREE_GRADING_SECONDS = 0.5


@dataclass(eq=False)
class Job(Generic[T]):
    """A piece of work for the scheduler, and its eventual result."""

    work: Callable[[Callable[[], None]], Coroutine[Any, Any, T]]
    """Is given a function to call once it will ask no model anything more."""
    if_stopped: Callable[[], T]
    """Gives the result, or raises, if the work is cancelled or never begins."""
    future: Future[T] = field(default_factory=Future)

    def settle(self, result: Callable[[], T]) -> None:
        """Completes the future with what `result` returns or raises, unless it is complete."""
        if self.future.done():
            return
        try:
            self.future.set_result(result())
        except Exception as error:
            self.future.set_exception(error)


class Scheduler:
    """Runs up to `concurrency` jobs at once, in order. Call its methods from any other thread."""

    def __init__(self, concurrency: int, on_close: Callable[[], Awaitable[None]]) -> None:
        self.concurrency = concurrency
        self._on_close = on_close
        self._waiting: deque[Job[Any]] = deque()
        self._running: dict[Job[Any], asyncio.Task[Any]] = {}
        self._has_work = asyncio.Event()
        self._stopping = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="plugineval", daemon=True)
        self._lock = threading.RLock()

    def submit(self, jobs: Sequence[Job[Any]]) -> None:
        """Queues jobs behind those that wait already."""
        with self._lock:
            self._waiting.extend(jobs)
            if self._loop.is_closed() or self._stopping.is_set():
                self.close()
                return
            if not self._thread.ident:
                self._thread.start()
            self._loop.call_soon_threadsafe(self._has_work.set)

    def withdraw(self, job: Job[Any]) -> None:
        """Stops a job that nobody waits for any more."""
        with self._lock:
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._withdraw, job)

    def call_soon(self, function: Callable[[], None]) -> None:
        """Has the loop's thread call a function, unless the scheduler is closed."""
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function)

    def stop_soon(self) -> None:
        """Cancels all work without waiting. Unlike `close`, a job may call this."""
        if threading.current_thread() is self._thread:
            self._stopping.set()
        elif not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._stopping.set)

    def close(self) -> None:
        """Cancels all work, and returns once its processes and folders are gone."""
        with self._lock:
            if not self._thread.ident:
                self._thread.start()  # `on_close` needs the loop
            self.stop_soon()
            self._thread.join()
            self._loop.close()
            self._abandon_waiting()

    def _serve(self) -> None:
        self._loop.run_until_complete(self._main())
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())

    async def _main(self) -> None:
        dispatcher = asyncio.create_task(self._dispatch())
        await self._stopping.wait()
        tasks = [dispatcher, *self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        self._abandon_waiting()
        await self._on_close()

    async def _dispatch(self) -> None:
        places = asyncio.Semaphore(self.concurrency)
        while True:
            await places.acquire()
            job = await self._next_job()
            if self._stopping.is_set():
                job.settle(job.if_stopped)
                return
            self._start(job, places)
            # Lets early runs send their requests while later ones are still being set up.
            await asyncio.sleep(0)

    async def _next_job(self) -> Job[Any]:
        while True:
            while self._waiting:
                job = self._waiting.popleft()
                if not job.future.done():
                    return job
            self._has_work.clear()
            await self._has_work.wait()

    def _start(self, job: Job[Any], places: asyncio.Semaphore) -> None:
        place = contextlib.ExitStack()  # closing it twice frees the place once
        place.callback(places.release)

        def when_paid() -> None:
            self._loop.call_later(FREE_GRADING_SECONDS, place.close)

        def when_done(task: asyncio.Task[Any]) -> None:
            del self._running[job]
            job.settle(job.if_stopped if task.cancelled() else task.result)
            place.close()

        self._running[job] = asyncio.create_task(job.work(when_paid))
        self._running[job].add_done_callback(when_done)

    def _withdraw(self, job: Job[Any]) -> None:
        if job in self._running:
            self._running[job].cancel()
        else:
            job.settle(job.if_stopped)

    def _abandon_waiting(self) -> None:
        while self._waiting:
            job = self._waiting.popleft()
            job.settle(job.if_stopped)
