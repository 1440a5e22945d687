"""The `api` engine's entry point."""

import hashlib
from contextlib import AbstractAsyncContextManager
from functools import cache

from ...llm.backend import Backend
from ...llm.messages_api import MessagesApi
from ...runs.skill_list import OWN_SKILLS
from ...runs.task import Task
from ...settings import MAX_CONCURRENCY, Settings
from ...text import Json, compact
from ...transcript import Transcript
from ..assignment import Assignment
from ..protocol import AgentSession
from ..traits import API_TRAITS
from . import prompts
from .session import open_session
from .tools import ask
from .tools.catalog import BUILT_IN_TOOLS

# Raise this when a change to the engine alters what runs see or do, which retires its stored runs.
# The system prompt, the built-in agents and the tools' definitions count by themselves.
REVISION = 2


class ApiEngine:
    """An agent loop in this process, on the Messages API."""

    traits = API_TRAITS
    claude_version = ""
    auto_concurrency = MAX_CONCURRENCY

    def __init__(self, settings: Settings) -> None:
        self.backend: Backend | None = None if settings.replay else MessagesApi(settings.environ)

    def fingerprint(self, task: Task) -> Json:
        wording = _wording_digest(
            prompts.system(task), tuple(task.grants.offered), task.offers_questions
        )
        return {"name": self.traits.name, "revision": REVISION, "wording": wording}

    def start(
        self, assignment: Assignment, transcript: Transcript
    ) -> AbstractAsyncContextManager[AgentSession]:
        return open_session(assignment, transcript)

    async def close(self) -> None:
        if self.backend:
            await self.backend.close()


@cache
def _wording_digest(system: str, tools: tuple[str, ...], offers_questions: bool) -> str:
    """Of what the engine tells a model that is offered these tools."""
    wording = [
        system,
        OWN_SKILLS,
        [(agent.id, agent.description, agent.prompt) for agent in prompts.BUILT_IN_AGENTS],
        [BUILT_IN_TOOLS[name].definition for name in tools],
        *([ask.DEFINITION] if offers_questions else []),
    ]
    return hashlib.sha256(compact(wording, sort_keys=True).encode()).hexdigest()
