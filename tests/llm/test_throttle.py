"""The shared throttle, with no API."""

import asyncio

import pytest

from pytest_plugineval.llm.throttle import Throttle

pytestmark = pytest.mark.quick


async def fill(throttle, count):
    for _ in range(count):
        assert await throttle.enter(patience=5)


def test_a_429_narrows_it_to_what_was_in_flight_and_successes_widen_it():
    async def scenario():
        throttle = Throttle()
        await fill(throttle, 4)
        throttle.throttled(0)
        throttle.leave()
        waiting = asyncio.create_task(throttle.enter(patience=5))
        await asyncio.sleep(0.01)
        assert not waiting.done()
        throttle.leave()
        assert await waiting
        narrowed = throttle.limit
        throttle.succeeded()
        assert throttle.limit > narrowed

    asyncio.run(scenario())


def test_waiting_requests_go_in_order_and_a_cancelled_one_keeps_no_place():
    async def scenario():
        throttle = Throttle()
        throttle.limit = 1
        await fill(throttle, 1)
        first, second, third = (asyncio.create_task(throttle.enter(patience=5)) for _ in range(3))
        await asyncio.sleep(0)
        first.cancel()
        await asyncio.sleep(0)
        throttle.leave()
        assert await second
        assert not third.done()
        throttle.leave()
        assert await third

    asyncio.run(scenario())


def test_an_outage_lasts_from_the_first_failure_to_the_next_success():
    throttle = Throttle()
    assert throttle.outage == 0
    throttle.failed()
    assert throttle.outage > 0
    throttle.succeeded()
    assert throttle.outage == 0
