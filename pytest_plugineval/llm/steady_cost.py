"""What a run cost, as a grader may see it: whatever became of the prompt cache."""

from collections.abc import Iterable

from ..text import Json
from .prices import price

_READ = "cache_read_input_tokens"
_WRITTEN = "cache_creation_input_tokens"


def steady_cost(billed: float | None, lines: Iterable[Json]) -> float | None:
    """The cost had each conversation in the trace started cold and then kept its cache.

    A retry or a long wait lets the cache expire, and another run may have warmed it. Neither is
    the plugin's doing.
    """
    if billed is None:
        return None
    replies = {
        (line.get("parent_tool_use_id"), line["message"].get("id")): line["message"]
        for line in lines
        if line.get("type") == "assistant" and line["message"].get("usage")
    }
    cost = billed
    cached: dict[tuple[str | None, str], int] = {}
    for (conversation, _), reply in replies.items():
        model = reply.get("model", "")
        usage = {key: reply["usage"].get(key) or 0 for key in ("input_tokens", _READ, _WRITTEN)}
        prefix = usage[_READ] + usage[_WRITTEN]
        earlier = cached.get((conversation, model), 0)
        cached[conversation, model] = prefix
        read = earlier if earlier <= prefix else 0  # a shorter one has been compacted
        if read != usage[_READ]:
            steady = usage | {_READ: read, _WRITTEN: prefix - read}
            cost += (price(model, steady) or 0) - (price(model, usage) or 0)
    return cost
