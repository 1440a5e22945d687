"""A server on loopback that lives for as long as one Claude Code process."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from ...errors import SetupError
from ...files import MIB

T = TypeVar("T")
Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]
Fail = Callable[[Exception], None]


class HungUp(Exception):
    """The other end closed the connection before it had its answer."""


@contextlib.asynccontextmanager
async def listening(serve: Serve, fail: Fail) -> AsyncIterator[int]:
    """Yields the port. Each connection is served once, and `fail` is told of what that raises."""
    tasks: set[asyncio.Task[None]] = set()

    async def attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await serve(reader, writer)
        except (HungUp, asyncio.IncompleteReadError, asyncio.LimitOverrunError, ConnectionError):
            pass
        except OSError as error:
            fail(SetupError(f"this machine could not serve Claude Code: {error}"))
        except Exception as error:
            fail(error)

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(attend(reader, writer))
        tasks.add(task)
        task.add_done_callback(tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    server = await asyncio.start_server(accept, "127.0.0.1", 0, limit=64 * MIB)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def while_connected(work: Coroutine[Any, Any, T], reader: asyncio.StreamReader) -> T:
    """The result of `work`, unless the other end goes away: that cancels it, and raises HungUp."""
    working = asyncio.create_task(work)
    gone = asyncio.create_task(reader.read())
    try:
        await asyncio.wait([working, gone], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HungUp
        return working.result()
    finally:
        working.cancel()
        gone.cancel()
        await asyncio.gather(working, gone, return_exceptions=True)
