"""Meters a run's replies as Claude Code reports them."""

from collections import Counter, defaultdict

from ...llm.meter import Meter, Purpose
from ...text import Json

_TOTALS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


class Spending:
    """Feeds one run's meter from Claude Code's output."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._streaming: Json | None = None
        self._seen: set[str] = set()
        self._metered: dict[str, Counter[str]] = defaultdict(Counter)
        self._totals: dict[str, Json] = {}

    @property
    def models(self) -> list[str]:
        return list(self._metered)

    def hear(self, message: Json) -> bool:
        """Whether this message is the first proof that a request has succeeded."""
        event = message.get("event", {})
        if event.get("type") == "message_start":
            self._flush("fault")  # one that is still open broke off
            self._streaming = event["message"]
            self._seen.add(event["message"]["id"])
        elif event.get("type") == "message_delta" and self._streaming:
            self._streaming["usage"] |= {k: v for k, v in event["usage"].items() if v}
            self._flush()
            return True
        elif message["type"] == "assistant":  # a subagent's replies are not streamed to us
            reply = message["message"]
            if reply["id"] not in self._seen and reply["model"] != "<synthetic>":
                self._seen.add(reply["id"])
                self._add(reply["model"], reply["usage"])
                return True
        elif message["type"] == "result":
            self._totals = message.get("modelUsage", {})
        return False

    def settle(self) -> None:
        """Adds what only Claude Code's totals show, such as a prompt hook's requests."""
        self._flush()
        for model, totals in self._totals.items():
            missing = {}
            for kind, name in _TOTALS.items():
                # The totals may spell a model otherwise than its replies do.
                overall = sum(each.get(name, 0) for each in self._totals.values())
                overall -= sum(each[kind] for each in self._metered.values())
                missing[kind] = max(0, min(overall, totals[name] - self._metered[model][kind]))
            if any(missing.values()):
                self._add(model, missing)

    def _flush(self, purpose: Purpose = "agent") -> None:
        reply = self._streaming
        if reply:
            self._streaming = None
            self._add(reply["model"], reply["usage"], purpose)

    def _add(self, model: str, usage: Json, purpose: Purpose = "agent") -> None:
        self._metered[model].update({kind: usage.get(kind) or 0 for kind in _TOTALS})
        self._meter.add(purpose, model, usage)
