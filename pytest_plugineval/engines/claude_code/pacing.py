"""Brings one run's requests under the shared throttle and its rules for retrying.

Claude Code makes the requests and retries them. It is told to go on for ever, and is stopped from
here when the shared budget of retries is used up.
"""

import asyncio
import time
from collections.abc import Callable

from ...llm.client import REJECTIONS, THROTTLES, AttemptFailed, Client
from ...llm.run_client import RunClient


class Pacing:
    """Holds a place at the throttle while the main conversation has a request out."""

    def __init__(
        self, client: Client, run_client: RunClient, fail: Callable[[Exception], None]
    ) -> None:
        self._client = client
        self._throttle = client.throttle
        self._run_client = run_client
        self._fail = fail
        self._has_place = False
        self._sent_at: float | None = None
        self._used = 0
        self._successes = 0
        self._waits: set[asyncio.Task[None]] = set()

    @property
    def variables(self) -> dict[str, str]:
        """What tells Claude Code how often to retry."""
        if not self._client.retries:
            return {"CLAUDE_CODE_MAX_RETRIES": "0"}
        # With the watchdog, 429 and 529 do not count against Claude Code's own limit.
        most = str(self._client.retries + 1)
        return {"CLAUDE_CODE_MAX_RETRIES": most, "CLAUDE_CODE_RETRY_WATCHDOG": "1"}

    async def enter(self) -> None:
        """Before a request of the main conversation."""
        self.leave()
        with self._run_client.clock.paused():
            self._has_place = await self._throttle.enter(self._run_client.patience)
        if not self._has_place:
            raise self._client.give_up(AttemptFailed("requests are being refused"))

    def leave(self) -> None:
        if self._has_place:
            self._has_place = False
            self._throttle.leave()

    def sent(self) -> None:
        self._sent_at = time.monotonic()

    def succeeded(self) -> None:
        self._throttle.succeeded()
        self._used = 0
        self._sent_at = None

    def retrying(self, failure: AttemptFailed) -> None:
        """Raises once the run should give up instead."""
        client = self._client
        throttle = self._throttle
        run_client = self._run_client
        if failure.status in REJECTIONS:
            raise client.give_up(failure)
        throttle.failed()
        if failure.status in THROTTLES and self._has_place:
            throttle.throttled(min(failure.retry_after, run_client.patience))
        self.leave()
        now = time.monotonic()
        run_client.clock.refund(max(now - (self._sent_at or now), 0))
        self._sent_at = now + failure.retry_after
        run_client.on_retry(failure)
        self._used = client.count(self._used, failure, self._successes)
        self._successes = throttle.successes
        if self._used > client.retries:
            raise client.give_up(failure)
        task = asyncio.create_task(self._wait(failure, self._sent_at))
        self._waits.add(task)
        task.add_done_callback(self._waits.discard)

    def close(self) -> None:
        self.leave()
        for task in self._waits:
            task.cancel()

    async def _wait(self, failure: AttemptFailed, until: float) -> None:
        """Holds the run's clock while Claude Code backs off."""
        with self._run_client.clock.paused():
            while self._throttle.outage < self._run_client.patience:
                patience = self._run_client.patience - self._throttle.outage
                left = until - time.monotonic()
                if left <= 0:
                    return
                await asyncio.sleep(min(left, patience))
            self._fail(self._client.give_up(failure))
