"""Edits to a conversation's messages that leave it one that the API accepts."""

from collections.abc import Callable, Iterator, Sequence

from ...text import Json
from ...transcript import UNFINISHED, blocks, text_block

THINKING = ("thinking", "redacted_thinking")

_CACHED = {"cache_control": {"type": "ephemeral"}}
_LOOKBACK = 20  # blocks before a mark, among which the API looks for a cached prefix


def is_blank(block: Json) -> bool:
    """Whether this is a text block with nothing to read, which the API sends but does not take."""
    return block["type"] == "text" and not block["text"].strip()


def with_whole_calls(reply: Json) -> Json:
    """Without a last tool call that the length limit cut off before any of its input."""
    last = reply["content"][-1] if reply["content"] else {}
    if reply["stop_reason"] in UNFINISHED and last.get("type") == "tool_use" and not last["input"]:
        return reply | {"content": reply["content"][:-1]}
    return reply


def returnable(content: Sequence[Json]) -> list[Json]:
    """The part of a reply that may be sent back; none of it, if it only thought."""
    answered = {block.get("tool_use_id") for block in content}
    kept: list[Json] = []
    is_altered = False  # thinking is signed over all that comes before it
    for block in content:
        is_unsigned = block["type"] == "thinking" and not block.get("signature")
        is_unanswered = block["type"] == "server_tool_use" and block["id"] not in answered
        if is_blank(block) or is_unsigned or is_unanswered:
            is_altered = True
        elif not (is_altered and block["type"] in THINKING):
            kept.append(block)
    while kept and kept[-1]["type"] in THINKING:
        kept.pop()
    return kept


def every_block(messages: Sequence[Json]) -> Iterator[Json]:
    """In order, with those inside tool results."""
    for message in messages:
        for block in blocks(message["content"]):
            yield block
            if block["type"] == "tool_result":
                yield from blocks(block.get("content"))


def edited(messages: Sequence[Json], change: Callable[[Json], Json] = dict) -> list[Json]:
    """With `change` applied to the user's blocks, also inside tool results.

    All thinking is left out, since any edit breaks the signatures that follow it.
    """

    def edit(block: Json) -> Json:
        if block["type"] == "tool_result" and block.get("content"):
            return block | {"content": [change(inner) for inner in blocks(block["content"])]}
        return change(block)

    result = []
    for message in messages:
        content = [block for block in blocks(message["content"]) if block["type"] not in THINKING]
        if message["role"] == "user":
            content = [edit(block) for block in content]
        result.append(message | {"content": content})
    return result


def without(messages: Sequence[Json], unwanted: Sequence[Json], why: str) -> list[Json]:
    """With a note in place of each of these very blocks."""
    identities = set(map(id, unwanted))

    def replace(block: Json) -> Json:
        if id(block) in identities:
            return text_block(f"(This {block['type']} was removed: {why}.)")
        return block

    return edited(messages, replace)


def marked(block: Json) -> Json:
    """The block as the end of a prefix for the API to cache."""
    return block | _CACHED


def with_cache_marks(messages: Sequence[Json]) -> list[Json]:
    """Marked at the end. After a long turn, also where the request before it ended."""
    result = list(messages)
    is_long = sum(len(message["content"]) for message in messages[-2:]) >= _LOOKBACK
    has_earlier = len(messages) > 2 and messages[-3]["role"] == "user"
    for at in (-3, -1) if is_long and has_earlier else (-1,):
        *rest, last = result[at]["content"]
        result[at] = result[at] | {"content": [*rest, marked(last)]}
    return result
