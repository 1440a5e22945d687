"""Evidence as a judge is shown it, and as a replay recognises it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ..text import compact, cut_middle
from ..transcript import blocks, user_turn_of
from .evidence import Evidence, Target

_TELLING = ("type", "subtype", "hook_event", "output", "content", "result")


class Exhibit(NamedTuple):
    """One piece of evidence. `facts` and `engine_text` go into a Question."""

    text: str
    """What the judge reads."""
    facts: Any
    """All of it that is certainly not in this package's words."""
    engine_text: Any = None
    """The rest, in which the engine's words and the plugin's cannot be told apart."""


def exhibit_of(run: Evidence, target: Target) -> Exhibit:
    """A target that is text. Raises NoEvidence."""
    if target == "trace":
        return _trace_exhibit(run)
    text = run.text(target)
    if target == "mock_calls":
        calls = [compact([call.get("tool"), call.get("input")]) for call in run.mock_calls]
        return Exhibit(fitted(text), calls, text.split("\n"))
    return Exhibit(fitted(text), text)


def fitted(evidence: str) -> str:
    """Evidence, cut to what a judge is shown."""
    return cut_middle(evidence, 80_000, 20_000)


def steps_text(lines: Iterable[Any]) -> str:
    """A trace for a judge: every step, without the ids, usage and retries that vary by run."""
    return fitted("\n".join(_steps(lines)))


def _trace_exhibit(run: Evidence) -> Exhibit:
    calls = [compact([call.name, call.input, call.is_error]) for call in run.tool_calls]
    steps = _steps(run.transcript.lines)
    return Exhibit(fitted("\n".join(steps)), [calls, run.last_message], steps)


def _steps(lines: Iterable[Any]) -> list[str]:
    steps = []
    for line in lines:
        if not isinstance(line, dict):
            steps.append(line)
        elif user_turn_of(line):
            steps.append({"type": "user", "content": line["content"]})
        elif isinstance(line.get("message"), dict):
            step = {"type": line.get("type"), "content": _content(line["message"].get("content"))}
            if step["content"]:
                steps.append(step | ({"subagent": True} if line.get("parent_tool_use_id") else {}))
        elif line.get("type") in ("system", "result"):
            if line.get("subtype") not in ("init", "api_retry"):
                steps.append({key: line[key] for key in _TELLING if key in line})
        else:
            steps.append(line)
    return [compact(step) for step in steps]


def _content(content: Any) -> Any:
    if isinstance(content, str):
        return content
    return [
        {
            key: _content(value) if key == "content" else value
            for key, value in block.items()
            if key not in ("id", "tool_use_id", "source", "caller")
        }
        for block in blocks(content)
        if block.get("type") not in ("thinking", "redacted_thinking")
    ]
