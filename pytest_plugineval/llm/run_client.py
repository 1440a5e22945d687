"""One run's way to the model."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ..clock import Clock
from ..text import Json, compact
from .answers import answer
from .client import AttemptFailed, Client
from .meter import Meter, Purpose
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

    @property
    def is_replay(self) -> bool:
        return isinstance(self.source, Playback)

    def is_next(self, speaker: str, instead_of: str) -> bool:
        """Whether this is a replay in which `speaker` has a reply before the other's next."""
        return isinstance(self.source, Playback) and self.source.is_next(speaker, instead_of)

    async def converse(
        self, request: Json, speaker: str = MAIN, purpose: Purpose = "agent"
    ) -> Json:
        """The reply to a Messages API request. `speaker` names the asker in a recording."""
        if isinstance(self.source, Playback):
            return self.source.next(speaker, request["model"])
        message, _ = await self.pay_for(request, speaker, purpose)
        return message

    async def ask(self, speaker: str, model: str, system: str, content: str) -> str:
        """One question with no tools, for a mock, a hook or a tool. Raises NoAnswer."""
        purpose: Purpose = "mock" if speaker == "mock" else "agent"
        request = single_question(model, system, content)
        who = f"{model}, asked for the {speaker},"
        cure = "choose another model with --eval-judge-model"
        return await answer(lambda _: self.converse(request, speaker, purpose), str, who, cure)

    async def pay_for(
        self, request: Json, speaker: str, purpose: Purpose
    ) -> tuple[Json, float | None]:
        """Sends a request to the live API, and returns the reply and its cost."""
        assert isinstance(self.source, Client)
        billed: list[Json] = []

        def settle(purpose: Purpose) -> float | None:
            return self.meter.add(purpose, request["model"], billed.pop()) if billed else 0

        def on_failure(failure: AttemptFailed) -> None:
            settle("fault")
            if purpose == "agent" and failure.may_pass:
                self.on_retry(failure)

        with self.clock.paused():
            paid = await self.permit(request["model"], lambda: len(compact(request)))
        try:
            reply = await self.source.request(
                request, self.clock, self.patience, billed.append, on_failure
            )
        finally:
            cost = settle(purpose)
            paid()
        if self.recording is not None:
            self.recording.append(to_reply(reply, speaker, self.paths))
        return reply, cost


def single_question(model: str, system: str, content: str | list[Json]) -> Json:
    """A request of one user message, with no tools."""
    messages = [{"role": "user", "content": content}]
    return {"model": model, "max_tokens": ANSWER_TOKENS, "system": system, "messages": messages}
