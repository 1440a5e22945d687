"""What the agent is asked to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..permissions.grants import Grants
from ..text import Json
from .user import ASK_TOOL, User


@dataclass(frozen=True, eq=False)
class Task:
    """All that the agent is given, and that is the same in every arm. It knows no grader."""

    name: str
    """Tells this task's runs from those of every other, on any machine."""
    prompt: str
    follow_ups: Sequence[str] = ()
    """Further user messages, each sent when the agent has finished with the one before."""
    user: User | None = field(default=None, kw_only=True)
    """Answers the agent's questions, before any follow-up is sent."""
    history: list[Json] | None = None
    """An earlier conversation as Messages API messages, ending with the assistant's."""
    max_turns: int = 10
    """For each user message."""
    timeout_seconds: int = 300
    grants: Grants = field(default_factory=Grants)
    effort: str | None = None
    append_system_prompt: str | None = None
    instructions: str | None = None
    """The text of the project's CLAUDE.md."""
    env: Mapping[str, str] = field(default_factory=dict)
    agent: str | None = None
    """The plugin agent that leads the conversation."""
    handed_skill: str | None = None
    """The id of a skill whose text comes with the first message, in an arm that has it."""
    lists_own_skills: bool = False
    """Whether Claude Code's own skills compete on every engine, as in a trigger probe."""
    ends_at_choice: bool = False
    """The run is a probe, which ends once the model has chosen a skill or set to work alone."""
    user_config: Mapping[str, Any] = field(default_factory=dict)
    """Values for the options that a plugin's manifest declares."""
    helper_model: str | None = None
    """Answers agent mocks, prompt hooks and WebFetch. By default, the judges' model."""
    add_dirs: Sequence[Path] = ()
    """Folders that the agent may read where they lie."""
    inputs: Sequence[Path] = ()
    """Folders to copy into the workspace."""
    files: Mapping[str, Path | str] = field(default_factory=dict)
    """By their paths in the workspace, single files to copy there, or their text."""
    scaffold: Path | None = None
    """A script that fills the workspace first."""
    folder: Path | None = None
    """Where the task is defined. Recordings and stored runs name it `<<case>>`."""
    replies_file: Path | None = None
    """What a replay plays back."""
    identity: str | None = None
    """Names the task whichever folder the pass is aimed at, in any checkout. By default, `name`."""
    family: str | None = None
    """Tasks of one family, such as a dataset's examples, are expected to cost alike."""

    @property
    def offers_questions(self) -> bool:
        """Whether the main agent has AskUserQuestion."""
        return self.user is not None and not self.grants.withholds(ASK_TOOL)

    @property
    def messages(self) -> list[str]:
        """What the user says, in order."""
        return [self.prompt, *self.follow_ups]
