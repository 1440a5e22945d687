"""One model's throttle, with no API."""

import asyncio
import time

import pytest

from pytest_plugineval.llm.buckets import Amounts, Buckets
from pytest_plugineval.llm.throttle import URGENT_SECONDS, Claim, Throttle

pytestmark = pytest.mark.quick


def claim(rank=0, patience=5, **more):
    return Claim(rank, 10, patience, **more)


def headers(limit, remaining):
    name = "anthropic-ratelimit-input-tokens"
    return {f"{name}-limit": str(limit), f"{name}-remaining": str(remaining)}


async def queue(throttle, claims):
    """Tasks that wait behind one request, which has the only place."""
    throttle.limit = 1
    assert await throttle.enter(claim())
    tasks = [asyncio.create_task(throttle.enter(each)) for each in claims]
    await asyncio.sleep(0)
    return tasks


async def next_in(throttle, tasks):
    throttle.leave()
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return [tasks.index(task) for task in done]


def test_narrowing_leaves_what_was_in_flight_and_successes_widen_it():
    async def scenario():
        throttle = Throttle()
        for _ in range(4):
            await throttle.enter(claim())
        throttle.narrow(0)
        throttle.leave()
        waiting = asyncio.create_task(throttle.enter(claim()))
        await asyncio.sleep(0.01)
        assert not waiting.done()
        throttle.leave()
        assert await waiting
        narrowed = throttle.limit
        throttle.succeeded(1)
        assert throttle.limit > narrowed

    asyncio.run(scenario())


def test_the_oldest_run_goes_first_and_a_cancelled_one_keeps_no_place():
    async def scenario():
        throttle = Throttle()
        cancelled, *others = await queue(throttle, [claim(1), claim(9), claim(5)])
        cancelled.cancel()
        await asyncio.sleep(0)
        assert await next_in(throttle, others) == [1]

    asyncio.run(scenario())


@pytest.mark.parametrize(("waited", "first"), [(1, 0), (URGENT_SECONDS + 1, 1), (1000, 0)])
def test_a_run_goes_ahead_only_while_that_saves_its_cache(waited, first):
    async def scenario():
        throttle = Throttle()
        tasks = await queue(throttle, [claim(1), claim(2, cached_at=time.monotonic() - waited)])
        assert await next_in(throttle, tasks) == [first]

    asyncio.run(scenario())


def test_a_failure_turns_away_only_those_whose_patience_is_over():
    async def scenario():
        throttle = Throttle()
        impatient, patient = await queue(throttle, [claim(patience=0), claim(patience=60)])
        throttle.failed()
        assert await impatient is None
        assert not patient.done()

    asyncio.run(scenario())


def test_an_outage_lasts_from_the_first_failure_to_the_next_success():
    throttle = Throttle()
    assert throttle.outage == 0
    throttle.failed()
    assert throttle.outage > 0
    throttle.succeeded(1)
    assert throttle.outage == 0


def test_a_bucket_counts_what_was_sent_after_the_request_that_reports_on_it():
    buckets = Buckets()
    first = buckets.draw(Amounts(input_tokens=100))
    buckets.draw(Amounts(input_tokens=200))
    buckets.read(first, headers(limit=600, remaining=300))
    assert buckets.wait(Amounts(input_tokens=300)) == pytest.approx(30, abs=2)


def test_an_older_requests_headers_do_not_replace_a_newer_ones():
    buckets = Buckets()
    first = buckets.draw(Amounts())
    second = buckets.draw(Amounts())
    buckets.read(second, headers(limit=600, remaining=0))
    buckets.read(first, headers(limit=600, remaining=600))
    assert buckets.wait(Amounts(input_tokens=300)) > 0


def test_a_request_larger_than_the_bucket_waits_only_until_it_is_full():
    buckets = Buckets()
    buckets.read(buckets.draw(Amounts()), headers(limit=600, remaining=600))
    assert buckets.wait(Amounts(input_tokens=10_000)) == 0


@pytest.mark.parametrize("limit", ["", "lots", "-1", "0", "1e9"])
def test_headers_that_make_no_sense_hold_nothing_up(limit):
    buckets = Buckets()
    buckets.read(buckets.draw(Amounts()), headers(limit, remaining=0))
    assert buckets.wait(Amounts(1, 100, 100)) == 0
