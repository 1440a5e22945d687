"""What a run loaded of its plugins, going by its trace.

Where the trace cannot tell, a part counts as loaded: that only costs runs, while the other mistake
would call a needed part unloaded.
"""

import re
from collections.abc import Iterable
from functools import cached_property

from ...permissions.grants import canonical
from ...runs.arm import Arm
from ...runs.task import Task
from ...subject.components import Agent, Skill, find_skill, text
from ...subject.hooks import TOOL_EVENTS, Hook
from ...text import compact
from ...transcript import ToolCall, Transcript, read_lines

_INPUT_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_PERMISSION_EVENTS = ("PermissionRequest", "PermissionDenied")


class Footprint:
    """Of one run with the whole plugin."""

    def __init__(self, task: Task, arm: Arm, trace: str, *, runs_every_hook: bool) -> None:
        transcript = Transcript(read_lines(trace))
        self._task = task
        self._arm = arm
        self._runs_every_hook = runs_every_hook
        self._calls = transcript.tool_calls
        self._known = [skill for plugin in arm.plugins for skill in plugin.skills]
        self._was_compacted = any(
            line.get("subtype") == "compact_boundary" for line in transcript.lines
        )

    def has_skill(self, skill: Skill) -> bool:
        """Whether it was called, handed over, preloaded by an agent or read as a file."""
        agents = [agent for plugin in self._arm.plugins for agent in plugin.agents]
        preloaded = [
            spelling
            for agent in filter(self.has_agent, agents)
            for name in agent.skills
            for spelling in (f"{agent.plugin}:{name}", name)
        ]
        found = [*self._called_skills, *self._skills_named(preloaded)]
        is_called = any(each.id == skill.id and each.path == skill.path for each in found)
        return is_called or self.has_opened(f"{skill.path.parent.name}/{skill.path.name}")

    def has_agent(self, agent: Agent) -> bool:
        """Whether it was called, led the run or ran a skill."""
        names = [call.input.get("subagent_type") for call in self._calls_of("Agent")]
        names += [text(skill.front, "agent") for skill in self._called_skills]
        names += [self._task.agent, *(plugin.lead_agent for plugin in self._arm.plugins)]
        return any(agent.answers_to(str(name)) for name in names if name)

    def has_opened(self, tail: str) -> bool:
        """Whether a tool read the file whose path ends so."""
        name = tail.rpartition("/")[2]
        for call in self._calls_of("Read"):
            if not call.is_error and f"/{call.input.get('file_path')}".endswith(f"/{tail}"):
                return True
        searches = (f"{compact(call.input)} {call.result}" for call in self._calls_of("Grep"))
        return any(name in search for search in searches) or self.has_run(name)

    def has_run(self, words: str) -> bool:
        """Whether a shell command held these words."""
        return any(words in str(call.input.get("command")) for call in self._calls_of("Bash"))

    def has_met(self, hook: Hook) -> bool:
        """Whether the hook's event came about, for a tool that it matches."""
        if hook.unsupported and not self._runs_every_hook:
            return False
        if hook.event in (*TOOL_EVENTS, *_PERMISSION_EVENTS):
            return any(_may_match(hook.matcher, call.name) for call in self._calls)
        if hook.event in ("SubagentStart", "SubagentStop"):
            forks = (text(skill.front, "context") == "fork" for skill in self._called_skills)
            return bool(self._calls_of("Agent")) or any(forks)
        if hook.event in ("PreCompact", "PostCompact"):
            return self._was_compacted
        return True

    @cached_property
    def _called_skills(self) -> list[Skill]:
        commands = [each.split()[0] for each in self._task.messages if each.startswith("/")]
        calls = [call for call in self._calls_of("Skill") if call.result is not None]
        names = [str(call.input.get("skill")) for call in calls if not call.is_error]
        return self._skills_named([*commands, *names, *filter(None, [self._task.handed_skill])])

    def _skills_named(self, names: Iterable[str]) -> list[Skill]:
        """The model and the user may mean different skills by one name."""
        found = [
            find_skill(self._known, name, by_user=by_user)
            for name in names
            for by_user in (False, True)
        ]
        return [skill for skill in found if skill]

    def _calls_of(self, tool: str) -> list[ToolCall]:
        return [call for call in self._calls if canonical(call.name) == tool]


def opening_tokens(trace: str) -> int | None:
    """The size of a run's first request, as the API counted it."""
    replies = (line["message"] for line in read_lines(trace) if line.get("type") == "assistant")
    first = next(replies, None)
    usage = first.get("usage") if first else None
    return sum(usage.get(key) or 0 for key in _INPUT_TOKENS) if usage else None


def _may_match(matcher: str, tool: str) -> bool:
    if re.fullmatch(r"[\w ,|-]+", matcher, re.ASCII):
        return canonical(tool) in [canonical(name.strip()) for name in re.split("[,|]", matcher)]
    try:
        return bool(re.search(matcher, tool) or re.search(matcher, canonical(tool)))
    except re.error:  # `*`, or a pattern that only JavaScript takes
        return True
