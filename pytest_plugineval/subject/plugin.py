"""A plugin as loaded: what it offers, and the variables that its text may use."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..text import Json, as_text
from .components import Agent, Skill
from .hooks import Hook
from .manifest import Manifest


def plain_name(name: str) -> str:
    """A name as it stands in an MCP tool's."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


@dataclass(frozen=True)
class Server:
    """An MCP server that a plugin declares."""

    plugin: str
    name: str
    config: Json

    @property
    def full_name(self) -> str:
        """What stands between `mcp__` and a tool's name."""
        return plain_name(f"plugin_{self.plugin}_{self.name}")


@dataclass(eq=False)
class Plugin:
    """A plugin, a lone skill or a folder of skills."""

    root: Path
    name: str
    version: str | None = None
    problem: str | None = None  # why it cannot be loaded
    manifest: Manifest | None = None
    copied_from: Path | None = None
    skills: list[Skill] = field(default_factory=list)  # of two with one id, the first counts
    agents: list[Agent] = field(default_factory=list)
    hooks: list[Hook] = field(default_factory=list)
    servers: list[Server] = field(default_factory=list)
    styles: list[str] = field(default_factory=list)  # those that it forces
    lead_agent: str | None = None
    options: Json = field(default_factory=dict)  # the manifest's userConfig
    is_skill_folder: bool = False  # a bare folder of skills, which Claude Code cannot load as is
    is_project: bool = False  # a project's .claude/skills, whose ids have no plugin's name
    unsupported: list[str] = field(default_factory=list)  # by the api engine
    warnings: list[str] = field(default_factory=list)

    @property
    def origin(self) -> Path:
        """The user's own folder, even if it was read from a copy."""
        return self.copied_from or self.root

    @property
    def entry(self) -> Json | None:
        """The entry of a marketplace that stands in for its manifest."""
        return self.manifest.fields if self.manifest and self.manifest.keys else None

    @property
    def all_hooks(self) -> list[Hook]:
        return self.hooks + [hook for skill in self.skills for hook in skill.hooks]

    def option_values(self, given: Mapping[str, Any]) -> dict[str, str]:
        values = {
            key: given.get(key, option.get("default")) for key, option in self.options.items()
        }
        return {key: as_text(value) for key, value in values.items() if value is not None}


def fill(text: str, variables: Mapping[str, str]) -> str:
    """Fills in `${NAME}` for known names, and leaves the rest as written."""
    return re.sub(r"\$\{([\w.]+)\}", lambda found: variables.get(found[1], found[0]), text)
