"""Sends a request until it succeeds or is given up, the same way for agents and judges."""

import asyncio
import contextlib
import itertools
import logging
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

from ..clock import Clock
from ..errors import UsageError
from ..text import Json, one_line, scrub
from .access import Access
from .backend import Backend, Watch
from .buckets import Draw
from .credentials import secrets
from .failures import AttemptFailed, Stalled
from .fitting import Fitting
from .throttle import Claim, Throttle
from .tokens import prompt_tokens, uncached_tokens
from .warmup import Prefix, Prefixes

logger = logging.getLogger(__name__)

DEFAULT_RETRIES = 10
STALL_RETRIES = 2
FIRST_BLOCK_SECONDS = 60
SILENCE_SECONDS = 120
# A `retry-after` of up to this long is waited out, whatever the case's timeout.
LONGEST_RETRY_AFTER = 120
STUCK_SECONDS = 2


def max_retries(environ: Mapping[str, str]) -> int:
    """How often a request is retried. Raises UsageError for a bad setting."""
    text = environ.get("CLAUDE_CODE_MAX_RETRIES", "").strip()
    if text and not text.isdecimal():
        raise UsageError(f"CLAUDE_CODE_MAX_RETRIES cannot be {text!r}: give a whole number")
    return int(text or DEFAULT_RETRIES)


@dataclass(eq=False)
class Call:
    """One request of one run, through all its attempts."""

    request: Json
    rank: int
    """Lower for an older run."""
    clock: Clock
    patience: float
    """For how many seconds the API may fail everybody before the request is given up."""
    is_timed: bool
    """Whether the reply's time is the run's own. A judge's or a mock's is not."""
    needed_later: Collection[str]
    """The models without which the run would be paid for in vain."""
    permit: Callable[[], Awaitable[Callable[[], None]]]
    """Waits for the budget. Returns a function to call once the attempt has been settled."""
    settle: Callable[[Json, AttemptFailed | None], None]
    """Is given each attempt's usage, and its failure if it had one."""
    enough_text: int | None = None
    """The reply is cut off at this many characters of text, unless it has begun a tool call."""
    retries: int = 0
    stalls: int = 0

    @property
    def model(self) -> str:
        return str(self.request["model"])

    def allowed(self, seconds: float) -> float:
        """A limit on waiting for the API, which doubles with each stall."""
        return min(seconds, self.patience) * 2.0**self.stalls


class Client:
    """The one client of a Runner. All its requests to a model share one throttle."""

    def __init__(self, backend: Backend, environ: Mapping[str, str]) -> None:
        self.backend = backend
        self.retries = max_retries(environ)
        self.ranks = itertools.count()
        self.probed: set[str] = set()
        self.probing = asyncio.Lock()
        self._access = Access()
        self._throttles: dict[str, Throttle] = defaultdict(Throttle)
        self._prefixes = Prefixes()
        self._fitting = Fitting()
        self._calls: set[Call] = set()
        self._answered_at: dict[tuple[int, str], float] = {}  # by a run's rank and a model
        self._stopped = asyncio.Event()
        self._last_failure = AttemptFailed("requests are being refused")
        self._secrets = secrets(environ)

    def expect(self, runs: int) -> None:
        """Learns how many runs are about to start."""
        self._prefixes.expect(runs)

    async def request(self, call: Call) -> Json:
        """The reply. Raises RunLost once it is given up, or RunSkipped if the suite has stopped."""
        throttle = self._throttles[call.model]
        self._calls.add(call)
        try:
            successes = throttle.successes
            while True:
                outcome = await self._attempt(call, throttle)
                if not isinstance(outcome, AttemptFailed):
                    return scrub(outcome, self._secrets)
                if self._fitting.learn(call.request, outcome):
                    continue
                self._count(call, outcome, others_passed=throttle.successes > successes)
                successes = throttle.successes
                self._check_access(call)
                if not self._may_retry(call, outcome, throttle):
                    raise outcome.as_error(str(outcome))
                await self._back_off(call, outcome, throttle)
        finally:
            self._calls.discard(call)

    @property
    def trouble(self) -> str | None:
        """Why nothing moves, while no request to some model is getting through."""
        is_stuck = any(each.outage > STUCK_SECONDS for each in list(self._throttles.values()))
        return one_line(str(self._last_failure), 60) if is_stuck else None

    def check_key(self) -> None:
        """Raises RunSkipped once the API has rejected the account's requests."""
        self._access.check_account()

    def _check_access(self, call: Call) -> None:
        self._access.check_account(call.rank)
        self._access.check_models(call.model, call.needed_later)

    async def _attempt(self, call: Call, throttle: Throttle) -> Json | AttemptFailed:
        """Waits for the cache, the throttle and the budget, and then sends the request once."""
        self._check_access(call)
        prefix = self._prefixes.of(call.request)
        async with contextlib.AsyncExitStack() as held:
            with call.clock.paused():
                await held.enter_async_context(prefix.turn())
                self._check_access(call)
                draw = await self._enter(call, throttle, prefix)
                held.callback(throttle.leave)
                held.callback(await call.permit())
            self._check_access(call)
            watch = Watch(
                call.clock,
                first_block_seconds=call.allowed(FIRST_BLOCK_SECONDS),
                next_event_seconds=call.allowed(SILENCE_SECONDS),
                dead_seconds=SILENCE_SECONDS * 2.0**call.stalls,
                is_timed=call.is_timed,
                enough_text=call.enough_text,
                opened=prefix.used,
                heard=partial(throttle.buckets.read, draw),
            )
            try:
                reply = await self._send(call, watch)
            except AttemptFailed as failure:
                self._learn_from(failure, call, throttle, draw)
                return failure
            self._answered_at[call.rank, call.model] = draw.at
            throttle.succeeded(watch.usage.get("output_tokens") or 0)
            return reply

    async def _enter(self, call: Call, throttle: Throttle, prefix: Prefix) -> Draw:
        cached_at = self._answered_at.get((call.rank, call.model), float("-inf"))
        tokens = uncached_tokens(call.request, prefix.is_cached)
        draw = await throttle.enter(Claim(call.rank, tokens, call.patience, cached_at))
        if not draw:
            self._check_access(call)
            raise self._last_failure.as_error(str(self._last_failure))
        return draw

    async def _send(self, call: Call, watch: Watch) -> Json:
        call.request = self._fitting.fitted(call.request)
        failure = None
        try:
            async with watch.watching():
                return await self.backend.send(call.request, watch)
        except AttemptFailed as error:
            failure = error
            failure.detail = one_line(scrub(failure.detail, self._secrets), 500)
            if isinstance(failure, Stalled) and not watch.usage:
                # Whoever holds it may yet pass it on, and then it is paid for.
                watch.bill({"input_tokens": prompt_tokens(call.request)})
            raise
        finally:
            call.settle(watch.usage, failure)

    def _learn_from(
        self, failure: AttemptFailed, call: Call, throttle: Throttle, draw: Draw
    ) -> None:
        """Draws what follows from one request's failure for all the others."""
        logger.debug("a request to %s failed with status %s", call.model, failure.status)
        if not failure.may_pass:
            self._learn_from_refusal(failure, call, throttle)
            return
        self._last_failure = failure
        throttle.failed(_grace(call, failure))
        if not (failure.is_crowding and self.retries):
            return
        wait = failure.retry_after if _is_worth_waiting(call, failure) else 0
        if failure.status == 429 and throttle.buckets.explain_refusal(draw):
            throttle.hold(wait)
        elif isinstance(failure, Stalled) and not call.stalls:
            # One stall is too little to go by for sending even a judge's two votes in turn.
            throttle.narrow(0, least=2)
        else:
            throttle.narrow(wait or 0.5)

    def _learn_from_refusal(self, failure: AttemptFailed, call: Call, throttle: Throttle) -> None:
        has_answered = any(each.successes for each in self._throttles.values())
        cure = failure.account_cure or (None if has_answered else failure.key_cure)
        if cure:
            # While nothing has been answered, the oldest run is sure to meet it too.
            reporter = call.rank if has_answered else min(each.rank for each in self._calls)
            self._access.reject(f"{failure} ({cure})", reporter)
            self._stopped.set()
            for each in self._throttles.values():
                each.turn_all_away()
        elif failure.is_unknown_model or failure.status == 403:
            # Of a model that has answered before, a bare 404 or 403 is more likely a gateway's.
            is_about_model = not throttle.successes or "model" in failure.detail.lower()
            if is_about_model:
                self._access.lose(call.model, failure)

    def _count(self, call: Call, failure: AttemptFailed, *, others_passed: bool) -> None:
        if isinstance(failure, Stalled):
            call.stalls += 1
        elif not (call.retries and failure.is_crowding and others_passed):
            # Being throttled while others get through is queueing, not failing.
            call.retries += 1

    def _may_retry(self, call: Call, failure: AttemptFailed, throttle: Throttle) -> bool:
        if isinstance(failure, Stalled):
            return call.stalls <= min(STALL_RETRIES, self.retries)
        return (
            failure.may_pass
            and call.retries <= self.retries
            and _is_worth_waiting(call, failure)
            and throttle.outage < max(call.patience, _grace(call, failure))
        )

    async def _back_off(self, call: Call, failure: AttemptFailed, throttle: Throttle) -> None:
        if isinstance(failure, Stalled):
            return
        backoff = min(_delay(call.retries), call.patience - throttle.outage)
        with call.clock.paused(), contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stopped.wait(), max(backoff, failure.retry_after))


def _is_worth_waiting(call: Call, failure: AttemptFailed) -> bool:
    return failure.retry_after <= max(call.patience, LONGEST_RETRY_AFTER)


def _grace(call: Call, failure: AttemptFailed) -> float:
    """For how long this kind of failure may last before even an impatient run gives up."""
    if isinstance(failure, Stalled):
        return 5 * min(FIRST_BLOCK_SECONDS, call.patience)  # into a request's last retry
    return LONGEST_RETRY_AFTER if failure.retry_after else 0


def _delay(retry: int) -> float:
    return min(0.5 * 2.0 ** min(retry - 1, 6), 32) * random.uniform(1, 1.25)
