"""When one model's requests go out: as its rate limits allow, and older runs first."""

import asyncio
import logging
import time
from dataclasses import dataclass

from .buckets import Amounts, Buckets, Draw
from .warmup import CACHE_SECONDS

logger = logging.getLogger(__name__)

WIDEST = 1024
CALM_SECONDS = 5
# Failures this far apart, with no request between them, are not one outage.
FORGET_SECONDS = 300
# A run that has waited this long goes ahead of older ones, or it would lose its cache.
URGENT_SECONDS = 0.6 * CACHE_SECONDS


@dataclass(frozen=True, eq=False)
class Claim:
    """What a request asks of the throttle."""

    rank: int
    """Lower for an older run."""
    input_tokens: int
    patience: float
    """It stops waiting once the API has failed everybody for this many seconds."""
    cached_at: float = float("-inf")
    """When its conversation last went into the cache."""

    def order(self, now: float) -> tuple[bool, int]:
        is_urgent = URGENT_SECONDS < now - self.cached_at < CACHE_SECONDS
        return not is_urgent, self.rank


class Throttle:
    """Paces by the rate-limit headers.

    Where they do not explain a 429, as behind a gateway or on a cloud, it limits the requests in
    flight instead. That limit falls at each 429 and rises with each success.
    """

    def __init__(self) -> None:
        self.limit = float(WIDEST)
        self.successes = 0
        self.buckets = Buckets()
        self._in_flight = 0
        self._waiting: dict[Claim, asyncio.Future[Draw | None]] = {}
        self._usual_output = 1.0
        self._closed_until = float("-inf")
        self._timer: asyncio.TimerHandle | None = None
        self._narrowed_at = float("-inf")
        self._failing_since: float | None = None
        self._failed_at = float("-inf")

    @property
    def outage(self) -> float:
        """For how many seconds requests have failed with none succeeding."""
        return 0 if self._failing_since is None else time.monotonic() - self._failing_since

    async def enter(self, claim: Claim) -> Draw | None:
        """Waits for a place, which `leave` gives back. None if the wait has become hopeless."""
        turn: asyncio.Future[Draw | None] = asyncio.get_running_loop().create_future()
        self._waiting[claim] = turn
        self._admit()
        try:
            return await asyncio.shield(turn)
        except asyncio.CancelledError:
            self._waiting.pop(claim, None)
            if turn.done() and turn.result():
                self.leave()
            raise

    def leave(self) -> None:
        self._in_flight -= 1
        self._admit()

    def succeeded(self, output_tokens: int) -> None:
        self.successes += 1
        self._failing_since = None
        self._usual_output += (output_tokens - self._usual_output) / min(self.successes, 20)
        is_calm = time.monotonic() - self._narrowed_at > CALM_SECONDS
        self.limit = min(WIDEST, self.limit + (1 if is_calm else 0.25))

    def failed(self, grace: float = 0) -> None:
        """Turns away those who have waited out their patience, and at least `grace` seconds."""
        now = time.monotonic()
        if self._failing_since is None or now - self._failed_at > FORGET_SECONDS:
            self._failing_since = now
        self._failed_at = now
        for claim in list(self._waiting):
            if self.outage >= max(claim.patience, grace):
                self._waiting.pop(claim).set_result(None)

    def turn_all_away(self) -> None:
        while self._waiting:
            self._waiting.pop(next(iter(self._waiting))).set_result(None)

    def hold(self, seconds: float) -> None:
        """Lets no request start for that long."""
        self._closed_until = max(self._closed_until, time.monotonic() + seconds)

    def narrow(self, seconds: float, least: int = 1) -> None:
        """Called before `leave`. The other requests in flight are what the API will bear.

        If there is none, not even one is, and all wait for that many seconds.
        """
        self._narrowed_at = time.monotonic()
        self.limit = min(self.limit, max(least, self._in_flight - 1))
        logger.debug("throttled: now up to %d requests at once", self.limit)
        if self._in_flight == 1:
            self.hold(seconds)

    def _admit(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._waiting and self._in_flight + 1 <= self.limit:
            now = time.monotonic()
            claim = min(self._waiting, key=lambda claim: claim.order(now))
            amounts = Amounts(1, claim.input_tokens, self._usual_output)
            wait = max(self._closed_until - now, self.buckets.wait(amounts))
            if wait > 0:
                self._timer = asyncio.get_running_loop().call_later(wait, self._admit)
                return
            self._in_flight += 1
            self._waiting.pop(claim).set_result(self.buckets.draw(amounts))
