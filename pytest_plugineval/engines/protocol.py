"""What an engine must do."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from ..llm.backend import Backend
from ..runs.task import Task
from ..text import Json
from ..transcript import Transcript
from .assignment import Assignment
from .traits import EngineTraits


class AgentSession(Protocol):
    """One run's conversation. It adds to its transcript as things happen, since a timeout may
    cancel it at any point."""

    async def send(self, message: str) -> bool:
        """Says one thing as the user, and waits for the agent. Returns whether it can take more.

        Sets the transcript's `error` for an ending that is still graded. Raises MockAbort, RunLost
        or RunSkipped for one that is not.
        """


class Engine(Protocol):
    """Carries out runs. Making one raises UsageError when it cannot work, as without a key."""

    traits: EngineTraits
    claude_version: str
    """Empty unless Claude Code runs the cases."""
    auto_concurrency: int
    backend: Backend | None
    """Answers judges and agent mocks. None in a replay."""

    def fingerprint(self, task: Task) -> Json:
        """All about the engine that shapes a run of this task, for the key of a stored run."""

    def start(
        self, assignment: Assignment, transcript: Transcript
    ) -> AbstractAsyncContextManager[AgentSession]:
        """A session that lasts, with all its processes, until the context is left."""

    async def close(self) -> None: ...
