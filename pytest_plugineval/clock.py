"""Time: a run's limit, which stands still while it waits for its turn, and timestamps."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime


@dataclass(eq=False)
class _Strand:
    """One line of work in a run, such as the main agent or a subagent beside it."""

    pauses: int = 0
    delegations: int = 0
    charged: float = 0
    """Its share of the seconds that the run has used."""

    @property
    def is_working(self) -> bool:
        return not (self.pauses or self.delegations)


_current: ContextVar[_Strand | None] = ContextVar("strand", default=None)


class Clock:
    """Measures one run's time against its limit.

    It stands still only while some strand of the run is paused and no other is at work.
    """

    def __init__(self) -> None:
        self._timeout: asyncio.Timeout | None = None
        self._main = _Strand()
        self._strands = [self._main]
        self._left = 0.0
        self._settled_at = time.monotonic()

    @contextlib.asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[None]:
        """Raises TimeoutError once `seconds` have been used outside pauses."""
        try:
            async with asyncio.timeout(None) as self._timeout:
                with self._changing():
                    self._left = seconds
                yield
        finally:
            self._timeout = None

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """What happens inside is a strand of its own, beside the run's others."""
        strand = _Strand()
        outer = _current.get()
        _current.set(strand)
        with self._changing():
            self._strands.append(strand)
        try:
            yield
        finally:
            with self._changing():
                self._strands.remove(strand)
            _current.set(outer)

    @contextlib.contextmanager
    def delegating(self) -> Iterator[None]:
        """Inside, this strand only waits for others, and so does not keep the clock going."""
        strand = self._strand
        with self._changing():
            strand.delegations += 1
        try:
            yield
        finally:
            with self._changing():
                strand.delegations -= 1

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Inside, this strand waits for something that is not the plugin's doing."""
        strand = self._strand
        with self._changing():
            strand.pauses += 1
        try:
            yield
        finally:
            with self._changing():
                strand.pauses -= 1

    @contextlib.contextmanager
    def refunded_on(self, failure: type[Exception]) -> Iterator[None]:
        """If the work inside ends in that failure, the run gets back its share of the time."""
        strand = self._strand
        with self._changing():
            before = strand.charged
        try:
            yield
        except failure:
            with self._changing():
                self._left += strand.charged - before
            raise

    @property
    def _strand(self) -> _Strand:
        strand = _current.get()
        return strand if strand and strand in self._strands else self._main

    @property
    def _is_running(self) -> bool:
        if any(strand.is_working for strand in self._strands):
            return True
        return not any(strand.pauses for strand in self._strands)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Charges the time so far before a change, and sets the deadline after it."""
        now = time.monotonic()
        used = now - self._settled_at
        self._settled_at = now
        if self._is_running:
            self._left -= used
        workers = [strand for strand in self._strands if strand.is_working]
        for strand in workers:
            strand.charged += used / len(workers)
        yield
        if self._timeout and not self._timeout.expired():
            deadline = asyncio.get_running_loop().time() + self._left
            self._timeout.reschedule(deadline if self._is_running else None)


def timestamp() -> str:
    """The present moment, as the result document writes it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
