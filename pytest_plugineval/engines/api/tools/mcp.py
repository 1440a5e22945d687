"""MCP tools: the mocked ones and those of real servers."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ....errors import ToolError
from ....mocks.responder import Responder
from ....subject.plugin import plain_name
from ....text import Json, compact, cut_middle
from ....transcript import text_block, text_of
from ..servers import Connection
from .base import PreparedCall, Refused, Tool, ToolContext, ToolResult

LONGEST_RESULT = 100_000


@dataclass(frozen=True)
class McpTool:
    """A tool of a mocked or a real server."""

    definition: Json
    call: Callable[[Json, ToolContext], Awaitable[ToolResult]]

    def prepare(self, given: Json) -> PreparedCall:
        return partial(self.call, given)


def _definition(name: str, description: str | None, schema: Json) -> Json:
    return {"name": name, "description": description or "", "input_schema": schema}


def mock_tools(responder: Responder) -> dict[str, Tool]:
    """The mocked tools, by name."""

    async def call(name: str, given: Json, context: ToolContext) -> ToolResult:
        output = await responder.answer(name, given)
        return ToolResult(output if output.strip() else "", [text_block(output)])

    return {
        name: McpTool(_definition(name, mock.description, mock.schema), partial(call, name))
        for name, mock in responder.mocks.items()
    }


def server_tools(connections: Sequence[Connection]) -> dict[str, Tool]:
    """The tools of the servers that started, by name."""
    tools: dict[str, Tool] = {}
    for each in connections:
        for tool in each.tools if each.client else ():
            name = f"mcp__{each.server.full_name}__{plain_name(tool.name)}"
            definition = _definition(name, tool.description, tool.input_schema)
            tools[name] = McpTool(definition, partial(_call_server, each.client, tool.name, name))
    return tools


async def _call_server(
    client: Any, tool: str, name: str, given: Json, context: ToolContext
) -> ToolResult:
    if not context.workspace.grants.allows_mcp(name):
        raise Refused(f"{name} was not granted in this run; it needs --eval-allow-tools {name}")
    try:
        answer = await client.call_tool(tool, given)
    except Exception as error:  # whatever a server does wrong is the model's to deal with
        raise ToolError(f"The server failed: {error}") from None
    content = [block for block in map(_block, answer.content) if block]
    if not content and answer.structured_content is not None:
        content = [text_block(compact(answer.structured_content))]
    if answer.is_error:
        raise ToolError(text_of(content))
    return ToolResult(content)


def _block(content: Any) -> Json | None:
    if content.type == "image" and re.fullmatch("image/(png|jpeg|gif|webp)", content.mime_type):
        source = {"type": "base64", "media_type": content.mime_type, "data": content.data}
        return {"type": "image", "source": source}
    inner = getattr(content, "resource", content)
    text = getattr(inner, "text", f"({content.type} {getattr(inner, 'uri', '')})")
    return text_block(cut_middle(text, LONGEST_RESULT, 1000)) if text.strip() else None
