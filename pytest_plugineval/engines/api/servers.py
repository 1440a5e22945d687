"""Connects to a plugin's real MCP servers for the length of one run."""

import asyncio
import contextlib
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from ...errors import SetupError
from ...files import MIB
from ...processes.child import OUTPUT_LIMIT, OutputBuffer
from ...processes.machine import MachineBusy, is_shortage, says_shortage
from ...subject.plugin import Server
from ...text import Json, one_line
from ...workspace.workspace import Workspace
from ..assignment import Assignment
from .background import BackgroundTasks

START_SECONDS = 30

# A server's own words for a machine that has run out of something.
_EXHAUSTED = re.compile(
    r"[Tt]oo many open files|Cannot allocate memory|No space left|start new thread"
    r"|\b(EMFILE|ENFILE|ENOMEM|ENOSPC|MemoryError)\b"
)

Mode = Literal["auto", "legacy"]

# The servers that have turned out to speak an older revision. Later runs do not ask them for the
# newest, since some exit at the question, and some take it in silence until the library gives up.
_older_servers: set[str] = set()


@dataclass
class Connection:
    """One real MCP server of one run."""

    server: Server
    config: Json
    client: Any = None  # stays None if the server does not start
    tools: list[Any] = field(default_factory=list)
    untyped: set[str] = field(default_factory=set)  # tools whose schema is not an object's
    instructions: str | None = None
    errors: OutputBuffer = field(default_factory=lambda: OutputBuffer(lambda: None))
    has_overflowed: bool = False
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

    async def screen(self, message: Any, send: Any) -> Any:
        """Takes out of a list the tools over which the library would refuse all of it."""
        result = await send(message)
        if message.method != "tools/list":
            return result
        tools = []
        for tool in result.get("tools") or []:
            schema = tool.get("inputSchema")
            if isinstance(schema, dict) and schema.get("type") == "object":
                tools.append(tool)
            else:
                self.untyped.add(str(tool.get("name")))
        return result | {"tools": tools}

    def explain(self, error: BaseException) -> str:
        """Why the server failed. Raises MachineBusy if the machine is the cause."""
        if self.has_overflowed:
            self.has_overflowed = False
            return f"it sent a message of over {OUTPUT_LIMIT // MIB} MB"
        error = _innermost(error)
        printed = self.errors.take()
        last_words = f"{error} {error.__cause__ or ''} {printed[-2000:]}"
        if is_shortage(error) or says_shortage(last_words) or _EXHAUSTED.search(last_words):
            detail = one_line(printed[-200:] or str(error))
            raise MachineBusy(f"the MCP server {self.name} had no room to run ({detail})")
        reason = str(error) or type(error).__name__
        return reason if self.client else one_line(printed[-300:] or reason, 300)


async def connect_all(assignment: Assignment, background: BackgroundTasks) -> list[Connection]:
    """Returns once each of the run's real servers has started, or has failed to."""
    workspace = assignment.workspace
    connections = [Connection(server, config) for server, config in assignment.server_configs]
    for connection in connections:
        workspace.processes.expect_strays()
        background.start(_hold(workspace, connection))
    for connection in connections:
        with workspace.clock.paused():  # how long a start takes depends on the machine's load
            await connection.settled.wait()
    return connections


async def _hold(workspace: Workspace, connection: Connection) -> None:
    """Starts a server, at the second try if need be, and keeps it until the run ends.

    The library's contexts must be entered and left in one task, so each server gets its own.
    """
    seconds = START_SECONDS
    mode: Mode | None = None
    for is_last in (False, True):
        try:
            async with contextlib.AsyncExitStack() as stack:
                async with workspace.processes.slot():
                    mode = mode or ("legacy" if connection.name in _older_servers else "auto")
                    await _connect(workspace, connection, stack, mode, seconds)
                connection.settled.set()
                await asyncio.Future()
        except Exception as error:
            if connection.client:
                return  # it broke off later, which its calls will report
            if isinstance(_innermost(error), TimeoutError):
                if is_last:
                    raise SetupError(
                        f"the MCP server {connection.name} gave no answer in {seconds:g} s; "
                        "try its command, or lower --eval-concurrency if the machine is busy"
                    ) from None
                seconds *= 2
            elif is_last:  # as in Claude Code, the run goes on without the server
                connection.failure = connection.explain(error)
            else:
                connection.errors.take()
                mode = "legacy" if mode == "auto" else "auto"
    connection.settled.set()


async def _connect(
    workspace: Workspace,
    connection: Connection,
    stack: contextlib.AsyncExitStack,
    mode: Mode,
    seconds: float,
) -> None:
    import mcp

    transport = _transport(workspace, connection)
    tools = []
    async with asyncio.timeout(seconds):
        client = await stack.enter_async_context(
            mcp.Client(transport, mode=mode, middleware=[connection.screen])
        )
        cursor = None
        while client.server_capabilities.tools is not None:
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            cursor = page.next_cursor
            if not cursor:
                break
    if client.session.initialize_result:
        _older_servers.add(connection.name)
    else:
        _older_servers.discard(connection.name)
    connection.client = client
    connection.tools = tools
    connection.instructions = client.instructions


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _transport(workspace: Workspace, connection: Connection) -> Any:
    from .remote import remote
    from .stdio import stdio

    def on_overflow() -> None:
        connection.has_overflowed = True

    config = connection.config
    if "url" in config:
        return remote(config, on_overflow)
    argv = [config["command"], *map(str, config.get("args", []))]
    return stdio(argv, workspace.folders.work, workspace.env | config["env"], connection.errors)
