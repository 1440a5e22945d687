"""Puts a message together from the events of its stream."""

import math
import time

from ..jsontext import parse_received
from ..text import Json
from .tokens import CHARACTERS_PER_TOKEN

# Thinking is paid for but not shown, so all that tells its length is the time that it took.
THOUGHT_TOKENS_PER_SECOND = 80


class StreamedReply:
    """One reply, whole or not. `max_tokens` is the request's."""

    def __init__(self, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._message: Json = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._thinking_since: float | None = None
        self._seconds_thought = 0.0

    @property
    def is_whole(self) -> bool:
        return bool(self._message.get("stop_reason"))

    @property
    def usage(self) -> Json:
        """Output and searches are counted only at the end, yet a broken reply is paid for too."""
        usage: Json = self._message.get("usage", {})
        if not usage or self.is_whole:
            return usage
        output = min(self._tokens_written + self._tokens_thought, self._max_tokens)
        usage = usage | {"output_tokens": max(usage.get("output_tokens") or 0, output)}
        searches = sum(
            block["type"] == "server_tool_use" and block.get("name") == "web_search"
            for block in self._message["content"]
        )
        if searches:
            usage["server_tool_use"] = {"web_search_requests": searches}
        return usage

    def take(self, event: Json) -> None:
        match event["type"]:
            case "message_start":
                self._message = {"usage": {}} | event["message"] | {"content": []}
            case "content_block_start":
                self._message["content"].append(event["content_block"])
                if event["content_block"]["type"] in ("thinking", "redacted_thinking"):
                    self._thinking_since = time.monotonic()
            case "content_block_delta":
                self._take_delta(event["index"], event["delta"])
            case "content_block_stop" if self._thinking_since is not None:
                self._seconds_thought += time.monotonic() - self._thinking_since
                self._thinking_since = None
            case "message_delta":
                self._message |= event["delta"]
                if event.get("context_management"):
                    self._message["context_management"] = event["context_management"]
                counts = event.get("usage") or {}
                self._message["usage"] |= {k: v for k, v in counts.items() if v is not None}

    def has_said(self, characters: int) -> bool:
        """Whether the reply has that much text, and has not begun a tool call."""
        if any(block["type"] == "tool_use" for block in self._message.get("content", [])):
            return False
        return self._characters_under("text") >= characters

    def cut_off(self) -> None:
        """Ends the reply here, as if it had reached its cap."""
        self._message |= {"usage": self.usage, "stop_reason": "max_tokens"}

    def finished(self) -> Json:
        """The message. Raises ValueError if the stream did not hold a whole one."""
        if not self._message:
            raise ValueError("the reply held no message; check the base URL and any proxy")
        if not self.is_whole:
            raise ValueError("the stream ended early")
        content = self._message["content"]
        for (index, key), pieces in self._pieces.items():
            text = "".join(pieces)
            if key != "partial_json":
                content[index][key] = (content[index].get(key) or "") + text
            elif text:
                try:
                    content[index]["input"] = parse_received(text)
                except ValueError:
                    if self._message["stop_reason"] == "tool_use":
                        raise
                    content[index] = None  # cut off by max_tokens or a refusal
        return self._message | {"content": [block for block in content if block]}

    def _take_delta(self, index: int, delta: Json) -> None:
        if "citation" in delta:
            block = self._message["content"][index]
            block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        for key, piece in delta.items():
            if key != "type" and isinstance(piece, str):
                self._pieces.setdefault((index, key), []).append(piece)

    @property
    def _tokens_written(self) -> int:
        characters = self._characters_under("text") + self._characters_under("partial_json")
        return characters // CHARACTERS_PER_TOKEN

    @property
    def _tokens_thought(self) -> int:
        seconds = math.floor(self._seconds_thought)
        if self._thinking_since is not None:
            seconds += math.ceil(time.monotonic() - self._thinking_since)
        shown = self._characters_under("thinking") // CHARACTERS_PER_TOKEN
        return max(seconds * THOUGHT_TOKENS_PER_SECOND, shown)

    def _characters_under(self, key: str) -> int:
        texts = (pieces for (_, name), pieces in self._pieces.items() if name == key)
        return sum(len(piece) for pieces in texts for piece in pieces)
