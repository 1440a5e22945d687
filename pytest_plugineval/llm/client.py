"""Sends a request until it succeeds or is given up, the same way for agents and judges."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Mapping
from typing import Protocol

from ..clock import Clock
from ..errors import ApiError, Rejected, RunSkipped, UsageError
from ..text import Json, one_line, scrub
from .credentials import secrets
from .throttle import Throttle

logger = logging.getLogger(__name__)

DEFAULT_RETRIES = 10
THROTTLES = (429, 529)
REJECTIONS = (401, 403)
STUCK_SECONDS = 2

Bill = Callable[[Json], None]


class AttemptFailed(Exception):
    """`status` is None for a broken connection or stream."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(f"API error {status}: {message}" if status else f"API error: {message}")
        self.status = status
        self.retry_after = retry_after

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500


class Backend(Protocol):
    """Whatever carries a request to a model."""

    async def send(self, request: Json, clock: Clock, bill: Bill) -> Json:
        """One attempt at a Messages API request: the reply, or AttemptFailed.

        Pauses `clock` while the request waits for this machine. Calls `bill` at most once, with
        the usage, also of an attempt that fails or is cancelled.
        """

    async def close(self) -> None: ...


def max_retries(environ: Mapping[str, str]) -> int:
    """How often a request is retried. Raises UsageError for a bad setting."""
    text = environ.get("CLAUDE_CODE_MAX_RETRIES", "").strip()
    if text and not text.isdecimal():
        raise UsageError(f"CLAUDE_CODE_MAX_RETRIES cannot be {text!r}: give a whole number")
    return int(text or DEFAULT_RETRIES)


class Client:
    """The one client of a Runner. All its requests share one throttle."""

    def __init__(self, backend: Backend, environ: Mapping[str, str]) -> None:
        self.backend = backend
        self.throttle = Throttle()
        self.retries = max_retries(environ)
        self.key_rejected = False
        self._last_failure = ""
        self._secrets = secrets(environ)

    async def request(
        self,
        request: Json,
        clock: Clock,
        patience: float,
        bill: Bill,
        on_failure: Callable[[AttemptFailed], None],
    ) -> Json:
        """The reply. Raises ApiError once retries are used up, or once no request of any run has
        succeeded for `patience` seconds.
        """
        throttle = self.throttle
        used = 0
        failure = AttemptFailed("requests are being refused")
        while True:
            successes = throttle.successes
            if used:
                with clock.paused():
                    left = max(patience - throttle.outage, 0)
                    await asyncio.sleep(min(_delay(used, failure), left))
            with clock.paused():
                if not await throttle.enter(patience):
                    raise self.give_up(failure)
            started = time.monotonic()
            try:
                reply = await self.backend.send(request, clock, bill)
                throttle.succeeded()
                return scrub(reply, self._secrets)
            except AttemptFailed as error:
                failure = error
                if failure.may_pass:
                    throttle.failed()
                if failure.status in THROTTLES and self.retries:
                    throttle.throttled(min(failure.retry_after or 0.5, patience))
            finally:
                throttle.leave()
            clock.refund(time.monotonic() - started)
            logger.debug("a request to %s failed with status %s", request["model"], failure.status)
            on_failure(failure)
            used = self.count(used, failure, successes)
            if not failure.may_pass or used > self.retries or throttle.outage >= patience:
                raise self.give_up(failure)

    def count(self, used: int, failure: AttemptFailed, successes: int) -> int:
        """The retries used after this failure. `successes` is the count at the one before."""
        self._last_failure = str(failure)
        # Being throttled while others get through is queueing, not failing.
        queued = used and failure.status in THROTTLES and self.throttle.successes > successes
        return used if queued else used + 1

    def give_up(self, failure: AttemptFailed) -> ApiError:
        """The error that loses a run to this failure."""
        message = one_line(scrub(str(failure), self._secrets), 500)
        if failure.status in REJECTIONS and not self.throttle.successes:
            self.key_rejected = True
            return Rejected(f"{message} (check the API key and what it may use)")
        return ApiError(message)

    @property
    def trouble(self) -> str | None:
        """Why nothing moves, while no request is getting through."""
        is_stuck = self.throttle.outage > STUCK_SECONDS
        return one_line(scrub(self._last_failure, self._secrets), 60) if is_stuck else None

    def check_key(self) -> None:
        """Raises RunSkipped once the credentials have been rejected."""
        if self.key_rejected:
            raise RunSkipped("the API rejected the credentials")


def _delay(attempt: int, failure: AttemptFailed) -> float:
    backoff = min(0.5 * 2.0 ** min(attempt - 1, 6), 32) * random.uniform(1, 1.25)
    return max(backoff, failure.retry_after)
