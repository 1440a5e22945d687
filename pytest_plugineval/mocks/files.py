"""Reads `mocks/SERVER/TOOL.md`, `_server.md` and `_tools.json`."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ..errors import FileError
from ..files import read_json, read_text
from ..parsing.markdown import read_markdown
from ..parsing.validation import Form, Texts, validate
from ..parsing.yamlfile import Map, SourceLine
from ..subject.plugin import Plugin, plain_name
from ..text import Json
from .guards import Guard, parse_guards

_NAME = re.compile(r"[A-Za-z0-9_-]+")


class MockFile(Form):
    """The frontmatter of a mock."""

    type: Literal["fixed", "agent"] = "fixed"
    expect: dict[str, Any] | None = None
    error: bool | None = None
    tools: Texts | None = None
    abort_when: str | None = None


@dataclass(frozen=True)
class Mock:
    """A stand-in for one MCP tool. It is `declared` if a plugin of the arm has its server."""

    server: str  # the folder's name
    tool: str
    path: Path
    digest: str
    form: MockFile
    body: str
    guards: list[Guard]
    full_server: str = ""  # what stands between `mcp__` and the tool's name
    declared: bool = False
    description: str = ""
    schema: Json = field(default_factory=lambda: {"type": "object"})

    @property
    def name(self) -> str:
        return f"mcp__{self.full_server}__{self.tool}"


@dataclass(frozen=True)
class MockFolder:
    """What one `mocks/` folder holds."""

    mocks: list[Mock]
    listings: dict[tuple[str, str], Json]  # from _tools.json, by server and tool


def read_mock_folder(folder: Path) -> MockFolder:
    """Raises FileError or FileErrors. A folder that is not there holds nothing."""
    found = MockFolder([], {})
    for server in sorted(folder.iterdir()) if folder.is_dir() else ():
        if server.name.startswith(".") or not server.is_dir():
            continue
        for path in sorted(server.iterdir()):
            if path.name == "_tools.json":
                found.listings.update({(server.name, t["name"]): t for t in _read_listing(path)})
            elif path.suffix == ".md" and not path.name.startswith(".") and path.is_file():
                found.mocks.extend(_read_mock(path))
    return found


def combine(folders: Sequence[MockFolder], plugins: Sequence[Plugin]) -> list[Mock]:
    """A later folder's file replaces an earlier one's, and any TOOL.md beats any _server.md."""
    declared = {
        name: server.full_name
        for plugin in plugins
        for server in plugin.servers
        for name in (plain_name(server.name), server.full_name)
    }
    listings = {
        (declared.get(server, server), tool): listing
        for folder in folders
        for (server, tool), listing in folder.listings.items()
    }
    mocks = [mock for folder in folders for mock in folder.mocks]
    chosen = {}
    for mock in sorted(mocks, key=lambda each: each.path.name != "_server.md"):
        key = (declared.get(mock.server, mock.server), mock.tool)
        listing = listings.get(key, {})
        chosen[key] = replace(
            mock,
            full_server=key[0],
            declared=mock.server in declared,
            description=str(listing.get("description") or ""),
            schema=mock.schema | (listing.get("inputSchema") or {}),
        )
    return [chosen[key] for key in sorted(chosen)]


def _read_listing(path: Path) -> list[Json]:
    found = read_json(path)
    try:
        tools: list[Json] = found.get("result", found)["tools"]
        if all(type(t["name"]) is str and type(t.get("inputSchema", {})) is dict for t in tools):
            return tools
    except (AttributeError, KeyError, TypeError):
        pass
    raise FileError(path, 1, 'this must be {"tools": [{"name", "description", "inputSchema"}]}')


def _read_mock(path: Path) -> list[Mock]:
    front, body = read_markdown(path)
    front = front or Map(SourceLine(path, 1))
    form = validate(MockFile, front)
    is_server = path.name == "_server.md"
    is_agent = form.type == "agent"
    tools = (form.tools or []) if is_server else [path.stem]
    mistakes = [
        (
            is_agent and form.error is not None,
            "error",
            "an agent mock answers ERROR: itself; remove it",
        ),
        (is_agent and not body, "type", "an agent mock needs a body that says how to answer"),
        (not is_agent and form.abort_when, "abort_when", "this needs `type: agent`"),
        (is_server and not is_agent, "type", "_server.md needs `type: agent`"),
        (is_server and not tools, "tools", "_server.md needs `tools`, the names that it answers"),
        (form.tools and not is_server, "tools", "this belongs in _server.md; remove it"),
        (form.expect and len(tools) > 1, "expect", "this fits one tool; move it to that TOOL.md"),
    ]
    for made, key, problem in mistakes:
        if made:
            raise front.places.get(key, front.place).error(problem)
    for name in (path.parent.name, *tools):
        if not _NAME.fullmatch(name):
            raise FileError(path, 1, f"rename `{name}` to use only letters, digits, _ and -")
    guards = parse_guards(front["expect"]) if form.expect else []
    # Of the text, so that a recording still answers in a checkout with other line ends.
    digest = hashlib.sha256(read_text(path).encode()).hexdigest()
    return [Mock(path.parent.name, tool, path, digest, form, body, guards) for tool in tools]
