"""Puts questions about one run to a judge, paying for each vote once."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ..text import Json
from ..transcript import text_block, text_of
from .answers import answer
from .question import Question, VoteLabel, digest, version_1_label, vote_label
from .recorded_votes import RecordedVotes
from .replay import Playback
from .run_client import RunClient, single_question

T = TypeVar("T")

_CURE = "reword the rubric, or choose another judge with --eval-judge-model"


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
    warn: Callable[[str], None]

    async def ask(self, question: Question, vote: int, read: Callable[[str], T | None]) -> T:
        """What `read` makes of the judge's reply; it returns None for a reply with no verdict.

        `vote` numbers the separate answers to one question. A reply with no verdict is never
        used or stored: the judge is asked again, and then NoAnswer loses the run.
        """
        requests = self._request_digests(question, vote)
        source = self.client.source
        if isinstance(source, Playback):
            text = RecordedVotes(source, self.warn).find(
                self._label(question, vote),
                [version_1_label(*each) for each in requests],
                lambda text: read(text) is not None,
            )
            recorded = read(text)
            assert recorded is not None
            return recorded

        keys = [f"{self.model} {request} {number}" for request, number in requests]
        for key in keys:
            earlier = self.votes.get(key) if self.votes else None
            stored = read(str(earlier["text"])) if earlier else None
            if earlier and stored is not None:
                self.client.meter.saved.append(earlier["cost"])
                return stored

        if not await self.may_spend():
            raise JudgeSkipped
        return await self._pay_for(question, vote, read, keys[0])

    async def _pay_for(
        self, question: Question, vote: int, read: Callable[[str], T | None], key: str
    ) -> T:
        client = self.client
        speaker = "judge" if client.recording is None else str(self._label(question, vote))
        paid: list[tuple[str, float | None]] = []

        async def send(number: int) -> Json:
            content = question.content if number == 1 else _with_reminder(question)
            request = single_question(self.model, question.system, content)
            message, cost = await client.pay_for(request, speaker, "judge")
            client.meter.judge_calls += 1
            paid.append((text_of(message["content"]), cost))
            return message

        verdict = await answer(send, read, f"the judge {self.model}", _CURE)
        if self.votes:
            self.votes.put(key, *paid[-1])
        return verdict

    def _request_digests(self, question: Question, vote: int) -> list[tuple[str, int]]:
        """What a stored vote is kept under: the whole request, since new wording is a new judge.

        The second is where version 1 kept the vote of an llm-judge that had to be asked again.
        """
        hide = self.client.paths.hide
        first = digest(hide([question.system, question.content]))
        again = digest(hide([question.system, _with_reminder(question)]))
        return [(first, vote), (again, vote + 1)] if question.reminder else [(first, vote)]

    def _label(self, question: Question, vote: int) -> VoteLabel:
        hide = self.client.paths.hide
        parts = hide([question.rubric, question.evidence, question.engine_text])
        return vote_label(parts[0], parts[1], parts[2], vote)


def _with_reminder(question: Question) -> str | list[Json]:
    if isinstance(question.content, str):
        return question.content + question.reminder
    if not question.reminder:
        return question.content
    return [*question.content, text_block(question.reminder.strip())]
