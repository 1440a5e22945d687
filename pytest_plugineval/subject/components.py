"""A plugin's skills, commands and agents."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..parsing.yamlfile import Map
from ..settings import split_tools
from .hooks import Hook


def text(front: Map, key: str) -> str:
    """A frontmatter value as it was typed; empty if it is absent."""
    value = front.typed.get(key)
    return " ".join(map(str, value)) if isinstance(value, list) else str(value or "").strip()


def switch(front: Map, key: str, default: bool = False) -> bool:
    """A frontmatter value as yes or no."""
    word = text(front, key).lower()
    return word in ("true", "yes", "on", "1") if word else default


def words(front: Map, key: str) -> list[str] | None:
    """A frontmatter value as a list of tools or names; None if it is absent."""
    value: Any = front.typed.get(key)
    if value is None:
        return None
    return split_tools(" ".join(map(str, value)) if isinstance(value, list) else str(value))


@dataclass(frozen=True)
class Skill:
    """A command is a skill with no folder of its own."""

    id: str  # plugin:folder
    plugin: str
    path: Path
    front: Map
    body: str
    hooks: list[Hook]
    is_command: bool = False

    @property
    def name(self) -> str:
        return text(self.front, "name")

    @property
    def summary(self) -> str:
        parts = [text(self.front, "description"), text(self.front, "when_to_use")]
        return " ".join(" - ".join(filter(None, parts)).split())

    @property
    def model_may_invoke(self) -> bool:
        return not switch(self.front, "disable-model-invocation")

    @property
    def user_may_invoke(self) -> bool:
        return switch(self.front, "user-invocable", default=True)

    @property
    def has_powers(self) -> bool:
        return any(self.front.get(key) for key in ("allowed-tools", "disallowed-tools", "hooks"))

    @property
    def aliases(self) -> list[str]:
        return [self.id, f"{self.plugin}:{self.name}", self.name] if self.name else [self.id]


def find_skill(skills: list[Skill], name: str) -> Skill | None:
    """The skill that a name means: by its id, or else by an alias."""
    name = name.strip().removeprefix("/")
    exact = (skill for skill in skills if skill.id == name)
    return next(exact, None) or next((skill for skill in skills if name in skill.aliases), None)


@dataclass(frozen=True)
class Agent:
    """A kind of subagent: a plugin's, or one that is built in."""

    id: str  # plugin:[subfolder:]name
    description: str
    prompt: str
    plugin: str | None = None
    tools: list[str] | None = None  # None inherits all
    disallowed_tools: tuple[str, ...] = ()
    model: str | None = None
    effort: str | None = None
    skills: tuple[str, ...] = ()
    max_turns: int | None = None

    def answers_to(self, name: str) -> bool:
        """Whether `name` is its id, with or without the plugin and folders before it."""
        return f":{self.id}".endswith(f":{name}")

    @classmethod
    def from_file(cls, plugin: str, segments: list[str], front: Map, body: str) -> "Agent":
        turns = text(front, "maxTurns")
        tools = words(front, "tools")
        return cls(
            id=":".join([plugin, *segments[:-1], text(front, "name") or segments[-1]]),
            description=" ".join(text(front, "description").split()),
            prompt=body,
            plugin=plugin,
            tools=None if tools == ["*"] else tools,
            disallowed_tools=tuple(words(front, "disallowedTools") or ()),
            model=text(front, "model") or None,
            effort=text(front, "effort") or None,
            skills=tuple(words(front, "skills") or ()),
            max_turns=int(turns) if turns.isdecimal() else None,
        )
