"""Follows one model's rate limits, which are token buckets, by the API's response headers."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

_MINUTE = 60
# A 429 is put down to a bucket that holds less than this share of its size.
_LOW = 0.1
# The API reads its buckets when a request arrives, which is at most about this long after it left.
_TRAVEL_SECONDS = 1


class Amounts(NamedTuple):
    """One figure for each limit."""

    requests: float = 0
    input_tokens: float = 0
    output_tokens: float = 0


class Draw(NamedTuple):
    """One request's share of the limits."""

    amounts: Amounts
    at: float
    drawn_before: Amounts


@dataclass
class _Bucket:
    """One of a model's rate limits, which refills evenly over a minute."""

    header: str
    size: float = 0
    """Its limit for a minute; 0 until the API has named one."""
    drawn: float = 0
    """By all requests so far."""
    _level: float = 0
    _known_at: float = 0

    def level(self, now: float) -> float:
        return min(self.size, self._level + (now - self._known_at) * self.size / _MINUTE)

    def wait(self, amount: float, now: float) -> float:
        if not self.size:
            return 0
        return (min(amount, self.size) - self.level(now)) / self.size * _MINUTE

    def draw(self, amount: float, now: float) -> None:
        self._level = self.level(now) - amount
        self._known_at = now
        self.drawn += amount

    def read(self, headers: Mapping[str, str], at: float, drawn_before: float) -> None:
        """The headers tell of the moment `at`, and know nothing of what was drawn since."""
        size = headers.get(f"{self.header}-limit", "")
        remaining = headers.get(f"{self.header}-remaining", "")
        if size.isdecimal() and remaining.isdecimal():
            self.size = float(size)
            self._level = float(remaining) - (self.drawn - drawn_before)
            self._known_at = at


class Buckets:
    """Says when the API will have room for a request."""

    def __init__(self) -> None:
        names = (name.replace("_", "-") for name in Amounts._fields)
        self._buckets = [_Bucket(f"anthropic-ratelimit-{name}") for name in names]
        self._read_at = float("-inf")

    def wait(self, amounts: Amounts) -> float:
        """In seconds; 0 if there is room now."""
        now = time.monotonic()
        pairs = zip(self._buckets, amounts, strict=True)
        return max(0, *(bucket.wait(amount, now) for bucket, amount in pairs))

    def draw(self, amounts: Amounts) -> Draw:
        now = time.monotonic()
        before = Amounts(*(bucket.drawn for bucket in self._buckets))
        for bucket, amount in zip(self._buckets, amounts, strict=True):
            bucket.draw(amount, now)
        return Draw(amounts, now, before)

    def read(self, draw: Draw, headers: Mapping[str, str]) -> None:
        """Takes in a response's headers, unless a later request's have come already."""
        if draw.at >= self._read_at:
            self._read_at = draw.at
            arrived_at = min(time.monotonic(), draw.at + _TRAVEL_SECONDS)
            for bucket, before in zip(self._buckets, draw.drawn_before, strict=True):
                bucket.read(headers, arrived_at, before)

    def explain_refusal(self, draw: Draw) -> bool:
        """Whether a bucket is too low for that request. If not, a 429 has another reason."""
        now = time.monotonic()
        return any(
            bucket.size and bucket.level(now) < amount + _LOW * bucket.size
            for bucket, amount in zip(self._buckets, draw.amounts, strict=True)
        )
