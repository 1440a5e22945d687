"""What happened in a run, as lines in the trace format of `claude plugin eval`."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from .text import Json, compact, scrub

# The stop reasons of a reply that the next one carries on.
UNFINISHED = ("max_tokens", "model_context_window_exceeded", "pause_turn")

_USER_TURN = "user_turn"
_ID_KEYS = ("id", "tool_use_id", "parent_tool_use_id")
_MESSAGE_KEYS = ("id", "type", "role", "model", "content", "stop_reason", "stop_sequence")


@dataclass(frozen=True)
class ToolCall:
    """One call that the agent made. `result` is None if the run ended first."""

    name: str
    input: Json
    result: str | None = None
    is_error: bool = False


class UserTurn(NamedTuple):
    """A message of the user's after the opening prompt."""

    source: Literal["follow_up", "simulated"]
    text: str


def user_turn_of(line: Json) -> UserTurn | None:
    """None for any other line of a trace."""
    if line.get("subtype") != _USER_TURN:
        return None
    return UserTurn(line["source"], line["content"])


def blocks(content: Any) -> list[Json]:
    """Message content as a list of blocks."""
    if isinstance(content, str):
        return [text_block(content)]
    return [block for block in content or [] if isinstance(block, dict)]


def text_block(text: str) -> Json:
    """A content block of text."""
    return {"type": "text", "text": text}


def text_of(content: Any) -> str:
    """The text blocks of a message's content, joined."""
    return "\n".join(b.get("text", "") for b in blocks(content) if b.get("type") == "text")


def read_lines(text: str) -> list[Json]:
    """The lines of a saved trace."""
    # Not splitlines: a raw U+2028 may stand inside a JSON string.
    return [json.loads(line) for line in text.split("\n") if line.strip()]


@dataclass
class Transcript:
    """A run's trace, which its engine adds to as things happen, and how the run ended."""

    lines: list[Json] = field(default_factory=list)
    mock_calls: list[Json] | None = None  # None when no mock is active
    error: str | None = None  # an ending that is still graded: turn cap, timeout, refusal
    aborted: Json | None = None  # a mock's guard ended the run
    secrets: Sequence[str] = field(default=(), repr=False)
    warnings: list[str] = field(default_factory=list)  # for the author; no grader sees them
    on_reply: Callable[[Json], None] | None = field(default=None, repr=False)
    """Hears each reply of the main conversation before its tools run. It may end the run."""

    def add(self, line: Json) -> None:
        self.lines.append(scrub(line, self.secrets))

    def warn(self, warning: str) -> None:
        warning = scrub(warning, self.secrets)
        if warning not in self.warnings:
            self.warnings.append(warning)

    def system(self, subtype: str, **details: Any) -> None:
        self.add({"type": "system", "subtype": subtype, **details})

    def assistant(self, message: Json, parent: str | None = None, **more: Any) -> None:
        for block in message["content"]:
            one = {**message, "content": [block]}
            self.add({"type": "assistant", "message": one, "parent_tool_use_id": parent, **more})
        if self.on_reply and not parent:
            self.on_reply(message)

    def user(self, block: Json, parent: str | None = None, **more: Any) -> None:
        message = {"role": "user", "content": [block]}
        self.add({"type": "user", "message": message, "parent_tool_use_id": parent, **more})

    def user_turn(self, turn: UserTurn) -> None:
        self.system(_USER_TURN, source=turn.source, content=turn.text)

    def for_graders(self) -> "Transcript":
        """Without what tells how the API fared: retries, usage, signatures and its random ids."""
        ids: dict[str, str] = {}
        lines = [_steady(line, ids) for line in self.lines if line.get("subtype") != "api_retry"]
        return replace(self, lines=lines)

    def finish(self, subtype: str = "success") -> None:
        line: Json = {"is_error": subtype != "success", "num_turns": self.turns, "subtype": subtype}
        if subtype == "success":
            line["result"] = self.last_message
        self.add(line | {"type": "result"})

    def steps(self) -> Iterator[tuple[str, Json, str | None]]:
        """Each block with its role and, in a subagent, the id of the call that started it."""
        for line in self.lines:
            if line.get("type") in ("assistant", "user"):
                for block in blocks(line["message"]["content"]):
                    yield line["type"], block, line.get("parent_tool_use_id")

    @property
    def failed_servers(self) -> list[Json]:
        start = next((line for line in self.lines if line.get("subtype") == "init"), {})
        return [each for each in start.get("mcp_servers", []) if each["status"] == "failed"]

    @property
    def text(self) -> str:
        """The target `trace`. As under `claude plugin eval`, it has none of the user's messages."""
        return "\n".join(compact(line) for line in self.lines if not user_turn_of(line))

    @property
    def saved_text(self) -> str:
        """Every line, for the trace's file."""
        return "\n".join(map(compact, self.lines))

    @property
    def last_message(self) -> str:
        """The main agent's last text. One that went on after the length limit is given whole."""
        said = ""
        is_cut_off = False
        for line in self.lines:
            if line.get("type") != "assistant" or line.get("parent_tool_use_id"):
                continue
            for block in blocks(line["message"]["content"]):
                if block["type"] == "text":
                    said = said + block["text"] if is_cut_off else block["text"]
                    is_cut_off = line["message"].get("stop_reason") in UNFINISHED
                elif block["type"] == "tool_use":
                    is_cut_off = False
        return said

    @property
    def turns(self) -> int:
        roles = [role for role, _, parent in self.steps() if not parent]
        return roles.count("user") + 1 if roles else 0

    @property
    def tool_calls(self) -> list[ToolCall]:
        found = [block for _, block, _ in self.steps()]
        results = {b["tool_use_id"]: b for b in found if b["type"] == "tool_result"}
        calls = []
        for block in found:
            if block["type"] == "tool_use":
                result = results.get(block["id"], {})
                text = text_of(result.get("content")) if result else None
                calls.append(
                    ToolCall(block["name"], block["input"], text, bool(result.get("is_error")))
                )
        return calls


def _steady(part: Json, ids: dict[str, str]) -> Json:
    """A line, message or block as it would be in any run that did the same. Adds to `ids`."""
    steady = {key: value for key, value in part.items() if key not in ("usage", "signature")}
    if "role" in part:  # the API's other fields report on its caches, tiers and regions
        steady = {key: value for key, value in steady.items() if key in _MESSAGE_KEYS}
    for key in _ID_KEYS:
        given = part.get(key)
        if isinstance(given, str):
            kind = "msg" if "role" in part else "toolu"
            steady[key] = ids.setdefault(given, f"{kind}_{len(ids) + 1}")
    if part.get("type") == "redacted_thinking":
        steady["data"] = ""
    if isinstance(part.get("message"), dict):
        steady["message"] = _steady(part["message"], ids)
    if "role" in part and isinstance(part.get("content"), list):
        steady["content"] = [_steady(block, ids) for block in blocks(part["content"])]
    return steady
