"""Asks a model for text, and never sends a request that could take the total past a ceiling."""

import asyncio
from collections.abc import Callable, Mapping

from ..clock import Clock
from ..llm.client import Client
from ..llm.messages_api import MessagesApi
from ..llm.meter import Meter
from ..llm.prices import price
from ..llm.replay import Placeholders
from ..llm.run_client import RunClient
from ..runner.budget import CeilingReached
from ..text import Json

REPLY_TOKENS = 12_000

_PATIENCE_SECONDS = 120
_FEWEST_CHARACTERS_PER_TOKEN = 2


class Writer:
    """Unlike a pass's budget, this counts each request in flight at the most that it can cost.

    Making one raises UsageError without a key.
    """

    def __init__(self, model: str, ceiling: float, environ: Mapping[str, str]) -> None:
        self.model = model
        self.spent = 0.0
        self._ceiling = ceiling
        self._in_flight: list[float] = []
        self._settled = asyncio.Event()
        self._client = Client(MessagesApi(environ), environ)

    def most_for(self, question: str) -> float:
        """The price of a question with the longest reply. Other scripts take more tokens."""
        tokens = len(question.encode("utf-8", "replace")) // _FEWEST_CHARACTERS_PER_TOKEN
        return price(self.model, {"input_tokens": tokens, "output_tokens": REPLY_TOKENS}) or 0

    async def reply(self, system: str, question: str) -> Json:
        """A Messages API message. Raises CeilingReached, RunSkipped or RunLost."""
        most = self.most_for(system + question)
        client = RunClient(
            source=self._client,
            meter=Meter(self._charge),
            clock=Clock(),
            patience=_PATIENCE_SECONDS,
            paths=Placeholders({}),
            permit=lambda *_: self._reserve(most),
            on_retry=lambda _: None,
        )
        request = {
            "model": self.model,
            "max_tokens": REPLY_TOKENS,
            "system": system,
            "messages": [{"role": "user", "content": question}],
        }
        message, _ = await client.pay_for(request, "draft", "judge")
        return message

    async def close(self) -> None:
        await self._client.backend.close()

    def _charge(self, cost: float | None) -> None:
        self.spent += cost or 0

    async def _reserve(self, most: float) -> Callable[[], None]:
        while self.spent + sum(self._in_flight) + most > self._ceiling:
            if not self._in_flight:
                raise CeilingReached(self._ceiling)
            self._settled.clear()
            await self._settled.wait()
        self._in_flight.append(most)

        def release() -> None:
            self._in_flight.remove(most)
            self._settled.set()

        return release
