"""A probe: a run that ends as soon as it is known which skill, command or agent takes a request."""

from collections.abc import Sequence

from ..permissions.grants import WRITERS, canonical
from ..subject.components import find_skill
from ..subject.plugin import Plugin
from ..text import Json
from ..transcript import Transcript, blocks, text_of

LONGEST_PREAMBLE = 2000
"""Characters of text. A model that has written more, and called no tool, is answering by itself."""

_SUBTYPE = "probe"
_SEARCHING_AGENT = "Explore"
_DEFAULT_AGENT = "general-purpose"


class ProbeEnded(Exception):
    """The model has chosen, or has set to work by itself."""


class Probe:
    """Watches one run. Reading, searching and planning are a look around, and decide nothing."""

    def __init__(self, prompt: str, plugins: Sequence[Plugin], transcript: Transcript) -> None:
        self._prompt = prompt
        self._skills = [skill for plugin in plugins for skill in plugin.skills]
        self._transcript = transcript
        self._chosen: list[str] = []

    def hear(self, reply: Json) -> None:
        """Takes a reply of the main conversation, before its tools run. Raises ProbeEnded."""
        calls = [block for block in blocks(reply["content"]) if block["type"] == "tool_use"]
        choices = [self._command(), *map(self._choice, calls)]
        self._chosen = list(dict.fromkeys(choice for choice in choices if choice))
        is_writing = any(call["name"] in WRITERS for call in calls)
        text = text_of(reply["content"])
        is_cut_off = bool(text) and reply.get("stop_reason") == "max_tokens"
        is_long_answer = not calls and (is_cut_off or len(text) >= LONGEST_PREAMBLE)
        if self._chosen or is_writing or is_long_answer:
            raise ProbeEnded

    def conclude(self, *, cut: Sequence[str], dropped: Sequence[str]) -> None:
        """Ends the trace with the finding, and the skills that were not listed in full."""
        self._transcript.system(_SUBTYPE, chosen=self._chosen, cut=[*cut], dropped=[*dropped])

    def _command(self) -> str | None:
        """The skill that the user's own words invoke, as in `/review main`."""
        if not self._prompt.startswith("/"):
            return None
        skill = find_skill(self._skills, self._prompt.split()[0])
        return skill.id if skill and skill.user_may_invoke else None

    def _choice(self, call: Json) -> str | None:
        """The id of what a call starts. A call that would be refused starts nothing."""
        given = call["input"]
        if call["name"] == "Skill":
            name = str(given.get("skill")).strip().removeprefix("/")
            skill = find_skill(self._skills, name)
            if skill:
                return skill.id if skill.model_may_invoke else None
            return name if name in self._announced("skills") else None
        if canonical(call["name"]) == "Agent":
            name = str(given.get("subagent_type") or _DEFAULT_AGENT)
            return name if name != _SEARCHING_AGENT and name in self._announced("agents") else None
        return None

    def _announced(self, kind: str) -> list[str]:
        start = next((line for line in self._transcript.lines if line.get("subtype") == "init"), {})
        names: list[str] = start.get(kind, [])
        return names


def finding_of(transcript: Transcript) -> Json | None:
    """What a probe found: `chosen`, `cut` and `dropped`. None for any other run."""
    last = transcript.lines[-1] if transcript.lines else {}
    if last.get("subtype") != _SUBTYPE:
        return None
    return {key: last[key] for key in ("chosen", "cut", "dropped")}
