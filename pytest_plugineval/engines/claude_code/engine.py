"""The `claude-code` engine's entry point."""

import importlib.util
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from ...errors import UsageError
from ...llm.backend import Backend
from ...llm.messages_api import MessagesApi
from ...processes.run_processes import CpuSlots
from ...runs.task import Task
from ...settings import Settings
from ...text import Json
from ...transcript import Transcript
from ..assignment import Assignment
from ..protocol import AgentSession
from ..traits import CLAUDE_CODE_TRAITS
from . import capacity
from .declarations import HookDeclarations
from .environment import ClaudeEnvironment

_CURE = "install pytest-plugineval[claude-code]"
# Raise this when a change to the engine alters what runs see or do, which retires its stored runs.
REVISION = 2


class ClaudeCodeEngine:
    """One Claude Code process for each run, whose requests go through the Runner's client."""

    traits = CLAUDE_CODE_TRAITS

    def __init__(self, settings: Settings) -> None:
        self._program = bundled_program()
        self._environment = ClaudeEnvironment(settings.environ)
        self.auto_concurrency = capacity.runs_at_once()
        self._starts = CpuSlots(2 * capacity.cores())
        # Both need the SDK, which is only now known to be there.
        from claude_agent_sdk._cli_version import __cli_version__

        from .questions import Questions

        self.claude_version = __cli_version__
        self._declarations = HookDeclarations()
        self._api = MessagesApi(self._environment.upstream)
        backend: Backend = self._api
        if self._environment.has_subscription:
            # A vote is much shorter than a run, and each further process has to be started.
            size = max(2, self.auto_concurrency // 2)
            backend = Questions(self._api, self._program, self._environment, self._starts, size)
        self.backend: Backend | None = backend

    def fingerprint(self, task: Task) -> Json:
        return {
            "name": self.traits.name,
            "revision": REVISION,
            "version": self.claude_version,
            "tuning": self._environment.tuning,
        }

    def start(
        self, assignment: Assignment, transcript: Transcript
    ) -> AbstractAsyncContextManager[AgentSession]:
        from .session import ClaudeCodeSession

        hooks = self._declarations.rewire(assignment)
        session = ClaudeCodeSession(assignment, hooks, transcript, self._api.count_tokens)
        return session.running(self._program, self._environment, self._starts)

    async def close(self) -> None:
        assert self.backend
        await self.backend.close()


def bundled_program() -> Path:
    """The SDK's own Claude Code. One on PATH could be of any version, and is never used."""
    spec = importlib.util.find_spec("claude_agent_sdk")
    if not spec or not spec.origin:
        raise UsageError(f"--eval-engine claude-code needs claude-agent-sdk: {_CURE}")
    program = Path(spec.origin).with_name("_bundled") / "claude"
    if not program.is_file():
        raise UsageError(
            f"this claude-agent-sdk came without Claude Code: {_CURE} from a wheel, not from source"
        )
    return program
