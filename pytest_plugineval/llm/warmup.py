"""Lets one request put a shared prefix into the prompt cache before the crowd sends it."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Hashable

from ..text import Json
from .tokens import tokens_in

CACHE_SECONDS = 300
# As many runs as one case has. For so few, the saving is not worth the wait.
FEW_RUNS = 6
# If the first request is slower than this, the others go without it.
LONGEST_WAIT_SECONDS = 10
# No model caches less.
_SHORTEST_TOKENS = 512


class Prefix:
    """The tools and system text with which many runs' requests begin.

    Until it is cached, at most `most_leaders` requests carry it at once.
    """

    def __init__(self, is_cacheable: bool, most_leaders: int = FEW_RUNS) -> None:
        self._most_leaders = most_leaders
        self._is_cacheable = is_cacheable
        self._used_at = float("-inf")
        self._leaders = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @property
    def is_cached(self) -> bool:
        return time.monotonic() - self._used_at < CACHE_SECONDS

    def used(self) -> None:
        """Notes that the API has read a request that begins with it."""
        if self._is_cacheable:
            self._used_at = time.monotonic()
            self._wake(len(self._waiting))

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Waits until the prefix is cached, or this request is one of those that cache it."""
        if self._is_cacheable and not self.is_cached and self._leaders >= self._most_leaders:
            turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._waiting.append(turn)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(turn, LONGEST_WAIT_SECONDS)
        self._leaders += 1
        try:
            yield
        finally:
            self._leaders -= 1
            self._wake(1)  # in the place of a leader that has failed

    def _wake(self, count: int) -> None:
        while count and self._waiting:
            turn = self._waiting.popleft()
            if not turn.done():
                turn.set_result(None)
                count -= 1


class Prefixes:
    """Tells which requests begin alike."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Prefix] = {}
        self._most_leaders = FEW_RUNS

    def expect(self, runs: int) -> None:
        self._most_leaders = FEW_RUNS if runs <= FEW_RUNS else 1

    def of(self, request: Json) -> Prefix:
        tools = request.get("tools", [])
        texts = _shared_system(request)
        if not texts:
            return Prefix(is_cacheable=False)
        key = (request["model"], tuple(tool.get("name") for tool in tools), tuple(texts))
        if key not in self._known:
            is_cacheable = tokens_in([tools, texts]) >= _SHORTEST_TOKENS
            self._known[key] = Prefix(is_cacheable, self._most_leaders)
        return self._known[key]


def _shared_system(request: Json) -> list[str]:
    """The system texts up to the first cache mark; none if there is no mark."""
    system = request.get("system")
    texts = []
    for block in system if isinstance(system, list) else []:
        # Claude Code puts a line of its own first, which the API does not cache.
        if not block["text"].startswith("x-anthropic-billing-header"):
            texts.append(block["text"])
        if block.get("cache_control"):
            return texts
    return []
