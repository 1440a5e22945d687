"""What each of Claude Code's requests, and each failure of one, means for its run."""

import asyncio
import re

from ...errors import ApiError, BadRequest, UnknownModel
from ...jsontext import received_object
from ...llm import answers
from ...llm.run_client import RunClient
from ...text import Json
from .relay import Asked, HandedBack


class Traffic:
    """Sends one run's requests through its client, which paces, retries and meters them."""

    def __init__(self, client: RunClient) -> None:
        self.may_begin = asyncio.Event()
        """The conversation waits for this, so that nothing is spent on a run that cannot count."""
        self.stop_reasons: dict[str, str] = {}
        """By the id of the reply. Claude Code reports a reply's blocks before it knows."""
        self._client = client
        self._unmended: dict[tuple[str, str], ApiError] = {}

    async def answer(self, asked: Asked) -> Json:
        """The reply. Raises HandedBack, or whatever ends the run."""
        if asked.kind == "main":
            await self.may_begin.wait()
        with self._client.clock.working():
            if asked.is_errand:
                return await self._insist(
                    asked, f"{asked.request['model']}, asked for a hook or a tool,"
                )
            return await self._converse(asked)

    def check(self, agent: str | None = None) -> None:
        """Raises a failure that Claude Code did not get past, in one subagent or else anywhere."""
        for (asker, _), error in self._unmended.items():
            if agent in (None, asker):
                raise error

    async def _converse(self, asked: Asked) -> Json:
        asker = (asked.agent, asked.kind)
        try:
            if asked.kind == "compaction":
                reply = await self._insist(asked, f"{asked.request['model']}, asked to compact,")
            else:
                reply = await self._client.converse(asked.request)
        except (BadRequest, UnknownModel) as error:
            # A subagent's model is the plugin's choice, and a wrong one is a tool error.
            if not (asked.agent and isinstance(error, UnknownModel)):
                self._unmended[asker] = error
            raise HandedBack(error.status or 400, error.detail) from None
        self._unmended.pop(asker, None)
        self.stop_reasons[reply["id"]] = reply["stop_reason"]
        return reply

    async def _insist(self, asked: Asked, who: str) -> Json:
        """A reply that is neither refused, cut off nor empty."""
        replies: list[Json] = []

        async def send(_: int) -> Json:
            replies.append(await self._client.converse(asked.request))
            return _as_words(replies[-1])

        wants_object = "format" in asked.request.get("output_config", {})
        read = _json_object if wants_object else str
        await answers.answer(send, read, who, "reword its prompt, or choose another model")
        return replies[-1]


def _json_object(text: str) -> Json | None:
    """As Claude Code reads a prompt hook's answer. It would ignore the hook on any other."""
    return received_object(re.sub(r"^```\w*|```$", "", text.strip()))


def _as_words(reply: Json) -> Json:
    """A call of a tool, or a search and its results, is an answer as much as text is."""
    if not any(block["type"].endswith("tool_use") for block in reply["content"]):
        return reply
    stop_reason = "tool_use" if reply["stop_reason"] == "pause_turn" else reply["stop_reason"]
    return {**reply, "content": "a tool call", "stop_reason": stop_reason}
