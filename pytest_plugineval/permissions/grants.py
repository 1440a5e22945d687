"""Which tools a run is offered, from the user's grants and the case's own lists."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urlsplit

READERS = ("Read", "Glob", "Grep")
WRITERS = ("Write", "Edit", "NotebookEdit")
TASK_TOOLS = ("TaskCreate", "TaskGet", "TaskList", "TaskUpdate")
ALWAYS = (*READERS, "Skill", "Agent", "TaskStop")
GATED = ("Bash", *WRITERS, "WebFetch", "WebSearch")


class Rule(NamedTuple):
    """A tool, and the pattern that narrows it, as in `Bash(git *)`."""

    tool: str
    pattern: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Rule":
        found = re.fullmatch(r"([^()]+)\((.*)\)", text.strip(), re.DOTALL)
        if not found:
            return cls(canonical(text.strip()))
        return cls(canonical(found[1]), None if found[2] in ("", "*") else found[2])


def canonical(tool: str) -> str:
    """A tool's present name. `Task` is the old one of `Agent`."""
    return "Agent" if tool == "Task" else tool


def names_tool(name: str, tool: str) -> bool:
    """An MCP tool also answers to its server's prefix, bare or with `__*`."""
    if name.startswith("mcp__") and tool.startswith("mcp__"):
        return fnmatchcase(tool, name) or tool.startswith(f"{name}__")
    return name == tool


def domain_fits(pattern: str, url: str) -> bool:
    """Whether an address lies under a pattern such as `domain:example.com`."""
    try:
        host = (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return False
    return pattern.startswith("domain:") and fnmatchcase(host, pattern[7:].lower())


@dataclass(frozen=True)
class Grants:
    """The rules that decide a run's tools, as they were written."""

    allowed: Sequence[str] = ()  # by the user, for every case
    withheld: Sequence[str] = ()  # by the user or by the case
    listed: Sequence[str] = ()  # the case's allowed_tools
    only_listed: bool = False

    @cached_property
    def rules(self) -> list[Rule]:
        return [Rule.parse(text) for text in self.allowed]

    @cached_property
    def denials(self) -> list[Rule]:
        return [Rule.parse(text) for text in self.withheld]

    @cached_property
    def _listed(self) -> set[str]:
        """Granting a tool that needs no grant, such as Skill, is listing it for every case."""
        return {Rule.parse(text).tool for text in (*self.listed, *self.allowed)}

    def patterns(self, *tools: str) -> list[str | None]:
        """The patterns under which these tools are granted. None grants all."""
        return [rule.pattern for rule in self.rules if rule.tool in tools]

    def lists(self, tool: str) -> bool:
        return tool in self._listed

    def withholds(self, tool: str) -> bool:
        return any(names_tool(r.tool, tool) and r.pattern is None for r in self.denials)

    def allows_mcp(self, tool: str) -> bool:
        return any(names_tool(rule.tool, tool) for rule in self.rules if rule.tool != "mcp__*")

    @property
    def reads_plugins(self) -> bool:
        """Whether the file tools may read the plugin."""
        return any(Rule.parse(text) in map(Rule, READERS) for text in (*self.listed, *self.allowed))

    @property
    def domains(self) -> list[str]:
        """Those that WebFetch is granted, which shell commands may reach too."""
        patterns = [pattern or "" for pattern in self.patterns("WebFetch")]
        return [p.removeprefix("domain:").lower() for p in patterns if p.startswith("domain:")]

    @cached_property
    def offered(self) -> list[str]:
        """The built-in tools that the model is shown."""
        tools = [tool for tool in ALWAYS if self.lists(tool) or not self.only_listed]
        if any(map(self.lists, ("TodoWrite", *TASK_TOOLS))):
            tools += TASK_TOOLS
        tools += [tool for tool in GATED if self._granted(tool)]
        if "Bash" in tools and not self.withholds("Bash") and not any(map(self.lists, READERS)):
            tools = [tool for tool in tools if tool not in ("Glob", "Grep")]
        return [tool for tool in tools if not self.withholds(tool)]

    def ungranted(self, wanted: Sequence[str]) -> list[str]:
        """Those of `wanted` that only a grant would give."""
        tools = {text: Rule.parse(text).tool for text in wanted}
        return [
            text
            for text, tool in tools.items()
            if tool in GATED and not self._granted(tool) and not self.withholds(tool)
        ]

    def _granted(self, tool: str) -> bool:
        return bool(self.patterns(*(WRITERS if tool in WRITERS else [tool])))
