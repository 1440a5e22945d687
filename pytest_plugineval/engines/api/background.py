"""The tasks that go on beside a run's conversation: servers, hooks, commands and subagents."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class BackgroundTasks:
    """Tasks that end with the run, and whose failure is the run's."""

    def __init__(self) -> None:
        self.stoppable: dict[str, asyncio.Task[None]] = {}  # by the names that TaskStop takes
        self._group = asyncio.TaskGroup()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._ids = itertools.count(1)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Tasks may be started inside, and are cancelled at the end."""
        try:
            async with self._group:
                try:
                    yield
                finally:
                    for task in self._tasks:
                        task.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = self._group.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def next_id(self) -> int:
        """A number that nothing else in this run has, to name a task or a file by."""
        return next(self._ids)
