"""What each of Claude Code's requests, and each failure of one, means for its run."""

import asyncio
import re
from typing import NamedTuple

from ...errors import ApiError, BadRequest, UnknownModel
from ...jsontext import received_object
from ...llm import answers
from ...llm.run_client import RunClient
from ...text import Json
from ...transcript import text_of
from .relay import Asked, HandedBack
from .strands import Strands


class _Asker(NamedTuple):
    """What a request has in common with Claude Code's second try at it."""

    agent: str
    kind: str
    question: str


class Traffic:
    """Sends one run's requests through its client, which paces, retries and meters them."""

    def __init__(self, client: RunClient, strands: Strands) -> None:
        self.may_begin = asyncio.Event()
        """The conversation waits for this, so that nothing is spent on a run that cannot count."""
        self.stop_reasons: dict[str, str] = {}
        """By the id of the reply. Claude Code reports a reply's blocks before it knows."""
        self._client = client
        self._strands = strands
        self._unmended: dict[_Asker, ApiError] = {}

    async def answer(self, asked: Asked) -> Json:
        """The reply. Raises HandedBack, or whatever ends the run."""
        asker = _asker(asked)
        self._unmended.pop(asker, None)
        if asked.kind == "main":
            await self.may_begin.wait()
            self.check("")
        try:
            reply = await self._reply(asked)
        except (BadRequest, UnknownModel) as error:
            # A subagent's model is the plugin's choice, and a wrong one is a tool error.
            if not (asked.kind == "subagent" and asked.agent and isinstance(error, UnknownModel)):
                self._unmended[asker] = error
            raise HandedBack(error.status or 400, error.detail) from None
        self.stop_reasons[reply["id"]] = reply["stop_reason"]
        return reply

    def check(self, agent: str | None = None) -> None:
        """Raises a failure that Claude Code did not get past.

        `agent` narrows that to one subagent, or to the main conversation if it is empty.
        """
        for asker, error in self._unmended.items():
            if agent in (None, asker.agent):
                raise error

    async def _reply(self, asked: Asked) -> Json:
        model = asked.request["model"]
        if asked.is_errand:
            with self._strands.aside():
                return await self._insist(asked, f"{model}, asked for a hook or a tool,")
        self._strands.rests(asked.agent)
        with self._client.clock.working():
            if asked.kind == "compaction":
                return await self._insist(asked, f"{model}, asked to compact the conversation,")
            reply = await self._client.converse(asked.request)
        self._strands.answered(asked.agent, reply)
        return reply

    async def _insist(self, asked: Asked, who: str) -> Json:
        """A reply that is neither refused, cut off nor empty."""
        replies: list[Json] = []

        async def send(_: int) -> Json:
            replies.append(await self._client.converse(asked.request, is_timed=not asked.is_errand))
            return _as_words(replies[-1])

        wants_object = "format" in asked.request.get("output_config", {})
        read = _json_object if wants_object else str
        await answers.answer(send, read, who, "reword its prompt, or choose another model")
        return replies[-1]


def _asker(asked: Asked) -> _Asker:
    """Several hooks may be asking at once."""
    question = text_of(asked.request["messages"][-1]["content"]) if asked.is_errand else ""
    return _Asker(asked.agent, asked.kind, question)


def _json_object(text: str) -> Json | None:
    """As Claude Code reads a prompt hook's answer. It would ignore the hook on any other."""
    return received_object(re.sub(r"^```\w*|```$", "", text.strip()))


def _as_words(reply: Json) -> Json:
    """A call of a tool, or a search and its results, is an answer as much as text is."""
    if not any(block["type"].endswith("tool_use") for block in reply["content"]):
        return reply
    stop_reason = "tool_use" if reply["stop_reason"] == "pause_turn" else reply["stop_reason"]
    return {**reply, "content": "a tool call", "stop_reason": stop_reason}
