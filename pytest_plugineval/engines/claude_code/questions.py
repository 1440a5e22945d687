"""Answers judges and agent mocks through Claude Code, for a subscription.

Starting a process costs several times the processor time of a question, so each is kept for further
questions with the same model and system prompt, and its conversation is cleared before every one.
"""

import asyncio
import contextlib
from pathlib import Path

from claude_agent_sdk import ClaudeAgentOptions

from ...clock import Clock
from ...errors import SetupError
from ...llm.backend import Watch
from ...llm.failures import AttemptFailed
from ...llm.messages_api import MessagesApi
from ...processes.run_processes import CpuSlots
from ...processes.scratch import scratch_folder
from ...text import Json
from ...workspace.folders import Folders
from .environment import ClaudeEnvironment
from .process import Claude
from .relay import Asked, HandedBack, Relay

# A process grows with each question, cleared or not.
QUESTIONS_PER_PROCESS = 100

_FLAGS = ("--safe-mode", "--tools=", "--setting-sources=", "--no-session-persistence")
_SWITCHES = {
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY": "1",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "DISABLE_PROMPT_CACHING": "1",  # evidence is seldom sent twice, and writing it costs extra
}


class Answerer:
    """One Claude Code process that answers questions with one model and system prompt."""

    def __init__(self, api: MessagesApi, request: Json) -> None:
        self.role = _role(request)
        self.asked = 0
        self._api = api
        self._claude = Claude()
        self._stack = contextlib.AsyncExitStack()
        self._watch: Watch | None = None  # set until the question's one request has gone out
        self._outcome: Json | AttemptFailed | None = None

    async def start(
        self, program: Path, environment: ClaudeEnvironment, starts: CpuSlots, clock: Clock
    ) -> None:
        model, system, max_tokens = self.role
        folders = Folders(self._stack.enter_context(scratch_folder()))
        folders.tmp.mkdir()
        folders.work.mkdir(parents=True)
        prompt = folders.root / "system.md"
        prompt.write_text(system, "utf-8", "replace")
        relay = Relay(self._pass_on, self._api.count_tokens, self._claude.fail)
        address = await self._stack.enter_async_context(relay.serving())
        argv = [str(program), *_FLAGS, f"--model={model}", f"--system-prompt-file={prompt}"]
        own = folders.environment(environment.environ)
        env = environment.around(own, folders.root / "config", address)
        env |= _SWITCHES | {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(max_tokens)}
        self._stack.push_async_callback(self._claude.close)
        await self._claude.start(argv, folders.work, env, ClaudeAgentOptions(), starts, clock)

    async def answer(self, content: str | list[Json], watch: Watch) -> Json | AttemptFailed:
        """The API's own reply. Either way the process is then fit for another question."""
        self.asked += 1
        # Also before the first: clearing leaves a note, and every vote must see the same text.
        async for _ in self._claude.turn("/clear", verbatim=False):
            pass
        self._watch = watch
        self._outcome = None
        said = [line async for line in self._claude.turn(content, verbatim=True)]
        ending = next(line for line in said if line["type"] == "result")
        return self._outcome or AttemptFailed(f"Claude Code did not ask: {ending.get('result')}")

    async def close(self) -> None:
        await self._stack.aclose()

    async def _pass_on(self, asked: Asked) -> Json:
        """One attempt only: the client does the retrying, and the judge the asking again."""
        watch = self._watch
        self._watch = None
        if watch:
            try:
                self._outcome = await self._api.send(asked.request, watch)
            except AttemptFailed as failure:
                self._outcome = failure
            else:
                return self._outcome
        raise HandedBack(400, "this question is closed")


class Questions:
    """A backend that puts requests of our own to Claude Code, on at most `size` processes."""

    def __init__(
        self,
        api: MessagesApi,
        program: Path,
        environment: ClaudeEnvironment,
        starts: CpuSlots,
        size: int,
    ) -> None:
        self._api = api
        self._program = program
        self._environment = environment
        self._starts = starts
        self._size = size
        self._turns = CpuSlots(size)
        self._living: set[Answerer] = set()
        self._idle: list[Answerer] = []

    async def send(self, request: Json, watch: Watch) -> Json:
        if "extra_headers" in request:  # a run's Claude Code made it
            return await self._api.send(request, watch)
        (question,) = request["messages"]
        clock = watch.clock
        async with self._turns.take(clock):
            answerer, spare = self._choose(request)
            try:
                if spare:
                    await spare.close()
                if not answerer.asked:
                    await answerer.start(self._program, self._environment, self._starts, clock)
                answer = await answerer.answer(question["content"], watch)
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
        await self._api.close()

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
        answerer = Answerer(self._api, request)
        self._living.add(answerer)
        return answerer, spare

    async def _retire(self, answerer: Answerer) -> None:
        self._living.discard(answerer)
        await answerer.close()


def _role(request: Json) -> tuple[str, str, int]:
    """What is fixed when a process starts."""
    return request["model"], request["system"], request["max_tokens"]
