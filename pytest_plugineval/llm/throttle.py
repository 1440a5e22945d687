"""How many requests go out at once: all runs back off together, and recover together."""

import asyncio
import logging
import time
from collections import deque

logger = logging.getLogger(__name__)

WIDEST = 1024
CALM_SECONDS = 5


class Throttle:
    """Admits requests in order, up to a limit that falls at a 429 and rises with each success."""

    def __init__(self) -> None:
        self.limit = float(WIDEST)
        self.successes = 0
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._closed = False
        self._throttled_at = float("-inf")
        self._failing_since: float | None = None

    @property
    def outage(self) -> float:
        """For how many seconds requests have failed with none succeeding."""
        return 0 if self._failing_since is None else time.monotonic() - self._failing_since

    async def enter(self, patience: float) -> bool:
        """Waits for a place. False when an outage has outlasted `patience` meanwhile."""
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            while not turn.done():
                await asyncio.wait([turn], timeout=max(patience - self.outage, 1))
                if not turn.done() and self.outage >= patience:
                    turn.cancel()
        except asyncio.CancelledError:
            if not turn.cancel():
                self.leave()
            raise
        return not turn.cancelled()

    def leave(self) -> None:
        self._in_flight -= 1
        self._admit()

    def succeeded(self) -> None:
        self.successes += 1
        self._failing_since = None
        calm = time.monotonic() - self._throttled_at > CALM_SECONDS
        self.limit = min(WIDEST, self.limit + (1 if calm else 0.25))

    def failed(self) -> None:
        if self._failing_since is None:
            self._failing_since = time.monotonic()

    def throttled(self, seconds: float) -> None:
        """Called before `leave`. The other requests in flight are what the API will bear."""
        self._throttled_at = time.monotonic()
        self.limit = max(1, min(self.limit, self._in_flight - 1))
        logger.debug("throttled: now up to %d requests at once", self.limit)
        if self._in_flight == 1 and not self._closed:
            self._closed = True
            asyncio.get_running_loop().call_later(seconds, self._open)

    def _open(self) -> None:
        self._closed = False
        self._admit()

    def _admit(self) -> None:
        while self._waiting and not self._closed and self._in_flight + 1 <= self.limit:
            turn = self._waiting.popleft()
            if not turn.done():
                self._in_flight += 1
                turn.set_result(None)
