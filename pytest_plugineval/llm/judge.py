"""Puts questions about one run to a judge, paying for each vote once."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from ..text import Json, compact
from ..transcript import text_of
from .replay import Playback
from .run_client import RunClient, single_question


class NotJudged(Exception):
    """A replay holds no vote on this rubric and evidence."""


class JudgeSkipped(Exception):
    """The cost ceiling was reached before this run's judging."""


class Votes(Protocol):
    """Judges' answers that were paid for earlier."""

    def get(self, key: str) -> Json | None: ...

    def put(self, key: str, text: str, cost: float | None) -> None: ...


@dataclass(frozen=True)
class Judge:
    """One model, as the judge of one run."""

    client: RunClient
    model: str
    votes: Votes | None
    may_spend: Callable[[], Awaitable[bool]]
    """Asked before a vote is paid for."""

    async def ask(
        self,
        system: str,
        content: str | list[Json],
        vote: int,
        worth_keeping: Callable[[str], object] = str.strip,
    ) -> str:
        """The reply. `vote` numbers the separate answers to one question."""
        client = self.client
        question = compact(client.paths.hide([system, content]))
        about = hashlib.sha256(question.encode()).hexdigest()
        speaker = f"judge {about[:16]} vote {vote}"
        if isinstance(client.source, Playback):
            recorded = client.source.vote(speaker)
            if recorded is None:
                raise NotJudged
            return recorded

        key = f"{self.model} {about} {vote}"
        earlier = self.votes.get(key) if self.votes else None
        if earlier:
            client.meter.saved.append(earlier["cost"])
            return str(earlier["text"])

        if not await self.may_spend():
            raise JudgeSkipped
        request = single_question(self.model, system, content)
        message, cost = await client.pay_for(request, speaker, "judge")
        client.meter.judge_calls += 1
        text = text_of(message["content"])
        if self.votes and worth_keeping(text):
            self.votes.put(key, text, cost)
        return text
