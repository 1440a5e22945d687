"""Gets a usable answer out of a model, for a judge, an agent mock or a prompt hook."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..errors import ApiError
from ..text import Json, one_line
from ..transcript import UNFINISHED, text_of

T = TypeVar("T")

TRIES = 2


class NoAnswer(ApiError):
    """A model was asked again and still gave no answer, which says nothing about the plugin."""


def is_finished(stop_reason: str | None) -> bool:
    """Whether a reply was neither refused nor cut off."""
    return stop_reason != "refusal" and stop_reason not in UNFINISHED


async def answer(
    send: Callable[[int], Awaitable[Json]], read: Callable[[str], T | None], who: str, cure: str
) -> T:
    """What `read` makes of the first finished reply in which it finds an answer.

    `send` is given the number of the try, from 1, and returns a Messages API message. Raises
    NoAnswer, with a message about `who` that ends in `cure`.
    """
    flaws = []
    for number in range(1, TRIES + 1):
        message = await send(number)
        text = text_of(message["content"])
        found = read(text) if text.strip() and is_finished(message["stop_reason"]) else None
        if found is not None:
            return found
        flaws.append(_flaw(message, text))
    what = ", and then ".join(dict.fromkeys(flaws))
    raise NoAnswer(f"{who} gave no usable answer in {TRIES} tries: {what}; {cure}")


def _flaw(message: Json, text: str) -> str:
    if message["stop_reason"] == "refusal":
        category = (message.get("stop_details") or {}).get("category") or "not given"
        return f"it refused (category: {one_line(str(category), 60)})"
    if message["stop_reason"] in UNFINISHED:
        return f"its reply was cut off ({message['stop_reason']})"
    if not text.strip():
        return "its reply was empty"
    return f"it replied {one_line(text)!r}"
