"""A run's MCP servers: mocks in this process, and the real ones that it may start."""

import re
from collections.abc import Callable
from typing import Any

from claude_agent_sdk import McpSdkServerConfig
from mcp import types
from mcp.server import Server

from ...errors import ToolError
from ...mocks.responder import Responder
from ...mocks.schemas import offered
from ...text import Json, map_strings
from ..assignment import Assignment
from .listener import Fail
from .stand_ins import SERVER_MARK
from .strands import Strands


def mock_servers(
    assignment: Assignment, strands: Strands, warn: Callable[[str], None], fail: Fail
) -> dict[str, Any]:
    """An in-process server for each mocked one. `fail` is told of what ends the run."""
    by_server: dict[str, list[types.Tool]] = {}
    for name, mock in assignment.mocks.mocks.items():
        tools = by_server.setdefault(mock.full_server, [])
        definition = offered(name, mock.description, mock.schema, warn)
        if definition:
            tools.append(types.Tool(**definition | {"name": mock.tool}))
    return {
        name: _serve(name, tools, assignment.mocks, strands, fail)
        for name, tools in by_server.items()
    }


def _serve(
    name: str, tools: list[types.Tool], responder: Responder, strands: Strands, fail: Fail
) -> McpSdkServerConfig:
    """Not the SDK's helper, which would enforce each tool's schema."""

    async def list_tools(_: Any, __: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(_: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            with strands.aside():
                tool = f"mcp__{name}__{call.name}"
                output = await responder.answer(tool, call.arguments or {})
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
    for name, config in real.items():
        if "command" in config:
            config["env"] = config.get("env", {}) | {SERVER_MARK: name}
    mocked = {mock.full_server for mock in assignment.mocks.mocks.values()}
    ours = {name: {"type": "sdk", "name": name} for name in sorted(mocked)}
    return {"mcpServers": real | ours}
