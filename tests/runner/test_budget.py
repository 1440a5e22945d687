"""The budget, with no model."""

import asyncio
import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_plugineval.errors import SetupError
from pytest_plugineval.runner.budget import Budget, CeilingReached, Ticket

pytestmark = pytest.mark.quick

MODEL = "claude-sonnet-4-5"


def spend(ceiling, runs):
    """Has runs of (kind, cost) wait at once. Returns the budget, and the most that ran together."""
    budget = Budget(ceiling)
    flying = set()
    widths = [0]

    async def one(kind, cost):
        ticket = Ticket(kind, MODEL)
        with contextlib.suppress(CeilingReached):
            await budget.admit(ticket)
            flying.add(ticket)
            await asyncio.sleep(0)
            widths.append(len(flying))
            budget.charge(ticket, cost)
            flying.remove(ticket)
        budget.release(ticket)

    async def all_of_them():
        await asyncio.gather(*(one(kind, cost) for kind, cost in runs))

    asyncio.run(all_of_them())
    return budget, max(widths)


def test_with_no_ceiling_everything_starts_at_once():
    budget, width = spend(None, [("a", 1)] * 10)
    assert budget.spent == 10
    assert width == 10


def test_a_ceiling_of_zero_starts_nothing():
    budget, _ = spend(0, [("a", 1)] * 3)
    assert budget.spent == 0


def test_a_roomy_ceiling_widens_as_costs_are_seen():
    budget, width = spend(1000, [("a", 1)] * 40)
    assert budget.spent == 40
    assert width > 4


@given(st.integers(1, 30), st.integers(1, 5))
def test_runs_that_cost_alike_overshoot_by_less_than_one(ceiling, cost):
    budget, _ = spend(ceiling, [("a", cost)] * 40)
    assert ceiling <= budget.spent < ceiling + cost


def test_an_unknown_price_is_remembered_and_refused_under_a_ceiling():
    budget = Budget(1)
    ticket = Ticket("a", MODEL)
    budget.charge(ticket, None)
    assert budget.has_unknown_cost
    with pytest.raises(SetupError, match="no known price"):
        asyncio.run(budget.permit(ticket, "mystery"))
