"""Has the model sum up a conversation that has filled its context."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial

from ...errors import ContextFull
from ...llm.answers import answer
from ...media import is_media
from ...text import Json, cut_middle
from ...transcript import text_block, text_of
from .messages import edited
from .tokens import BYTES_PER_TOKEN, estimate

# Claude Code gives the skills that were loaded back within these limits.
MOST_SKILL_TOKENS = 5000
MOST_TOKENS_OF_SKILLS = 25_000

_CLIP_LENGTHS = (20_000, 2000)  # characters of each block, for a conversation too long to sum up

INSTRUCTION = """Stop working for a moment, and call no tool. Your context is nearly full, and all \
of the above is about to be replaced by a summary that you write now. Put in it all that you need \
to finish without the rest: what the user asked for, in their own words, with every constraint; \
what you have done and found, with exact paths, names, figures and errors; what you decided, and \
why; and what is left to do, next step first. Reply with the summary alone."""

RESUMPTION = """The context filled up, so the earlier conversation was replaced by your summary of \
it. Any messages after this one came later and are unchanged. Go on with the task from there, \
without mentioning the summary."""


class KeptWorking(Exception):
    """The model answered with a tool call, and wrote no summary."""


async def summary_of(
    messages: Sequence[Json], send: Callable[[list[Json]], Awaitable[Json]]
) -> str:
    """Raises KeptWorking, NoAnswer, or ContextFull if not even the conversation's end fits."""
    forms = _ever_shorter(messages)
    form = next(forms)

    async def ask(_: int) -> Json:
        nonlocal form
        while True:
            *earlier, last = form
            question = last | {"content": [*last["content"], text_block(INSTRUCTION)]}
            try:
                reply = await send([*earlier, question])
            except ContextFull:
                form = next(forms, [])
                if not form:
                    raise
                continue
            if any(block["type"] == "tool_use" for block in reply["content"]):
                raise KeptWorking
            has_room = reply["stop_reason"] != "model_context_window_exceeded"
            if not has_room or not text_of(reply["content"]).strip():
                form = next(forms, form)
            return reply

    return await answer(ask, _unwrapped, "the summary of a full context", "run it again")


def _unwrapped(text: str) -> str | None:
    return re.sub(r"</?summary>", "", text).strip() or None


def _ever_shorter(messages: Sequence[Json]) -> Iterator[list[Json]]:
    """First as it is, which the cache holds; then clipped; then with ever less of its middle."""
    form = list(messages)
    yield form
    for length in _CLIP_LENGTHS:
        form = clipped(form, length)
        yield form
    starts = reply_positions(form)
    while len(starts) > 1:
        form = [*form[: starts[0]], *form[starts[len(starts) // 2] :]]
        starts = reply_positions(form)
        yield form
    yield edited(form, partial(_clip, _CLIP_LENGTHS[0]))  # its opening too


def reply_positions(messages: Sequence[Json]) -> list[int]:
    """Where a conversation can be cut without parting a call from its result."""
    return [at for at, message in enumerate(messages) if message["role"] == "assistant"]


def clipped(messages: Sequence[Json], length: int = _CLIP_LENGTHS[-1]) -> list[Json]:
    """Without attachments or the middle of long output. What opened the conversation stays."""
    start = min(reply_positions(messages), default=0)
    return [*messages[:start], *edited(messages[start:], partial(_clip, length))]


def _clip(length: int, block: Json) -> Json:
    if is_media(block):
        return text_block(f"(This {block['type']} was removed to make room.)")
    if block["type"] == "text":
        return text_block(cut_middle(block["text"], length // 2, length // 2))
    return block


def skills_to_restore(bodies: Sequence[str]) -> list[str]:
    """The start of each skill that was loaded. The latest have the first claim on the room."""
    restored = []
    room = MOST_TOKENS_OF_SKILLS
    for body in dict.fromkeys(reversed(bodies)):
        start = body[: MOST_SKILL_TOKENS * BYTES_PER_TOKEN]
        room -= estimate(start)
        if room < 0:
            break
        ending = (
            "" if start == body else "\n\n(The rest is left out. Read its file if you need it.)"
        )
        restored.append(f"You loaded this skill earlier, and it still applies:\n\n{start}{ending}")
    return restored[::-1]
