"""One run's way to the model."""

import contextlib
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from functools import partial

from ..clock import Clock
from ..errors import ApiError
from ..text import Json, compact
from .answers import answer
from .client import Call, Client
from .failures import AttemptFailed
from .meter import Meter, Purpose
from .models import is_current
from .replay import MAIN, Placeholders, Playback, Reply, to_reply

ANSWER_TOKENS = 8192


@dataclass
class RunClient:
    """Meters, records and replays every request of one run."""

    source: Client | Playback
    meter: Meter
    clock: Clock
    patience: float
    """For how many seconds the API may fail everybody before this run is given up."""
    paths: Placeholders
    permit: Callable[[str, Callable[[], int]], Awaitable[Callable[[], None]]]
    """Given a model and a way to count a request's characters, waits for the budget or raises
    RunSkipped. Returns a function to call once that request has been paid for, or has failed."""
    on_retry: Callable[[AttemptFailed], None]
    recording: list[Reply] | None = None
    enough_text: int | None = None
    """The main agent's reply is cut off at this many characters, unless it has begun a call."""
    judges: Collection[str] = ()
    """The models that will grade this run. Once one of them is gone, it pays for nothing more."""

    def __post_init__(self) -> None:
        self._rank = next(self.source.ranks) if isinstance(self.source, Client) else 0

    def is_next(self, speaker: str, instead_of: str) -> bool:
        """Whether this is a replay in which `speaker` has a reply before the other's next."""
        return isinstance(self.source, Playback) and self.source.is_next(speaker, instead_of)

    async def converse(
        self,
        request: Json,
        speaker: str = MAIN,
        purpose: Purpose = "agent",
        *,
        is_timed: bool = True,
    ) -> Json:
        """The reply to a Messages API request. `speaker` names the asker in a recording.

        Unless `is_timed`, the reply's time is not the run's, and has a limit of its own.
        """
        if isinstance(self.source, Playback):
            return self.source.next(speaker, request["model"])
        message, _ = await self.pay_for(request, speaker, purpose, is_timed=is_timed)
        return message

    async def ask(self, speaker: str, model: str, system: str, content: str) -> str:
        """One question with no tools, for a mock, a hook or a tool. Raises NoAnswer."""
        purpose: Purpose = "mock" if speaker == "mock" else "agent"
        request = single_question(model, system, content)
        who = f"{model}, asked for the {speaker},"
        cure = "choose another model with --eval-judge-model"
        send = partial(self.converse, request, speaker, purpose, is_timed=False)
        return await answer(lambda _: send(), str, who, cure)

    async def pay_for(
        self, request: Json, speaker: str, purpose: Purpose, *, is_timed: bool = False
    ) -> tuple[Json, float | None]:
        """Sends a request to the live API, and returns the reply and its cost."""
        await self._probe_judges()
        enough_text = self.enough_text if speaker == MAIN else None
        reply, cost = await self._send(request, purpose, is_timed=is_timed, enough_text=enough_text)
        if self.recording is not None:
            self.recording.append(to_reply(reply, speaker, self.paths))
        return reply, cost

    async def _probe_judges(self) -> None:
        """Asks a judge of doubtful name for one token, before any run is paid for in vain."""
        assert isinstance(self.source, Client)
        client = self.source
        for judge in self.judges:
            if is_current(judge) or judge in client.probed:
                continue
            with self.clock.paused():
                async with client.probing:
                    if judge not in client.probed:
                        request = single_question(judge, "Answer in one word.", "Ready?")
                        with contextlib.suppress(ApiError):  # the client remembers what matters
                            await self._send(request | {"max_tokens": 1}, "fault", is_timed=False)
                        client.probed.add(judge)

    async def _send(
        self, request: Json, purpose: Purpose, *, is_timed: bool, enough_text: int | None = None
    ) -> tuple[Json, float | None]:
        assert isinstance(self.source, Client)
        model = request["model"]
        costs: list[float | None] = [0]

        def settle(usage: Json, failure: AttemptFailed | None) -> None:
            if usage:
                costs.append(self.meter.add("fault" if failure else purpose, model, usage))
            if failure and failure.may_pass and purpose == "agent":
                self.on_retry(failure)

        call = Call(
            request,
            rank=self._rank,
            clock=self.clock,
            patience=self.patience,
            is_timed=is_timed,
            needed_later=self.judges,
            permit=lambda: self.permit(model, lambda: len(compact(request))),
            settle=settle,
            enough_text=enough_text,
        )
        reply = await self.source.request(call)
        return reply, costs[-1]


def single_question(model: str, system: str, content: str | list[Json]) -> Json:
    """A request of one user message, with no tools."""
    messages = [{"role": "user", "content": content}]
    return {"model": model, "max_tokens": ANSWER_TOKENS, "system": system, "messages": messages}
