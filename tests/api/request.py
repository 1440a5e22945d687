"""A request as the scripted API sees it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from strings(child)


def blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(content: str | list[Json]) -> str:
    return "\n".join(b["text"] for b in blocks(content) if b["type"] == "text")


class Request:
    def __init__(self, body: Json, path: str = "/v1/messages") -> None:
        self.body = body
        self.path = path
        self.is_bedrock = path.startswith("/model/")
        self.messages: list[Json] = body["messages"]
        sent = [m for m in self.messages if m["role"] != "assistant"]
        self.sent_blocks = [b for m in sent for b in blocks(m["content"])]
        self.text = "\n".join(strings([body.get("system"), body.get("tools"), sent]))

    def turn_after(self, prompt: str) -> int | None:
        """How many replies follow the first user message that holds `prompt`."""
        for i, message in enumerate(self.messages):
            if message["role"] == "user" and prompt in text_of(message["content"]):
                return sum(m["role"] == "assistant" for m in self.messages[i:])
        return None

    def fault(self) -> str | None:
        """What the real API would refuse in this conversation."""
        if any(not re.fullmatch(r"[\w-]{1,128}", t["name"]) for t in self.body.get("tools", [])):
            return "tools: invalid name"
        forced = self.body.get("tool_choice", {}).get("type") in ("tool", "any")
        if forced or self.messages[-1]["role"] == "assistant":
            return "current models refuse a forced tool and a prefill"
        if sum(marked for _, _, marked in self.prefixes()) > 4:
            return "at most 4 blocks may have cache_control"
        waiting: set[str] = set()
        for message in self.messages:
            content = blocks(message["content"])
            if message["role"] == "system":
                continue
            if not content or any(b["type"] == "text" and not b["text"].strip() for b in content):
                return "messages: content must not be empty"
            if waiting != {b["tool_use_id"] for b in content if b["type"] == "tool_result"}:
                return "messages: each tool_use needs its tool_result in the next message"
            if any(b["type"] != "tool_result" for b in content[: len(waiting)]):
                return "messages: tool results must come first in their message"
            waiting = {b["id"] for b in content if b["type"] == "tool_use"}
        return None

    def fill(self, value: Any) -> Any:
        if isinstance(value, str):
            return re.sub(r"<<(\w+)(?::(.*?))?>>(?!>)", lambda m: self.lookup(*m.groups()), value)
        if isinstance(value, dict):
            return {k: self.fill(v) for k, v in value.items()}
        return [self.fill(v) for v in value] if isinstance(value, list) else value

    def lookup(self, name: str, arg: str) -> str:
        results = [b for b in self.sent_blocks if b["type"] == "tool_result"]
        last = results[-1] if results else {}
        match name:
            case "cwd":
                return self.lookup("find", r"(?im)working directory: *(/.*?) *$")
            case "find":
                found = re.search(arg, self.text)
                return found[1] if found else "NOT-FOUND"
            case "result":
                return text_of(last.get("content", ""))
            case "model":
                return self.body["model"]
            case "images":
                nested = [b for r in results for b in blocks(r.get("content", ""))]
                return str(sum(b["type"] == "image" for b in self.sent_blocks + nested))
            case "failed":
                answer = bool(last.get("is_error"))
            case "seen":
                answer = arg in self.text
            case "tool":
                answer = any(t["name"] == arg for t in self.body.get("tools", []))
            case _:
                raise ValueError(f"unknown placeholder <<{name}>>")
        return "yes" if answer else "no"

    def prefixes(self) -> list[tuple[bytes, int, bool]]:
        """Per block, in cache order: the hash and token count so far, and whether it is marked."""
        parts = [*self.body.get("tools", []), *blocks(self.body.get("system", []))]
        parts += [b for m in self.messages for b in blocks(m["content"])]
        digest = hashlib.sha1(self.body["model"].encode())
        size = 0
        found = []
        for part in parts:
            if part.get("text", "").startswith("x-anthropic-billing-header"):
                continue
            data = json.dumps({k: v for k, v in part.items() if k != "cache_control"}).encode()
            digest.update(data)
            size += len(data)
            marked = "cache_control" in part or (part is parts[-1] and "cache_control" in self.body)
            found.append((digest.digest(), size // 4, marked))
        return found
