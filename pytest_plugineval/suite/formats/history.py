"""Turns a `history_file` into the conversation that comes before the prompt."""

import re
from collections.abc import Iterator

from ...media import MediaError, block_of_base64, is_media
from ...text import Json, as_text, compact, scrub
from ...transcript import blocks, text_block
from .old_skills import without_old_skills
from .session_file import SessionFile, command_in, text_in

_INTERRUPTED = {"type": "tool_result", "content": "The call was interrupted.", "is_error": True}
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")


def history_in(session: SessionFile, before: Json | None = None) -> list[Json]:
    """Messages that the API accepts, ending with the assistant's; none if the file has none.

    They lead up to the line `before`, or to the file's end, and have marks for the skills' text.
    """
    seen = list(_without_local_commands(session.seen_by_model(before)))
    entries = without_old_skills(seen, session.whole())
    return _mended(scrub(entries))


def _without_local_commands(entries: list[Json]) -> Iterator[Json]:
    """Such as /cost or /plugin, which the model never answered."""
    follows_caveat = False
    for entry in entries:
        text = text_in(entry) if entry.get("type") == "user" else ""
        if not (text.startswith("<local-command-") or (follows_caveat and command_in(entry))):
            yield entry
        follows_caveat = text.startswith("<local-command-caveat>")


def _mended(entries: list[Json]) -> list[Json]:
    """Turns that alternate, in which every tool call has its result."""
    turns: list[Json] = []
    for entry in entries:
        written = blocks(entry["message"]["content"])
        if entry["type"] == "user":
            content = [sent for sent in map(_from_user, written) if sent]
        else:
            content = [sent for sent in map(_from_assistant, written) if sent]
        if turns and turns[-1]["role"] == entry["type"]:
            turns[-1]["content"] += content
        elif content:
            turns.append({"role": entry["type"], "content": content})
    if turns and turns[0]["role"] == "assistant":
        turns.insert(0, {"role": "user", "content": []})
    if turns and _calls(turns[-1]):
        turns.append({"role": "user", "content": []})
    seen: set[str] = set()
    for at in range(0, len(turns), 2):
        content = turns[at]["content"]
        results = {b["tool_use_id"]: b for b in content if b["type"] == "tool_result"}
        answers = []
        for call in _calls(turns[at - 1]) if at else []:
            result = results.get(call["id"], _INTERRUPTED)
            call["id"] = _fresh_id(call["id"], seen)
            answers.append(result | {"tool_use_id": call["id"]})
        rest = [block for block in content if block["type"] != "tool_result"]
        turns[at]["content"] = answers + rest or [text_block("(no message)")]
    if len(turns) % 2:
        turns.append({"role": "assistant", "content": [text_block("(no reply)")]})
    return turns


def _from_assistant(block: Json) -> Json | None:
    """Its text and its calls, with only the fields that the API is sure to take.

    Thinking is signed for the conversation that made it. Server tools, and the tool that made a
    call on the model's behalf, are not offered in this run.
    """
    if block.get("type") != "tool_use":
        return _text(block)
    given = block.get("input")
    return {
        "type": "tool_use",
        "id": str(block.get("id", "")),
        "name": _NOT_IN_NAMES.sub("_", str(block.get("name") or "unknown"))[:128],
        "input": given if isinstance(given, dict) else {},
    }


def _from_user(block: Json) -> Json | None:
    if block.get("type") != "tool_result":
        return _shown(block)
    result: Json = {"type": "tool_result", "tool_use_id": str(block.get("tool_use_id", ""))}
    written = block.get("content")
    parts = blocks(written if isinstance(written, list) else as_text(written or ""))
    content = [sent for sent in map(_shown, parts) if sent]
    result["content"] = (
        written if content and isinstance(written, str) else content or "(no output)"
    )
    return result | ({"is_error": True} if block.get("is_error") else {})


def _shown(block: Json) -> Json | None:
    """Text, an image or a PDF; and for any other block that has something to say, that in words."""
    kind = block.get("type")
    source = block.get("source")
    if kind == "tool_reference":  # the API refuses one to a tool that is not offered
        return text_block(f"(The tool {block.get('tool_name')} was loaded.)")
    if kind == "search_result":
        return text_block(compact({key: block.get(key) for key in ("title", "source", "content")}))
    if kind not in ("image", "document") or not isinstance(source, dict):
        return _text(block)
    if is_media(block):
        try:
            return block_of_base64(source.get("data"))
        except MediaError as error:
            return text_block(f"(The {kind} here {error}.)")
    if source.get("type") in ("text", "content"):
        return _text(text_block(as_text(source.get("data") or source.get("content") or "")))
    return text_block(f"(The {kind} here is not in the history: {source.get('url', 'an upload')})")


def _text(block: Json) -> Json | None:
    text = as_text(block.get("text") or "")
    return text_block(text) if block.get("type") == "text" and text.strip() else None


def _calls(turn: Json) -> list[Json]:
    return [block for block in turn["content"] if block["type"] == "tool_use"]


def _fresh_id(written: str, seen: set[str]) -> str:
    """An id that the API takes, and that no other call has. Adds it to `seen`."""
    name = _NOT_IN_NAMES.sub("_", written) or "call"
    while name in seen:
        name = f"{name}_{len(seen)}"
    seen.add(name)
    return name
