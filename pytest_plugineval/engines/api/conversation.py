"""The agent loop: ask the model, run its tools, and go on until it has finished."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ...llm.models import effort_on, request_fields, traits
from ...llm.replay import MAIN
from ...permissions.grants import Rule
from ...text import Json, scrub
from ...transcript import UNFINISHED, text_block, text_of
from . import prompts
from .dispatch import CallAnswer, dispatch
from .hooks import RunEnded
from .messages import is_blank, marked
from .state import RunState
from .tools.base import Caller, Tool, ToolContext
from .window import ContextWindow, Owner

MAX_STOP_BLOCKS = 8
MAX_CONTINUATIONS = 3
GO_ON = "Go on from where you stopped."


class TurnLimit(Exception):
    """The model was still at work when its turns ran out."""


class Unfinished(Exception):
    """The model refused, or could not fit its reply."""


@dataclass(frozen=True)
class Role:
    """Who holds a conversation: the main agent, or a subagent."""

    model: str
    effort: str | None
    max_turns: int
    speaker: str = MAIN
    """Its name in a recording."""
    parent_call: str | None = None
    """The id of the tool call that started a subagent."""
    identity: Json = field(default_factory=dict)
    """What hooks are told about a subagent."""
    depth: int = 0


class Conversation:
    """One agent's messages with the model. `make_caller` gives tools their view of it."""

    def __init__(
        self,
        state: RunState,
        system: Sequence[str],
        tools: dict[str, Tool],
        role: Role,
        make_caller: Callable[["Conversation"], Caller],
    ) -> None:
        self.state = state
        self.tools = tools
        self.role = role
        self.model = role.model
        self.effort = role.effort
        self.denials: list[Rule] = list(state.workspace.grants.denials)
        self.last_text = ""
        self.working: set[asyncio.Task[None]] = set()  # subagents in the background
        self.news: list[str] = []  # their reports
        self._caller = make_caller(self)
        self._unsent: list[Json] = []
        self._is_cut_off = False  # whether the next text carries `last_text` on
        self._window = ContextWindow(state, Owner(role.speaker, role.parent_call, role.identity))
        # Every run of an arm shares the first part, and every run of a case all of them.
        self._system = [text_block(part) for part in system if part.strip()]
        for at in (0, -1) if self._system else ():
            self._system[at] = marked(self._system[at])

    @property
    def messages(self) -> list[Json]:
        """What the model has been sent and has said. A history goes here before the first turn."""
        return self._window.messages

    @messages.setter
    def messages(self, messages: list[Json]) -> None:
        self._window.messages = messages

    def tell(self, text: str, *, traced: bool = False) -> None:
        """Adds to the next user message."""
        if text.strip():
            self._unsent.append(text_block(text))
            if traced:
                self.state.transcript.user(text_block(text), self.role.parent_call)

    def add_context(self, texts: Iterable[str]) -> None:
        """Adds what the harness or a hook has to say to the next user message."""
        for text in texts:
            self.tell(prompts.context(text))

    def brief(self, texts: Iterable[str]) -> None:
        """Adds context that holds for the whole conversation, and so outlasts a compaction."""
        told = list(texts)
        self._window.briefing += told
        self.add_context(told)

    def load_skill(self, body: str, *, traced: bool = False) -> None:
        """Adds a skill's text, whose start outlasts a compaction."""
        self._window.skills.append(body)
        self.tell(body, traced=traced)

    def tool_context(self, call_id: str = "") -> ToolContext:
        state = self.state
        return ToolContext(
            call_id, state.directory, state.background, state.models, state.todo, self._caller
        )

    async def run(self) -> str:
        """Until the model and its background agents have finished. Returns its last text."""
        await self._until_it_stops()
        while self.working or self.news:
            if not self.news:
                with self.state.workspace.clock.delegating():
                    await asyncio.wait(self.working, return_when=asyncio.FIRST_COMPLETED)
            self.working = {task for task in self.working if not task.done()}
            if self.news:
                await self._until_it_stops()
        return self.last_text

    async def _until_it_stops(self) -> None:
        turns = 0
        objections = 0
        continuations = 0
        was_nudged = False
        while turns < self.role.max_turns:
            message = await self._ask()
            calls = [block for block in message["content"] if block["type"] == "tool_use"]
            if message["stop_reason"] == "refusal":
                raise Unfinished("the model refused to go on")
            if calls:
                await self._run_calls(calls)
                turns += 1
                continuations = 0
                if message["stop_reason"] == "max_tokens":
                    self.tell(prompts.CUT_OFF)
            elif message["stop_reason"] == "pause_turn":
                self.tell(GO_ON)
                turns += 1
            elif message["stop_reason"] in UNFINISHED:
                continuations += 1
                if continuations > MAX_CONTINUATIONS:
                    raise Unfinished("the model's replies kept reaching the length limit")
                self.tell(prompts.CUT_OFF)
            elif not text_of(message["content"]).strip() and not was_nudged:
                was_nudged = True
                self.tell(prompts.EMPTY_REPLY)
            else:
                reason = await self._objection(objected_before=objections > 0)
                if not reason or objections >= MAX_STOP_BLOCKS:
                    return
                self.tell(f"Stop hook feedback:\n{reason}", traced=True)
                objections += 1
                turns += 1
        raise TurnLimit

    async def _ask(self) -> Json:
        """Sends what has gathered, and notes the reply."""
        while self.news:
            self.tell(prompts.context(self.news.pop(0)), traced=True)
        results_first = sorted(self._unsent, key=lambda block: block["type"] != "tool_result")
        content = scrub(results_first or [text_block(GO_ON)], self.state.transcript.secrets)
        self._unsent = []
        request = {"model": self.model, **request_fields(self.model, self.effort)}
        if self._system:
            request["system"] = self._system
        if self.tools:
            request["tools"] = [tool.definition for tool in self.tools.values()]
        message = await self._window.ask(content, request)

        kept = [block for block in message["content"] if not is_blank(block)]
        self.state.transcript.assistant(message | {"content": kept}, self.role.parent_call)
        text = text_of(kept)
        if text:
            self.last_text = self.last_text + text if self._is_cut_off else text
            self._is_cut_off = message["stop_reason"] in UNFINISHED
        return message

    async def _run_calls(self, calls: list[Json]) -> None:
        """A hook that ends the run does so once all of a reply's calls have been answered."""
        self._is_cut_off = False
        must_end = False
        for call in calls:
            context = self.tool_context(call["id"])
            answer = await dispatch(call, self.tools, context, self.state.hooks, self._for_hooks)
            self._unsent.append(answer.block)
            self._trace(call, answer)
            if answer.skill_body:
                self.load_skill(answer.skill_body, traced=True)
            self.add_context(answer.context)
            must_end = must_end or answer.ends_run
        if must_end:
            raise RunEnded

    def _trace(self, call: Json, answer: CallAnswer) -> None:
        transcript = self.state.transcript
        if answer.is_denied:
            transcript.system(
                "permission_denied",
                tool_name=call["name"],
                tool_use_id=call["id"],
                message=answer.block["content"],
            )
        transcript.user(answer.block, self.role.parent_call, **answer.traced)

    @property
    def _for_hooks(self) -> Json:
        """What hooks are told about this agent."""
        window = {"context_window_size": traits(self.model).window}
        about = self.role.identity | {"model": self.model, "context_window": window}
        level = effort_on(self.model, self.effort)
        return about | {"effort": {"level": level}} if level else about

    async def _objection(self, *, objected_before: bool) -> str:
        """Why a Stop hook wants the agent to go on; empty if none does."""
        details = {
            "stop_hook_active": objected_before,
            "last_assistant_message": self.last_text,
            "background_tasks": [],
            "session_crons": [],
        }
        event = "SubagentStop" if self.role.identity else "Stop"
        answers = await self.state.hooks.fire(event, self._for_hooks | details)
        if answers.ends:
            raise RunEnded
        return answers.block or "\n".join(answers.context)
