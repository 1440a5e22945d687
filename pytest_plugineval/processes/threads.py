"""Blocking work, done off the event loop."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_own_thread(function: Callable[..., T], *args: object) -> T:
    """For work that may go on long after anybody waits for it.

    Unlike one of the loop's few threads, it holds up neither other runs nor the end of the process.
    """
    future: Future[T] = Future()

    def call() -> None:
        with contextlib.suppress(Exception):  # the future may have been cancelled meanwhile
            try:
                future.set_result(function(*args))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return await asyncio.wrap_future(future)


async def in_thread(function: Callable[..., T], *args: object) -> T:
    """For work on a run's folder. A cancellation waits for it, or the folder would vanish."""
    future = asyncio.get_running_loop().run_in_executor(None, function, *args)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.wait([future])
        raise
