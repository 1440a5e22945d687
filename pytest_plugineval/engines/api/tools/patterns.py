"""Regexes under a limit on processor time, which a busy machine does not use up."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from ....errors import ToolError

T = TypeVar("T")

SECONDS = 20.0


class SearchTime:
    """What one call of a tool may spend on matching. It belongs to one thread."""

    def __init__(self) -> None:
        self._left = SECONDS

    def spend(self, match: Callable[..., T], *args: object) -> T:
        """Calls a method of a `regex` pattern. Raises ToolError once the time is used up."""
        allowance = self._left
        while self._left > 0:
            started = time.thread_time()
            try:
                found = match(*args, timeout=allowance, concurrent=True)
            except TimeoutError:
                # The library also counts what other threads used, so this one may have more due.
                if time.thread_time() - started > self._left / 2:
                    break
                allowance *= 2
            else:
                self._left -= time.thread_time() - started
                return found
        raise ToolError(f"The search took over {SECONDS:g} s. Narrow it, or simplify the pattern.")


class LimitedPattern:
    """Stands in for a pattern of `re`, which has no limit and would stop every other thread."""

    def __init__(self, pattern: str, limit: SearchTime) -> None:
        import regex

        self._compiled = regex.compile(pattern)
        self._limit = limit

    def search(self, text: str) -> Any:
        return self._limit.spend(self._compiled.search, text)
