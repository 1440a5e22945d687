"""A plugin's skills, commands and agents."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..parsing.yamlfile import Map
from ..settings import split_tools
from .hooks import Hook

EFFORTS = ("low", "medium", "high", "xhigh", "max")
LONGEST_SUMMARY = 1536

_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u200b\u2028\u2029\ufeff]+")


def text(front: Map, key: str) -> str:
    """A frontmatter value as JavaScript would write it; empty if it is absent."""
    value = front.get(key)
    return ",".join(map(_scalar, value if isinstance(value, list) else [value])).strip()


def _scalar(value: Any) -> str:
    if isinstance(value, bool | float):
        return str(value).lower().removesuffix(".0")
    return str(value) if isinstance(value, str | int) else ""


def description_in(front: Map) -> str:
    """Empty unless it is a single value: Claude Code passes over `[a, b]`."""
    return _scalar(front.get("description")).strip()


def model_in(front: Map) -> str | None:
    """The model that a part asks for, unless it inherits one."""
    model = text(front, "model")
    return None if model.lower() in ("", "inherit") else model


def effort_in(front: Map) -> str | None:
    """The effort that a part asks for, if it is one."""
    effort = text(front, "effort").lower()
    return effort if effort in (*EFFORTS, "med") or effort.isdecimal() else None


def switch(front: Map, key: str, default: bool = False) -> bool:
    """A frontmatter value as yes or no."""
    word = text(front, key).lower()
    return word in ("true", "yes", "on", "1") if word else default


def words(front: Map, key: str) -> list[str] | None:
    """A frontmatter value as a list of tools or names; None if it is absent."""
    return None if front.get(key) is None else split_tools(text(front, key))


@dataclass(frozen=True)
class Skill:
    """A skill, or a command, which is a skill with no folder of its own."""

    id: str  # plugin:folder
    plugin: str
    path: Path
    front: Map
    body: str
    hooks: list[Hook]
    is_command: bool = False
    among_commands: bool = False  # also true of a SKILL.md under commands/

    @property
    def name(self) -> str:
        return text(self.front, "name")

    @cached_property
    def summary(self) -> str:
        """All that it says of when to use it, as the model would read it; empty if nothing."""
        description = description_in(self.front)
        when = text(self.front, "when_to_use")
        if not description and (when or self.id == self.bare_id):
            description = self._first_line
        whole = _INVISIBLE.sub(" ", " - ".join(filter(None, [description, when])))
        return whole.replace("<", "&lt;").replace(">", "&gt;")

    @property
    def _first_line(self) -> str:
        line = re.sub(r"^#+\s+", "", self.body.partition("\n")[0]).strip()
        return line if len(line) <= 100 else f"{line[:97]}..."

    @property
    def own_folder(self) -> Path | None:
        """The folder that the model is told of. Nothing under commands/ has one."""
        return None if self.is_command or self.among_commands else self.path.parent

    @property
    def heading(self) -> str:
        """What stands before its text. Trace graders match these words."""
        return f"Base directory for this skill: {self.own_folder}\n\n" if self.own_folder else ""

    @property
    def bare_id(self) -> str:
        """Without the plugin's name, which a project's own skill never has."""
        return self.id.removeprefix(f"{self.plugin}:")

    @property
    def model_may_invoke(self) -> bool:
        return not switch(self.front, "disable-model-invocation")

    @property
    def user_may_invoke(self) -> bool:
        return switch(self.front, "user-invocable", default=True)

    @property
    def has_powers(self) -> bool:
        return any(self.front.get(key) for key in ("allowed-tools", "disallowed-tools", "hooks"))

    @cached_property
    def alias(self) -> str | None:
        """The second id that its frontmatter's `name` gives it."""
        name = self.name.removeprefix(f"{self.plugin}:")
        alias = "".join([*self.id.rpartition(":")[:2], name])
        return alias if alias != self.id and re.fullmatch(r"[\w.:-]+", name, re.ASCII) else None

    @property
    def aliases(self) -> list[str]:
        """Every name by which it may be called."""
        return list(dict.fromkeys(filter(None, [self.id, self.alias, self.name])))


def in_loaded_order(skills: Sequence[Skill]) -> list[Skill]:
    """A project's skills, then the commands of every plugin, then their skills."""
    return sorted(skills, key=lambda skill: (skill.id != skill.bare_id, not skill.among_commands))


def find_skill(skills: Sequence[Skill], name: str, *, by_user: bool = False) -> Skill | None:
    """The skill that a name means: by its id, its alias, or a bare name that no listed one shares.

    One that the caller may not invoke is found last, so that the caller can be told why not.
    """
    name = name.strip().removeprefix("/")
    usable: dict[str, Skill] = {}
    for skill in in_loaded_order(skills):
        if skill.user_may_invoke if by_user else skill.model_may_invoke:
            usable.setdefault(skill.id, skill)
    if name in usable:
        return usable[name]
    for skill in usable.values():
        if skill.alias == name:
            return skill
    alike = [s for s in usable.values() if name and (s.name == name or s.id.endswith(f":{name}"))]
    if alike:
        is_ambiguous = len([skill for skill in alike if skill.summary]) > 1
        return None if is_ambiguous else next((s for s in alike if s.name == name), None)
    return next((s for s in skills if s.id not in usable and name in s.aliases), None)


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
    always_in_background: bool = False

    def answers_to(self, name: str) -> bool:
        """Whether `name` is its id, with or without the plugin and folders before it."""
        return f":{self.id}".endswith(f":{name}")

    @classmethod
    def from_file(cls, plugin: str, segments: list[str], front: Map, body: str) -> "Agent":
        turns = text(front, "maxTurns")
        tools = (words(front, "tools") or []) if "tools" in front else None
        said = description_in(front) or text(front, "when_to_use") or text(front, "when-to-use")
        return cls(
            id=":".join([plugin, *segments[:-1], text(front, "name") or segments[-1]]),
            description=said,
            prompt=body,
            plugin=plugin,
            tools=None if "*" in (tools or ()) else tools,
            disallowed_tools=tuple(words(front, "disallowedTools") or ()),
            model=model_in(front),
            effort=effort_in(front),
            skills=tuple(words(front, "skills") or ()),
            max_turns=int(turns) if re.fullmatch("[0-9]{1,9}", turns) else None,
            always_in_background=switch(front, "background"),
        )
