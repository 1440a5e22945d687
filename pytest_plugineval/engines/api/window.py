"""What the model sees of a conversation, kept to what the API accepts and the context holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import BadRequest, ContextFull
from ...llm.models import traits
from ...text import Json, scrub
from ...transcript import text_block
from . import compaction, prompts
from .attachments import Attachments
from .messages import THINKING, edited, every_block, returnable, with_cache_marks, with_whole_calls
from .state import RunState
from .tokens import estimate

# Claude Code compacts this far below the window: room for the summary, and a margin.
RESERVED_TOKENS = 20_000 + 13_000
LATEST_TURN_SHARE = 0.25  # of the window, up to which the latest turn outlasts a compaction
MOST_COMPACTIONS = 2  # for one request: with the latest turn kept, and then without

_USAGE = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_ABOUT_THINKING = re.compile(r"thinking|signature", re.IGNORECASE)


@dataclass(frozen=True)
class Owner:
    """Whose window it is, for recordings, the trace and hooks."""

    speaker: str
    parent_call: str | None
    identity: Json

    @property
    def summarizer(self) -> str:
        """The speaker of its summaries in a recording."""
        return f"summary of {self.speaker}"


class ContextWindow:
    """Sends a conversation's requests, and recovers from those that the API refuses."""

    def __init__(self, state: RunState, owner: Owner) -> None:
        self.messages: list[Json] = []
        self.briefing: list[str] = []  # told again after a compaction,
        self.skills: list[str] = []  # as is the start of each of these
        self._state = state
        self._owner = owner
        self._attachments = Attachments()
        self._used: int | None = None  # tokens, by the API's last count
        self._may_compact_early = True

    async def ask(self, content: list[Json], request: Json) -> Json:
        """The reply to one more user message. `request` has every field but the messages."""
        self.messages.append({"role": "user", "content": content})
        self.messages = self._attachments.fitted(self.messages)
        room = traits(request["model"]).window - RESERVED_TOKENS
        used = estimate(self.messages) if self._used is None else self._used + estimate(content)
        compactions = 0
        if used >= room and self._may_compact_early and await self._compact(request):
            compactions += 1
        reply = with_whole_calls(await self._reply(request, compactions))

        usage = reply.get("usage") or {}
        self._used = sum(usage.get(key) or 0 for key in _USAGE)
        if compactions and self._used >= room:  # it gained nothing, and would be paid for each turn
            self._may_compact_early = False
        kept = returnable(reply["content"])
        if kept:
            self.messages.append({"role": "assistant", "content": kept})
        return reply

    async def _reply(self, request: Json, compactions: int) -> Json:
        client = self._state.models.client
        owner = self._owner
        # A replay counts no tokens, so it compacts where the recorded run did.
        while client.is_next(owner.summarizer, owner.speaker) and await self._compact(request):
            pass
        while True:
            try:
                return await self._send(request, self.messages, owner.speaker)
            except BadRequest as error:
                mended = self._mended(error)
                if mended:
                    self.messages = mended
                    continue
                may_compact = isinstance(error, ContextFull) and compactions < MOST_COMPACTIONS
                if not (may_compact and await self._compact(request, keeps_latest=not compactions)):
                    raise
                compactions += 1

    async def _send(self, request: Json, messages: Sequence[Json], speaker: str) -> Json:
        whole = request | {"messages": with_cache_marks(messages)}
        return await self._state.models.client.converse(whole, speaker)

    def _mended(self, error: BadRequest) -> list[Json] | None:
        """The messages without the attachments or the thinking that the API has refused."""
        mended = self._attachments.after_refusal(self.messages, error)
        if not mended and _ABOUT_THINKING.search(error.detail):
            has_thinking = any(block["type"] in THINKING for block in every_block(self.messages))
            return edited(self.messages) if has_thinking else None
        return mended

    async def _compact(self, request: Json, *, keeps_latest: bool = True) -> bool:
        """Replaces the conversation by a summary. False if it has just begun, or a hook objects."""
        state = self._state
        owner = self._owner
        replies = compaction.reply_positions(self.messages)
        if not replies:
            return False
        details = owner.identity | {"trigger": "auto"}
        answers = await state.hooks.fire("PreCompact", details | {"custom_instructions": None})
        if answers.block:
            return False

        earlier = self.messages[: replies[-1]]
        latest = self.messages[replies[-1] :]
        most = traits(request["model"]).window * LATEST_TURN_SHARE
        if not keeps_latest or estimate(latest) > most:
            earlier = self.messages
            latest = []
        try:
            summary = await compaction.summary_of(
                earlier, lambda messages: self._send(request, messages, owner.summarizer)
            )
        except compaction.KeptWorking:  # Claude Code's other remedy: old tool output goes
            self.messages = compaction.clipped(earlier) + edited(latest)
            self._mark_boundary()
            return True

        restored = [*self.briefing, *compaction.skills_to_restore(self.skills)]
        if not owner.parent_call:
            restored += (await state.hooks.fire("SessionStart", {"source": "compact"})).context
        resumption = text_block(f"{compaction.RESUMPTION}\n\n{summary}")
        opening = [*(text_block(prompts.context(text)) for text in restored), resumption]
        content = scrub(opening, state.transcript.secrets)
        self.messages = [{"role": "user", "content": content}, *edited(latest)]
        self._mark_boundary()
        state.transcript.user(resumption, owner.parent_call)
        await state.hooks.fire("PostCompact", details | {"compact_summary": summary})
        return True

    def _mark_boundary(self) -> None:
        self._state.transcript.system("compact_boundary", compact_metadata={"trigger": "auto"})
