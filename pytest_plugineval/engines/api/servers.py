"""Connects to a plugin's real MCP servers for the length of one run."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from typing import Any

from ...processes.child import OutputBuffer
from ...subject.plugin import Server
from ...text import Json, one_line
from ...workspace.workspace import Workspace
from ..assignment import Assignment
from .background import BackgroundTasks

START_SECONDS = 30


@dataclass
class Connection:
    """One real MCP server of one run."""

    server: Server
    config: Json
    client: Any = None  # stays None if the server does not start
    tools: list[Any] = field(default_factory=list)
    instructions: str | None = None
    errors: OutputBuffer = field(default_factory=lambda: OutputBuffer(lambda: None))
    failure: str = ""
    settled: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def name(self) -> str:
        return f"plugin:{self.server.plugin}:{self.server.name}"

    @property
    def state(self) -> Json:
        """For the trace's first line."""
        failed = {"status": "failed", "error": self.failure}
        return {"name": self.name} | ({"status": "connected"} if self.client else failed)


async def connect_all(assignment: Assignment, background: BackgroundTasks) -> list[Connection]:
    """Returns once each of the run's real servers has started, or has failed to."""
    connections = [Connection(server, config) for server, config in assignment.server_configs]
    for connection in connections:
        assignment.workspace.processes.expect_strays()
        background.start(_hold(assignment.workspace, connection))
    for connection in connections:
        await connection.settled.wait()
    return connections


async def _hold(workspace: Workspace, connection: Connection) -> None:
    """The library's contexts must be entered and left in one task, so each server gets its own."""
    try:
        async with contextlib.AsyncExitStack() as stack:
            with workspace.clock.paused():
                import mcp
            async with workspace.processes.slot(), asyncio.timeout(START_SECONDS):
                transport = await _transport(workspace, connection, stack)
                client = await stack.enter_async_context(mcp.Client(transport, mode="legacy"))
                cursor = None
                while client.server_capabilities.tools is not None:
                    page = await client.list_tools(cursor=cursor)
                    connection.tools += page.tools
                    cursor = page.next_cursor
                    if not cursor:
                        break
            connection.client = client
            connection.instructions = client.instructions
            connection.settled.set()
            await asyncio.Future()
    except Exception as error:  # as in Claude Code, the run goes on without the server
        connection.failure = one_line(connection.errors.take()[-300:] or _reason(error), 300)
    finally:
        connection.settled.set()


def _reason(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _reason(error.exceptions[0])
    return f"no answer in {START_SECONDS} s" if isinstance(error, TimeoutError) else str(error)


async def _transport(
    workspace: Workspace, connection: Connection, stack: contextlib.AsyncExitStack
) -> Any:
    import httpx2
    from mcp.client import sse, streamable_http

    from .stdio import stdio

    config = connection.config
    if config.get("type") == "sse":
        return sse.sse_client(config["url"], config.get("headers"))
    if "url" in config:
        http = httpx2.AsyncClient(headers=config.get("headers"), timeout=None)
        await stack.enter_async_context(http)
        return streamable_http.streamable_http_client(config["url"], http_client=http)
    argv = [config["command"], *map(str, config.get("args", []))]
    return stdio(argv, workspace.folders.work, workspace.env | config["env"], connection.errors)
