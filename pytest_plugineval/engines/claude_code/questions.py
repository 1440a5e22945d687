"""Answers judges and agent mocks through Claude Code.

Starting a process costs several times the processor time of a question, so each is kept for further
questions with the same model and system prompt, and its conversation is cleared before every one.
"""

import asyncio
import tempfile
from pathlib import Path

from claude_agent_sdk import ClaudeAgentOptions

from ...clock import Clock
from ...errors import SetupError
from ...files import real
from ...llm.client import AttemptFailed, Bill
from ...processes.run_processes import CpuSlots
from ...text import Json
from ...workspace.folders import Folders, remove
from .environment import ClaudeEnvironment
from .failures import failure_in, is_notice, retry_in
from .process import Claude

# A process grows with each question, cleared or not.
QUESTIONS_PER_PROCESS = 100

_FLAGS = ("--safe-mode", "--tools=", "--setting-sources=", "--no-session-persistence")
_SWITCHES = {
    # The client does the retrying, but only a coming retry tells how long the API wants us to wait.
    "CLAUDE_CODE_MAX_RETRIES": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY": "1",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "DISABLE_PROMPT_CACHING": "1",  # evidence is seldom sent twice, and writing it costs extra
}


class Answerer:
    """One Claude Code process that answers questions with one model and system prompt."""

    def __init__(self, request: Json) -> None:
        self.role = _role(request)
        self.asked = 0
        self._claude = Claude()
        self._folders = Folders(real(tempfile.mkdtemp(prefix="plugineval-")))

    async def start(
        self, program: Path, environment: ClaudeEnvironment, starts: CpuSlots, clock: Clock
    ) -> None:
        (model, system, max_tokens) = self.role
        folders = self._folders
        folders.tmp.mkdir()
        folders.work.mkdir(parents=True)
        prompt = folders.root / "system.md"
        prompt.write_text(system, "utf-8", "replace")
        argv = [str(program), *_FLAGS, f"--model={model}", f"--system-prompt-file={prompt}"]
        env = environment.around(folders.environment(environment.environ), folders.root / "config")
        env |= _SWITCHES | {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(max_tokens)}
        await self._claude.start(argv, folders.work, env, ClaudeAgentOptions(), starts, clock)

    async def answer(self, content: str | list[Json], bill: Bill) -> Json | AttemptFailed:
        """Either way the process is then fit for another question."""
        self.asked += 1
        # Also before the first: clearing leaves a note, and every vote must see the same text.
        async for _ in self._claude.turn("/clear", verbatim=False):
            pass
        reply: Json = {"role": "assistant", "model": self.role[0], "content": []}
        failure = None
        async for message in self._claude.turn(content, verbatim=True):
            retry = retry_in(message)
            if retry:
                failure = retry
                await self._claude.interrupt()
            elif is_notice(message):
                failure = failure or failure_in(message)
            elif message["type"] == "assistant":
                reply["content"] += message["message"]["content"]
            elif message["type"] == "result":
                reply |= {"usage": message["usage"], "stop_reason": message.get("stop_reason")}
                bill(message["usage"])
                if message["subtype"] != "success":
                    failure = failure or AttemptFailed(str(message.get("errors")))
        return failure or reply

    async def close(self) -> None:
        try:
            await self._claude.close()
        finally:
            remove(self._folders.root)


class Questions:
    """A backend for tool-less requests of one message, on at most `size` processes."""

    def __init__(
        self, program: Path, environment: ClaudeEnvironment, starts: CpuSlots, size: int
    ) -> None:
        self._program = program
        self._environment = environment
        self._starts = starts
        self._size = size
        self._turns = CpuSlots(size)
        self._living: set[Answerer] = set()
        self._idle: list[Answerer] = []

    async def send(self, request: Json, clock: Clock, bill: Bill) -> Json:
        (question,) = request["messages"]
        async with self._turns.take(clock):
            answerer, spare = self._choose(request)
            try:
                if spare:
                    await spare.close()
                if not answerer.asked:
                    await answerer.start(self._program, self._environment, self._starts, clock)
                answer = await answerer.answer(question["content"], bill)
            except BaseException as error:
                await self._retire(answerer)
                if isinstance(error, SetupError) and answerer.asked > 1:  # it died while idle
                    raise AttemptFailed(str(error)) from None
                raise
            if answerer.asked < QUESTIONS_PER_PROCESS:
                self._idle.append(answerer)
            else:
                await self._retire(answerer)
        if isinstance(answer, AttemptFailed):
            raise answer
        return answer

    async def close(self) -> None:
        self._idle.clear()
        await asyncio.gather(*map(self._retire, list(self._living)))

    def _choose(self, request: Json) -> tuple[Answerer, Answerer | None]:
        """One for this request, and the idle one that has to make room for it, if any."""
        for answerer in reversed(self._idle):
            if answerer.role == _role(request):
                self._idle.remove(answerer)
                return answerer, None
        spare = None
        if len(self._living) >= self._size and self._idle:
            spare = self._idle.pop(0)
            self._living.remove(spare)
        answerer = Answerer(request)
        self._living.add(answerer)
        return answerer, spare

    async def _retire(self, answerer: Answerer) -> None:
        self._living.discard(answerer)
        await answerer.close()


def _role(request: Json) -> tuple[str, str, int]:
    """What is fixed when a process starts."""
    return request["model"], request["system"], request["max_tokens"]
