"""Rate limits as the live API documents them: token buckets for each model."""

import time

from tests.api.request import Json


class Buckets:
    """Limits for a minute. Cache reads are free. `speed` makes the minute that much shorter."""

    def __init__(self, rpm: int = 0, itpm: int = 0, otpm: int = 0, speed: float = 1) -> None:
        given = {"requests": rpm, "input-tokens": itpm, "output-tokens": otpm}
        self.sizes = {name: size for name, size in given.items() if size}
        self.minute = 60 / speed
        self._levels: dict[str, dict[str, float]] = {}
        self._filled_at: dict[str, float] = {}

    def headers(self, model: str) -> Json:
        found = {}
        for name, level in self._refill(model).items():
            found[f"anthropic-ratelimit-{name}-limit"] = self.sizes[name]
            found[f"anthropic-ratelimit-{name}-remaining"] = max(0, int(level))
        return found

    def wait(self, model: str, usage: Json) -> float:
        """The seconds until a request of that usage would be served. Any output token will do."""
        needs = _needs(usage) | {"output-tokens": 1}
        levels = self._refill(model)
        waits = [
            (min(needs[name], size) - levels[name]) / size * self.minute
            for name, size in self.sizes.items()
        ]
        return max([0, *waits])

    def take(self, model: str, usage: Json) -> None:
        levels = self._refill(model)
        for name in levels:
            levels[name] -= _needs(usage)[name]

    def _refill(self, model: str) -> dict[str, float]:
        now = time.monotonic()
        minutes = (now - self._filled_at.get(model, now)) / self.minute
        self._filled_at[model] = now
        levels = self._levels.setdefault(model, dict(self.sizes))
        for name, size in self.sizes.items():
            levels[name] = min(size, levels[name] + minutes * size)
        return levels


def _needs(usage: Json) -> dict[str, int]:
    uncached = usage["input_tokens"] + usage.get("cache_creation_input_tokens", 0)
    return {"requests": 1, "input-tokens": uncached, "output-tokens": usage["output_tokens"]}
