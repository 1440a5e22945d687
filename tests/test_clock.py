"""A run's clock, with several strands of work."""

import asyncio
import contextlib

import pytest

from pytest_plugineval.clock import Clock

pytestmark = pytest.mark.quick

LIMIT = 0.1
LONGER = 0.3


def times_out(*strands):
    """Whether a run whose main agent only waits for these uses up its time."""

    async def beside(clock, strand):
        with clock.working():
            await strand(clock)

    async def run():
        clock = Clock()
        try:
            async with clock.limit(LIMIT):
                with clock.delegating():
                    await asyncio.gather(*(beside(clock, strand) for strand in strands))
        except TimeoutError:
            return True
        return False

    return asyncio.run(run())


async def works(clock):
    await asyncio.sleep(LONGER)


async def waits(clock):
    with clock.paused():
        await asyncio.sleep(LONGER)


async def keeps_failing(clock):
    for _ in range(30):
        with contextlib.suppress(ConnectionError), clock.refunded_on(ConnectionError):
            await asyncio.sleep(LONGER / 30)
            raise ConnectionError


def test_it_stands_while_every_strand_waits():
    assert not times_out(waits, waits)


def test_it_goes_while_any_strand_works():
    assert times_out(waits, works, waits)


def test_time_lost_to_failures_is_given_back():
    assert not times_out(keeps_failing, keeps_failing)


def test_failures_do_not_buy_time_for_a_strand_that_works():
    assert times_out(keeps_failing, works)
