"""Turns a `history_file` into the conversation that comes before the prompt."""

import json
from pathlib import Path

from ...files import MIB, read_text
from ...text import Json, scrub
from ...transcript import blocks, text_block


def read_history(path: Path) -> list[Json]:
    """Messages that the API accepts, ending with the assistant's; none if the file has none."""
    entries = []
    for line in read_text(path, 50 * MIB).split("\n"):
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(entry, dict) and not entry.get("isSidechain"):
            entries.append(entry)
    return _mended([scrub(entry) for entry in _chain(entries) if _is_message(entry)])


def _is_message(entry: Json) -> bool:
    message = entry.get("message")
    return (
        entry.get("type") in ("user", "assistant")
        and isinstance(message, dict)
        and isinstance(message.get("content"), str | list)
    )


def _chain(entries: list[Json]) -> list[Json]:
    """Back from the last message: to each line's parent, or to the line above if it names none."""
    by_uuid = {str(e["uuid"]): at for at, e in enumerate(entries) if e.get("uuid")}
    at = max((at for at, entry in enumerate(entries) if _is_message(entry)), default=-1)
    chain: dict[int, Json] = {}
    while at >= 0 and at not in chain:
        entry = entries[at]
        chain[at] = entry
        linked = entry.get("uuid") and "parentUuid" in entry
        at = by_uuid.get(str(entry["parentUuid"]), -1) if linked else at - 1
    return list(reversed(chain.values()))


def _mended(entries: list[Json]) -> list[Json]:
    """Turns that alternate, in which every tool call has its result."""
    turns: list[Json] = []
    for entry in entries:
        foreign = "tool_use" if entry["type"] == "user" else "tool_result"
        sendable = filter(_can_be_sent, blocks(entry["message"]["content"]))
        content = [block for block in sendable if block["type"] != foreign]
        if turns and turns[-1]["role"] == entry["type"]:
            turns[-1]["content"] += content
        elif content:
            turns.append({"role": entry["type"], "content": content})
    if turns and turns[0]["role"] == "assistant":
        turns.insert(0, {"role": "user", "content": []})
    if turns and _calls(turns[-1]):
        turns.append({"role": "user", "content": []})
    for at in range(0, len(turns), 2):
        content = turns[at]["content"]
        results = {b.get("tool_use_id"): b for b in content if b["type"] == "tool_result"}
        lost = {"type": "tool_result", "content": "The call was interrupted.", "is_error": True}
        calls = _calls(turns[at - 1]) if at else []
        answers = [results.get(call, lost | {"tool_use_id": call}) for call in calls]
        rest = [block for block in content if block["type"] != "tool_result"]
        turns[at]["content"] = answers + rest or [text_block("(no message)")]
    if len(turns) % 2:
        turns.append({"role": "assistant", "content": [text_block("(no reply)")]})
    return turns


def _can_be_sent(block: Json) -> bool:
    block.pop("cache_control", None)  # the engine places its own marks, and four is the limit
    if block.get("type") == "text":
        return bool(str(block.get("text") or "").strip())
    # Thinking is signed for the model and conversation that made it.
    return block.get("type") not in (None, "thinking", "redacted_thinking")


def _calls(turn: Json) -> list[str]:
    return [block.get("id", "") for block in turn["content"] if block["type"] == "tool_use"]
