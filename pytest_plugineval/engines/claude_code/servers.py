"""A run's MCP servers: mocks in this process, and the real ones that it may start."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from claude_agent_sdk import McpSdkServerConfig
from mcp import types
from mcp.server import Server

from ...errors import ToolError
from ...mocks.files import Mock
from ...mocks.responder import Responder
from ...text import Json, map_strings
from ..assignment import Assignment


def mock_servers(responder: Responder, fail: Callable[[Exception], None]) -> dict[str, Any]:
    """An in-process server for each mocked one. `fail` is told of what ends the run."""
    by_server: dict[str, list[Mock]] = defaultdict(list)
    for mock in responder.mocks.values():
        by_server[mock.full_server].append(mock)
    return {name: _serve(name, mocks, responder, fail) for name, mocks in by_server.items()}


def _serve(
    name: str, mocks: list[Mock], responder: Responder, fail: Callable[[Exception], None]
) -> McpSdkServerConfig:
    """Not the SDK's helper, which would enforce each tool's schema."""

    async def list_tools(_: Any, __: Any) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(name=mock.tool, description=mock.description, input_schema=mock.schema)
                for mock in mocks
            ]
        )

    async def call_tool(_: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            output = await responder.answer(f"mcp__{name}__{call.name}", call.arguments or {})
        except Exception as error:
            if not isinstance(error, ToolError):  # an abort or an outage, which ends the run
                fail(error)
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        return types.CallToolResult(content=[types.TextContent(text=output)])

    server: Server[Any] = Server(name, on_list_tools=list_tools, on_call_tool=call_tool)
    return {"type": "sdk", "name": name, "instance": server}


def configuration(assignment: Assignment) -> Json:
    """Claude Code starts no plugin's server by itself, so each real one is named here."""
    # Claude Code would fill in what is left from its own variables, the key among them.
    real = {
        server.full_name: map_strings(config, lambda text: re.sub(r"\$\{(\w+)\}", r"$\1", text))
        for server, config in assignment.server_configs
    }
    mocked = {mock.full_server for mock in assignment.mocks.mocks.values()}
    ours = {name: {"type": "sdk", "name": name} for name in sorted(mocked)}
    return {"mcpServers": real | ours}
