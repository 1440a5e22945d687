"""Keeps a suite under `--eval-max-cost-usd`, however many runs go at once."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from ..errors import RunSkipped, SetupError, UsageError
from ..llm.prices import is_priced, price
from ..settings import Settings

# A case that has not run yet is expected to cost this many times the dearest one that has.
CAUTION = 2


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


class Budget:
    """Admits runs while those in flight are expected to leave room, and counts what they spend."""

    def __init__(self, ceiling: float | None) -> None:
        self.ceiling = ceiling
        self.spent = 0.0
        self.has_unknown_cost = False
        self._flying: list[Ticket] = []
        self._waiting: dict[Ticket, asyncio.Future[bool]] = {}
        self._finished = 0
        self._dearest = 0.0
        self._dearest_of: dict[str, float] = {}
        self._most_work = 0.0  # the dearest run, with its model's price divided out

    @property
    def is_spent(self) -> bool:
        return self.ceiling is not None and self.spent >= self.ceiling

    async def admit(self, ticket: Ticket) -> None:
        """Waits until the runs in flight are expected to leave something for this one."""
        if self.ceiling is None or ticket in self._flying:
            return
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[ticket] = turn
        self._advance()
        if not await turn:
            raise CeilingReached(self.ceiling)

    def permit(self, ticket: Ticket, model: str) -> None:
        """Before each of an agent's requests."""
        if self.ceiling is None:
            return
        if not is_priced(model):
            raise SetupError(_unpriced(model))
        # The estimate was wrong: these runs are dearer than any before them. Only the oldest goes
        # on, as it would at a concurrency of one.
        if self.spent >= self.ceiling + self._dearest and ticket not in self._flying[:1]:
            raise CeilingReached(self.ceiling)

    def charge(self, ticket: Ticket, cost: float | None) -> None:
        """Counts a reply's cost. None stands for an unknown one."""
        self.has_unknown_cost |= cost is None
        ticket.spent += cost or 0
        self.spent += cost or 0

    def release(self, ticket: Ticket) -> None:
        """Learns from a run that will spend nothing more, and lets waiting ones in."""
        if ticket not in self._flying:
            return
        self._flying.remove(ticket)
        cost = ticket.spent
        if cost:
            self._finished += 1
            self._dearest = max(self._dearest, cost)
            self._dearest_of[ticket.kind] = max(self._dearest_of.get(ticket.kind, 0), cost)
            self._most_work = max(self._most_work, cost / _rate(ticket.model))
        self._advance()

    def _advance(self) -> None:
        """Answers every waiting run that can now start, or that never will."""
        has_room = self._has_room()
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
        to_come = sum(max(self._expected(ticket) - ticket.spent, 0) for ticket in self._flying)
        # Each finished run widens the suite by one.
        return len(self._flying) <= self._finished and self.spent + to_come < (self.ceiling or 0)

    def _expected(self, ticket: Ticket) -> float:
        return self._dearest_of.get(ticket.kind) or CAUTION * self._most_work * _rate(ticket.model)


@cache
def _rate(model: str) -> float:
    """What a typical request to a model costs, to compare models by."""
    return price(model, {"input_tokens": 10_000, "output_tokens": 1000}) or 1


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
