"""Keeps a Runner under `--eval-max-cost-usd`, however many runs go at once.

There are two lines. No run starts at the ceiling, and no request starts at `OVERRUN` times it.
Short of either line, whatever is in flight counts with what it is expected to cost.
"""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from ..errors import RunSkipped, SetupError, UsageError
from ..llm.prices import is_priced, price
from ..llm.tokens import CHARACTERS_PER_TOKEN
from ..settings import Settings

# Runs in flight may finish, up to this many times the ceiling.
OVERRUN = 1.25
# A case that has not run yet is expected to cost this many times the dearest one that has.
CAUTION = 2
_USUAL_OUTPUT_TOKENS = 1000


class CeilingReached(RunSkipped):
    """The budget has nothing left for this run."""

    def __init__(self, ceiling: float) -> None:
        super().__init__(f"the cost ceiling of ${ceiling:g} was reached")


@dataclass(eq=False)
class Ticket:
    """One run's share in the spending. Runs of one `kind` are expected to cost alike."""

    kind: str
    model: str
    spent: float = 0


@dataclass(eq=False)
class _Request:
    """A request that is in flight, or that waits to be."""

    ticket: Ticket
    least_cost: float


class Spend(NamedTuple):
    """Where one Budget stands, as it tells the others that share its ceiling."""

    spent: float = 0
    runs_to_come: float = 0
    """What its runs in flight are still expected to cost."""
    requests_to_come: float = 0
    """The same, of its requests in flight."""


def sum_of_spends(spends: Iterable[Spend]) -> Spend:
    """Where several Budgets stand together."""
    return Spend(*(sum(figures) for figures in zip(*spends, strict=True)))


class Budget:
    """Admits runs and requests while there is room for them, and counts what they spend.

    Budgets in several processes share a ceiling by passing each `on_change` to the others' `hear`.
    """

    def __init__(self, ceiling: float | None) -> None:
        self.ceiling = ceiling
        self.spent = 0.0
        self.has_unknown_cost = False
        self.on_change: Callable[[Spend], None] | None = None
        self._others = Spend()
        self._told = Spend()
        self._flying: list[Ticket] = []
        self._waiting: dict[Ticket, asyncio.Future[bool]] = {}
        self._requests: list[_Request] = []
        self._waiting_requests: dict[_Request, asyncio.Future[bool]] = {}
        self._finished = 0
        self._dearest_of: dict[str, float] = {}
        self._most_work = 0.0  # the dearest run, with its model's price divided out
        self._dearest_reply = 0.0

    @property
    def is_spent(self) -> bool:
        return self.ceiling is not None and self._spent_by_all >= self.ceiling

    async def admit(self, ticket: Ticket) -> None:
        """Waits until the runs in flight are expected to leave something for this one."""
        if self.ceiling is None or ticket in self._flying:
            return
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[ticket] = turn
        self._advance()
        if not await turn:
            raise CeilingReached(self.ceiling)

    async def permit(
        self, ticket: Ticket, model: str, length: Callable[[], int] = lambda: 0
    ) -> Callable[[], None]:
        """Waits until a request may start. `length` counts its characters. Raises CeilingReached.

        Returns a function to call once the request has been charged for, or has failed.
        """
        if self.ceiling is None:
            return lambda: None
        if not is_priced(model):
            raise SetupError(_unpriced(model))
        request = _Request(ticket, _least_cost(model, length()))
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting_requests[request] = turn
        self._advance()
        try:
            if not await turn:
                raise CeilingReached(self.ceiling)
        except asyncio.CancelledError:
            self._end_request(request)
            raise
        return partial(self._end_request, request)

    def charge(self, ticket: Ticket, cost: float | None) -> None:
        """Counts a reply's cost. None stands for an unknown one."""
        if cost is None:
            self.has_unknown_cost = True
            return
        ticket.spent += cost
        self.spent += cost
        self._dearest_reply = max(self._dearest_reply, cost)
        if self.ceiling is not None:
            self._advance()

    def release(self, ticket: Ticket) -> None:
        """Learns from a run that will spend nothing more, and lets waiting ones in."""
        if self.ceiling is None:
            return
        self._requests = [request for request in self._requests if request.ticket is not ticket]
        if ticket in self._flying:
            self._flying.remove(ticket)
            self._learn_from(ticket)
        self._advance()

    def hear(self, others: Spend) -> None:
        """Takes in the sum of what the other Budgets under this ceiling have last said."""
        self._others = others
        self._advance()

    @property
    def _spent_by_all(self) -> float:
        return self.spent + self._others.spent

    def _learn_from(self, ticket: Ticket) -> None:
        if ticket.spent:
            self._finished += 1
            self._dearest_of[ticket.kind] = max(self._dearest_of.get(ticket.kind, 0), ticket.spent)
            self._most_work = max(self._most_work, ticket.spent / _rate(ticket.model))

    def _end_request(self, request: _Request) -> None:
        if request in self._requests:
            self._requests.remove(request)
            self._advance()

    def _advance(self) -> None:
        """Answers all that wait and can now start, or never will."""
        self._answer_requests()
        self._answer_runs()
        if self.on_change:
            now = Spend(self.spent, self._runs_to_come(), self._requests_to_come())
            if now != self._told:
                self._told = now
                self.on_change(now)

    def _answer_requests(self) -> None:
        room = OVERRUN * (self.ceiling or 0) - self._spent_by_all
        for request, turn in list(self._waiting_requests.items()):
            if not turn.done():
                in_flight = self._requests_to_come() + self._others.requests_to_come
                if 0 < room <= in_flight:
                    return
                turn.set_result(room > 0)
                if room > 0:
                    self._requests.append(request)
            del self._waiting_requests[request]

    def _answer_runs(self) -> None:
        has_room = self._has_room()
        if not (has_room or self.is_spent):
            return
        probing = self._probing()
        for ticket, turn in list(self._waiting.items()):
            if turn.done():  # it was cancelled
                del self._waiting[ticket]
            elif self.is_spent:
                del self._waiting[ticket]
                turn.set_result(False)
            elif has_room and self._may_start(ticket, probing):
                del self._waiting[ticket]
                turn.set_result(True)
                self._flying.append(ticket)
                has_room = self._has_room()
                probing = self._probing()

    def _may_start(self, ticket: Ticket, probing: set[str]) -> bool:
        """One run of a kind finds out its cost, and each kind found out allows one more probe."""
        if ticket.kind in self._dearest_of:
            return True
        return ticket.kind not in probing and len(probing) < max(len(self._dearest_of), 1)

    def _probing(self) -> set[str]:
        """The kinds of run whose cost a run in flight is finding out."""
        return {ticket.kind for ticket in self._flying if ticket.kind not in self._dearest_of}

    def _has_room(self) -> bool:
        if len(self._flying) > self._finished:  # each finished run widens the suite by one
            return False
        to_come = self._runs_to_come() + self._others.runs_to_come
        return self._spent_by_all + to_come < (self.ceiling or 0)

    def _runs_to_come(self) -> float:
        return sum(max(self._expected(ticket) - ticket.spent, 0) for ticket in self._flying)

    def _requests_to_come(self) -> float:
        return sum(max(request.least_cost, self._dearest_reply) for request in self._requests)

    def _expected(self, ticket: Ticket) -> float:
        """A run in flight that has outgrown all before it shows that the others may too."""
        known = self._dearest_of.get(ticket.kind) or CAUTION * self._most_work * _rate(ticket.model)
        if ticket.spent > known > 0:
            return CAUTION * ticket.spent
        return known


@cache
def _rate(model: str) -> float:
    """What a typical request to a model costs, to compare models by."""
    return price(model, {"input_tokens": 10_000, "output_tokens": _USUAL_OUTPUT_TOKENS}) or 1


def _least_cost(model: str, characters: int) -> float:
    """Of a request that misses the cache, with a reply of the usual length."""
    usage = {
        "input_tokens": characters // CHARACTERS_PER_TOKEN,
        "output_tokens": _USUAL_OUTPUT_TOKENS,
    }
    return price(model, usage) or 0


def check_prices(models: Iterable[str], settings: Settings) -> None:
    """Raises UsageError if a ceiling is set that one of these models could not be held under."""
    if settings.max_cost_usd is None or settings.replay:
        return
    for model in sorted(models):
        if not is_priced(model):
            raise UsageError(_unpriced(model))


def _unpriced(model: str) -> str:
    return (
        f"{model} has no known price, so it cannot be held under --eval-max-cost-usd; "
        "drop the ceiling, choose another model, or upgrade genai-prices"
    )
