"""Renders a skill or command, and puts it into effect."""

import re
import shlex

from ...errors import ToolError
from ...llm.models import effort_on
from ...permissions.grants import Rule
from ...subject.components import Skill, effort_in, text, words
from ...subject.plugin import fill
from .conversation import Conversation
from .tools.bash import run_command

_INJECTION = re.compile(r"```![ \t]*\n(.*?)\n?[ \t]*```|(?<!\S)!`([^`]+)`", re.DOTALL)


class Arguments:
    """Fills `$ARGUMENTS`, `$0` and named arguments into a skill's text."""

    def __init__(self, raw: str, names: list[str]) -> None:
        self.raw = raw
        self.used = False
        try:
            self._words = shlex.split(raw)
        except ValueError:  # an apostrophe in plain prose
            self._words = raw.split()
        self._names = [name for name in names if not name.isdecimal()]
        named = "".join(f"|{re.escape(name)}(?![\\w\\[])" for name in self._names)
        self._placeholder = re.compile(
            rf"(\\?)\$(ARGUMENTS\[[0-9]{{1,9}}\]|ARGUMENTS|[0-9]{{1,9}}(?!\w){named})"
        )

    def fill(self, body: str) -> str:
        return self._placeholder.sub(self._value, body)

    def _value(self, found: re.Match[str]) -> str:
        escaped, name = found.groups()
        if escaped:
            return f"${name}"
        if name == "ARGUMENTS":
            value = self.raw
        elif name in self._names:
            value = "".join(self._words[self._names.index(name) :][:1])
        else:
            index = int(name.removeprefix("ARGUMENTS").strip("[]"))
            if index >= len(self._words):
                return found[0]
            value = self._words[index]
        self.used = True
        return value


async def render(conversation: Conversation, skill: Skill, raw: str) -> str:
    """A skill's text as the model gets it. Raises ToolError if a command in it fails."""
    state = conversation.state
    arguments = Arguments(raw, words(skill.front, "arguments") or [])
    effort = effort_on(conversation.model, effort_in(skill.front) or conversation.effort)
    variables = state.assignment.skill_variables(skill) | {
        "CLAUDE_SESSION_ID": state.id,
        "CLAUDE_EFFORT": effort or "high",
    }
    # Commands are found before anything is filled in, so that an argument cannot add one.
    parts = []
    for at, piece in enumerate(_INJECTION.split(skill.body)):
        if piece is not None:
            filled = fill(arguments.fill(piece), variables)
            is_command = at % 3 != 0  # `split` gives the text, then each of two groups
            parts.append(await _output(conversation, filled) if is_command else filled)
    if raw and not arguments.used:
        parts.append(f"\n\nARGUMENTS: {raw}")
    return skill.heading + "".join(parts)


async def _output(conversation: Conversation, command: str) -> str:
    try:
        if "Bash" not in conversation.state.workspace.grants.offered:
            raise ToolError("Bash is not granted in this run.")
        return await run_command(conversation.tool_context(), command.strip())
    except ToolError as error:
        raise ToolError(f"The skill's command `{command.strip()}` failed: {error}") from None


def is_fork(skill: Skill) -> bool:
    """Whether a skill runs in a subagent of its own."""
    return text(skill.front, "context") == "fork"


def take_effect(conversation: Conversation, skill: Skill) -> None:
    """Applies a skill's denials and hooks for good, and its effort until the next user message."""
    conversation.effort = effort_in(skill.front) or conversation.effort
    conversation.denials += map(Rule.parse, words(skill.front, "disallowed-tools") or [])
    active = conversation.state.hooks.active
    active += [hook for hook in skill.hooks if hook not in active]
