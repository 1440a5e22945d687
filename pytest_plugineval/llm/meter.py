"""Counts what one run has spent."""

from collections import Counter
from collections.abc import Callable
from typing import Literal, get_args

from ..text import Json
from .prices import price

# A reply that broke off is paid for, but a grader of tokens or cost must not hold it against a run.
Purpose = Literal["agent", "judge", "mock", "user", "fault"]

_TOKEN_KINDS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cache_read": "cache_read_input_tokens",
    "cache_write": "cache_creation_input_tokens",
}


class Meter:
    """Tokens and dollars by purpose. A cost of None is one whose model has no known price."""

    def __init__(self, on_spend: Callable[[float | None], None]) -> None:
        self.tokens: Counter[str] = Counter()
        self.judge_calls = 0
        self.saved: list[float | None] = []  # what each vote that was reused had cost
        self._on_spend = on_spend
        self._costs: dict[Purpose, float | None] = dict.fromkeys(get_args(Purpose), 0)

    def add(self, purpose: Purpose, model: str, usage: Json) -> float | None:
        """Returns what that usage cost."""
        cost = price(model, usage)
        so_far = self._costs[purpose]
        self._costs[purpose] = None if cost is None or so_far is None else so_far + cost
        if purpose == "agent":
            self.tokens.update({kind: usage.get(key) or 0 for kind, key in _TOKEN_KINDS.items()})
        self._on_spend(cost)
        return cost

    @property
    def costs(self) -> list[float | None]:
        return list(self._costs.values())

    def cost(self, purpose: Purpose) -> float | None:
        return self._costs[purpose]
