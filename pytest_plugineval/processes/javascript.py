"""JavaScript regexes and scripts, run where they can be killed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..text import Json
from . import quickjs_jobs
from .pool import Pool, WorkerFailed

REGEX_SECONDS = 10


class Matches(NamedTuple):
    """How often a pattern was found in a text, and the first match."""

    total: int
    first: str | None


def regex_error(pattern: str, flags: str = "") -> str | None:
    """Why a pattern does not compile, or None."""
    return quickjs_jobs.syntax_error("RegExp", pattern, flags)


def function_error(source: str) -> str | None:
    """Why a function does not compile, or None."""
    return quickjs_jobs.syntax_error("Function", source)


class JavaScript:
    """Each method raises WorkerFailed when a time or memory limit is broken."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._pool = Pool(quickjs_jobs.__name__, environ)

    async def search(
        self, pattern: str, flags: str, texts: Sequence[str], *, count: bool = False
    ) -> list[Matches]:
        """Without `count`, the search of each text stops at its first match."""
        job = {"pattern": pattern, "flags": flags, "texts": texts, "count": count}
        try:
            found = await self._ask(job, REGEX_SECONDS) if texts else []
        except WorkerFailed as error:
            cure = "simplify it so that it backtracks less"
            raise WorkerFailed(f"/{pattern}/ could not be matched: {error}; {cure}") from None
        return [Matches(each["count"], each["first"]) for each in found]

    async def score(
        self, source: str, expected: Any, actual: Any, seconds: float, megabytes: float
    ) -> Json:
        """One of `score`, `threw` or `returned`."""
        job = {"source": source, "expected": expected, "actual": actual}
        # QuickJS counts processor time, which a busy machine does not stretch; the pool's limit is
        # for the built-ins that ignore it.
        limits = {"limit": seconds, "megabytes": megabytes}
        result: Json = await self._ask(job | limits, seconds * 2 + 3)
        return result

    async def close(self) -> None:
        await self._pool.close()

    async def _ask(self, job: Json, seconds: float) -> Any:
        answer = await self._pool.ask(job, seconds)
        if "broke" in answer:
            broken = "time" if "interrupted" in answer["broke"] else "memory"
            raise WorkerFailed(f"it went over its {broken} limit")
        return answer["result"]
