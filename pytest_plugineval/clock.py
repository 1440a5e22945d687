"""Time: a run's limit, which stands still while it waits for its turn, and timestamps."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime


class Clock:
    """Measures one run's time against its limit."""

    def __init__(self) -> None:
        self._timeout: asyncio.Timeout | None = None
        self._pauses = 0
        self._left = 0.0

    @contextlib.asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[None]:
        """Raises TimeoutError once `seconds` have been used outside pauses."""
        try:
            async with asyncio.timeout(seconds) as self._timeout:
                yield
        finally:
            self._timeout = None

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """The time spent inside does not count."""
        self._settle()
        self._pauses += 1
        self._arm()
        try:
            yield
        finally:
            self._pauses -= 1
            self._arm()

    def refund(self, seconds: float) -> None:
        """Gives back time that went on a failed request."""
        self._settle()
        self._left += seconds
        self._arm()

    def _settle(self) -> None:
        """Notes how much time is left."""
        deadline = self._timeout.when() if self._timeout else None
        if deadline is not None:
            self._left = deadline - asyncio.get_running_loop().time()

    def _arm(self) -> None:
        if self._timeout and not self._timeout.expired():
            now = asyncio.get_running_loop().time()
            self._timeout.reschedule(None if self._pauses else now + self._left)


def timestamp() -> str:
    """The present moment, as the result document writes it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
