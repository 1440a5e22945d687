"""What carries a request to a model, and how it reports on the way."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ..clock import Clock
from ..text import Json
from .failures import AttemptFailed, Stalled


@dataclass
class Watch:
    """Follows one attempt at a request, and ends it if it stalls."""

    clock: Clock
    first_block_seconds: float
    next_event_seconds: float
    """For how long a reply that is not timed may stand still once it has begun."""
    dead_seconds: float
    """For how long a connection may carry nothing, not even a ping."""
    is_timed: bool
    """Whether the run's clock goes while the reply comes, and so is the limit on it."""
    enough_text: int | None = None
    """How many characters of a reply without tool calls are worth paying for."""
    opened: Callable[[], None] = lambda: None
    """To be called when the reply opens, by which time the prompt is in the cache."""
    heard: Callable[[Mapping[str, str]], None] = lambda _: None
    """To be given the response's headers."""
    usage: Json = field(default_factory=dict)
    has_progressed: bool = False
    _pause: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _timeout: asyncio.Timeout | None = None
    _allowed: float = 0

    def bill(self, usage: Json) -> None:
        """Notes what the attempt used, also if it fails or is cancelled."""
        self.usage = usage

    def sent(self) -> None:
        """To be called as the request leaves this machine."""
        self._allow(self.first_block_seconds)

    def progressed(self) -> None:
        """To be called at the reply's first content block, and at each event after it."""
        if not self.is_timed:
            self._allow(self.next_event_seconds)
        elif not self.has_progressed:
            self._allow(None)
            self._pause.close()
        self.has_progressed = True

    @property
    def has_stalled(self) -> bool:
        return bool(self._timeout and self._timeout.expired())

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Raises Stalled. The run is charged only for a reply that has begun and does not fail."""
        with self.clock.refunded_on(AttemptFailed), self._pause:
            self._pause.enter_context(self.clock.paused())
            try:
                async with asyncio.timeout(None) as self._timeout:
                    yield
            except TimeoutError:
                raise Stalled(self._allowed) from None

    def _allow(self, seconds: float | None) -> None:
        if self._timeout and not self.has_stalled:
            self._allowed = seconds or 0
            now = asyncio.get_running_loop().time()
            self._timeout.reschedule(None if seconds is None else now + seconds)


class Backend(Protocol):
    """Whatever carries a request to a model."""

    async def send(self, request: Json, watch: Watch) -> Json:
        """One attempt at a Messages API request: the reply, or AttemptFailed."""

    async def close(self) -> None: ...
