"""The `mcp` library's way to a stdio server.

Its own transport keeps a line that never ends, and logs a traceback for each one that is not JSON.
"""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import anyio
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from ...jsontext import parse_received
from ...processes.child import OUTPUT_LIMIT, Child, JsonLines, OutputBuffer
from ...processes.machine import start_patiently
from ...text import scrub

MOST_UNREAD = 10_000  # messages
EXIT_SECONDS = 1


@contextlib.asynccontextmanager
async def stdio(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], errors: OutputBuffer
) -> AsyncIterator[tuple[Any, Any]]:
    """Starts a server, and yields the streams from it and to it."""
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage](MOST_UNREAD)
    outgoing, unsent = anyio.create_memory_object_stream[SessionMessage](math.inf)
    lines = JsonLines()

    def receive(data: bytes) -> None:
        for line in lines.split(data):
            try:
                message = jsonrpc_message_adapter.validate_python(scrub(parse_received(line)))
                deliver.send_nowait(SessionMessage(message))
            except anyio.WouldBlock:
                child.kill()
            except ValueError:
                lines.skipped += len(line)
            except (anyio.BrokenResourceError, anyio.ClosedResourceError):
                pass
        if lines.unused > OUTPUT_LIMIT:
            child.kill()

    async def send() -> None:
        async for each in unsent:
            text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            child.send(f"{text}\n".encode())

    with deliver, incoming, outgoing, unsent:
        child = await start_patiently(
            lambda: Child(argv, cwd, env, receive, errors.add), "an MCP server"
        )
        child.on_exit = deliver.close
        sending = asyncio.create_task(send())
        try:
            yield incoming, outgoing
        finally:
            sending.cancel()
            child.send(b"", last=True)  # the end of its input asks a server to exit
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(child.exited.wait(), EXIT_SECONDS)
            finally:
                await child.close()
