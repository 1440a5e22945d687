"""An answer as a label holds it, and as the run that a grader can be given in its place."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ...graders.evidence import FileTarget
from ...graders.exhibit import steps_text
from ...jsontext import parse_received
from ...llm.question import digest
from ...text import Json
from ...transcript import Transcript, blocks, text_block
from .rubrics import Rubric


@dataclass(frozen=True)
class Answer:
    """All that a judge is shown of one run."""

    evidence: str
    """What the grader reads. For a check it is the final message."""
    steps: str = ""
    """For a check: the trace, one JSON object a line."""
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    """For a check, the files that were made. For another grader, the image that it reads."""

    @property
    def id(self) -> str:
        """The same for answers that differ only in the white space around them."""
        files = {name: content_digest(self.files[name]) for name in sorted(self.files)}
        return digest([self.evidence.strip(), self.steps.strip(), files])[:12]


class StandIn(NamedTuple):
    """A run in which a grader finds an answer."""

    lines: list[Json]
    mock_calls: list[Any] | None
    created: list[str]
    files: Mapping[str, str | bytes]

    def write_files(self, workspace: Path) -> None:
        workspace.mkdir(parents=True)
        for name, content in self.files.items():
            path = workspace / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_bytes(content))


def content_digest(content: str | bytes) -> str:
    """Of a file's content."""
    return hashlib.sha256(_bytes(content)).hexdigest()


def steps_of(lines: Iterable[Json]) -> str:
    """A trace in the judge's form. It is not cut to fit, so that grading cuts it just once."""
    return "\n".join(filter(None, (steps_text([line]) for line in lines)))


def stand_in(rubric: Rubric, answer: Answer) -> StandIn:
    """Puts the answer where the rubric's grader will look for it."""
    reads = rubric.reads
    text = answer.evidence
    if rubric.is_check:
        lines = _trace(answer.steps)
        if Transcript(lines).last_message.strip() != text.strip():
            lines.append(_message("assistant", text))
        return StandIn(lines, None, list(answer.files), answer.files)
    if isinstance(reads, FileTarget):
        content = next(iter(answer.files.values()), text)
        return StandIn([], None, [], {reads.path: content})
    if reads == "trace":
        return StandIn(_trace(text), None, [], {})
    if reads == "files":
        return StandIn([], None, _lines(text), {})
    if reads == "mock_calls":
        return StandIn([], [_object(line) or {"text": line} for line in _lines(text)], [], {})
    return StandIn([_message("assistant", text)], None, [], {})


def _trace(text: str) -> list[Json]:
    """Undoes `steps_of`. Text in any other form is taken for something that the agent said."""
    steps = [_object(line) for line in _lines(text)]
    if not any(step and "type" in step for step in steps):
        return [_message("assistant", text)] if text.strip() else []
    return [
        _line(step) if step else _message("assistant", line)
        for step, line in zip(steps, _lines(text), strict=True)
    ]


def _line(step: Json) -> Json:
    if step.get("type") not in ("assistant", "user"):
        return step
    message = step.get("message")  # as in a trace that was pasted whole
    content = (message if isinstance(message, dict) else step).get("content")
    is_subagent = step.get("subagent") or step.get("parent_tool_use_id")
    line = _message(step["type"], "")
    line["parent_tool_use_id"] = "parent" if is_subagent else None
    if isinstance(content, list):
        content = [_whole(block) for block in blocks(content)]
    line["message"]["content"] = content or []
    return line


def _whole(block: Json) -> Json:
    """With the keys that a transcript relies on, of which a judge is not shown the ids."""
    needed: dict[Any, Json] = {
        "tool_use": {"id": "call", "name": "", "input": {}},
        "tool_result": {"tool_use_id": "call"},
        "text": {"text": ""},
        None: {"type": "unknown"},
    }
    lacking = needed.get(block.get("type"), {})
    return block | {key: value for key, value in lacking.items() if key not in block}


def _message(role: str, text: str) -> Json:
    return {"type": role, "message": {"role": role, "content": [text_block(text)]}}


def _object(line: str) -> Json | None:
    try:
        value = parse_received(line)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def _bytes(content: str | bytes) -> bytes:
    return content if isinstance(content, bytes) else content.encode("utf-8", "replace")
