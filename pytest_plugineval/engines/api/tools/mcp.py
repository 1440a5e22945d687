"""MCP tools: the mocked ones and those of real servers."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ....errors import ToolError
from ....media import PDF, MediaError, block_of_base64, is_media
from ....mocks.responder import Responder
from ....mocks.schemas import offered
from ....subject.plugin import plain_name
from ....text import Json, compact, cut_middle
from ....transcript import text_block, text_of
from ..servers import Connection
from ..tokens import MOST_RESULT_TOKENS, estimate
from .base import Denied, PreparedCall, Tool, ToolContext, ToolResult
from .overflow import set_aside

# In characters. Claude Code, too, moves a longer result to a file, and cuts a longer error.
LONGEST_RESULT = 50_000
LONGEST_ERROR = 10_000


@dataclass(frozen=True)
class McpTool:
    """A tool of a mocked or a real server."""

    definition: Json
    call: Callable[[Json, ToolContext], Awaitable[ToolResult]]

    def prepare(self, given: Json) -> PreparedCall:
        return partial(self.call, given)


def mock_tools(responder: Responder, warn: Callable[[str], None]) -> dict[str, Tool]:
    """The mocked tools, by name."""

    async def call(name: str, given: Json, context: ToolContext) -> ToolResult:
        try:
            output = await responder.answer(name, given)
        except ToolError as error:
            raise _failure(str(error)) from None
        shown = text_of(_capped([text_block(output)], context))
        return ToolResult(shown if shown.strip() else "", [text_block(output)])

    mocks = responder.mocks.values()
    definitions = [offered(mock.name, mock.description, mock.schema, warn) for mock in mocks]
    return {
        each["name"]: McpTool(each, partial(call, each["name"])) for each in definitions if each
    }


def server_tools(connections: Sequence[Connection], warn: Callable[[str], None]) -> dict[str, Tool]:
    """The tools of the servers that started, by name."""
    tools: dict[str, Tool] = {}
    for each in connections:
        for name in sorted(each.untyped):
            warn(f'the tool {name} of {each.name} was left out: its schema needs "type": "object"')
        for tool in each.tools if each.client else ():
            name = f"mcp__{each.server.full_name}__{plain_name(tool.name)}"
            definition = offered(name, tool.description, tool.input_schema, warn)
            if definition:
                tools[name] = McpTool(definition, partial(_call_server, each, tool.name, name))
    return tools


async def _call_server(
    connection: Connection, tool: str, name: str, given: Json, context: ToolContext
) -> ToolResult:
    if not context.workspace.grants.allows_mcp(name):
        raise Denied(f"{name} was not granted in this run; it needs --eval-allow-tools {name}")
    try:
        answer = await connection.client.call_tool(tool, given)
    except Exception as error:  # whatever a server does wrong is the model's to deal with
        raise _failure(f"The server failed: {connection.explain(error)}") from None
    if all(part.type == "text" for part in answer.content):
        content = _blocks(answer.content)
    else:
        content = await context.compute(lambda: _blocks(answer.content))
    structured = answer.structured_content
    if answer.is_error:
        raise _failure(text_of(content) or ("" if structured is None else compact(structured)))
    if structured is not None:  # Claude Code shows it in place of the text
        content = [*filter(is_media, content), text_block(compact(structured))]
    return ToolResult(_capped(content, context), content)


def _failure(message: str) -> ToolError:
    return ToolError(cut_middle(message, LONGEST_ERROR // 2, LONGEST_ERROR // 2))


def _blocks(parts: Sequence[Any]) -> list[Json]:
    content = map(_block, parts)
    return [block for block in content if is_media(block) or block["text"].strip()]


def _block(part: Any) -> Json:
    inner = getattr(part, "resource", part)
    if hasattr(inner, "text"):
        return text_block(inner.text)
    label = f"{part.type} {getattr(inner, 'uri', '')}".strip()
    kind = getattr(inner, "mime_type", None) or ""
    encoded = getattr(inner, "data", None) or getattr(inner, "blob", None)
    if encoded and (part.type == "image" or kind.startswith(("image/", PDF))):
        try:
            return block_of_base64(encoded)
        except MediaError as error:
            return text_block(f"(The {label} that the server sent {error}.)")
    return text_block(f"({label})")


def _capped(content: list[Json], context: ToolContext) -> list[Json]:
    """The result within the cap: long text is moved to a file, and surplus images are left out."""
    text = text_of(content)
    if len(text) > LONGEST_RESULT or estimate(text) > MOST_RESULT_TOKENS:
        content = [text_block(set_aside(context, text)), *filter(is_media, content)]
    room = MOST_RESULT_TOKENS - estimate(text_of(content))
    kept = []
    for block in content:
        if is_media(block):
            room -= estimate(block)
        if room >= 0 or not is_media(block):
            kept.append(block)
    if len(kept) < len(content):
        kept.append(text_block(f"({len(content) - len(kept)} more attachments did not fit.)"))
    return kept
