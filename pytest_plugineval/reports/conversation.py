"""Reads what a run left beside the document, cut to a size that a page can hold."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import FileError
from ..files import MIB, image_type, inside, read_text, real
from ..results.document import RunResult, SavedFile, SavedRun
from ..text import Json, as_text, one_line, shortened
from ..transcript import blocks, read_lines, text_of, user_turn_of

_MAX_FILE = 20 * MIB
_MAX_STEPS = 600
_RUN_TEXT = 200_000  # characters, shared among a run's steps
_STEP_TEXT = 12_000
_RUN_IMAGES = 300_000  # characters of base64
_MAX_FILES = 30


@dataclass
class Step:
    """One thing that happened in a run, as the report shows it."""

    kind: str  # user, simulated, context, assistant, thinking, tool or event
    text: str = ""
    title: str = ""
    inputs: list[tuple[str, str]] = field(default_factory=list)
    result: str | None = None
    is_error: bool = False
    images: list[str] = field(default_factory=list)  # data: addresses
    steps: list["Step"] = field(default_factory=list)  # a subagent's


def trace_of(run: RunResult, folder: Path) -> Path | None:
    """The run's trace, if it is still there. `folder` is a resolved path."""
    try:
        if run.trace_file:
            path = real(folder / run.trace_file)
            return path if inside(path, folder) and path.is_file() else None
        path = real(run.trace_path)  # `claude plugin eval` keeps its traces elsewhere
        return path if path.suffix == ".jsonl" and path.is_file() else None
    except (OSError, ValueError):
        return None


def read_files(trace: Path) -> tuple[list[SavedFile], int]:
    """The files that the run made or changed, and how many more there were."""
    path = trace.with_suffix(".json")
    try:
        if path.is_symlink():
            return [], 0
        saved = SavedRun.model_validate(json.loads(read_text(path, _MAX_FILE)))
    except (FileError, ValueError, RecursionError):
        return [], 0
    shown = saved.files[:_MAX_FILES]
    for file in shown:
        file.text = file.text and clip(file.text, min(_STEP_TEXT, _RUN_TEXT // 2 // len(shown)))
    return shown, saved.more_files + len(saved.files) - len(shown)


def read_steps(trace: Path, follow_ups: Sequence[str]) -> list[Step] | None:
    """None when the file is too large or is not a trace."""
    try:
        lines = read_lines(read_text(trace, _MAX_FILE))
        omitted = len(lines) - _MAX_STEPS
        if omitted > 0:
            gap = {"type": "system", "subtype": f"{omitted:,} steps left out"}
            lines[_MAX_STEPS // 2 : -_MAX_STEPS // 2] = [gap]
        return _StepReader(min(_STEP_TEXT, _RUN_TEXT // (len(lines) or 1)), follow_ups).read(lines)
    except (FileError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def clip(text: str, limit: int = _STEP_TEXT) -> str:
    """Cuts the middle out of a long text."""
    return shortened(text, limit)


class _StepReader:
    """Turns a trace's lines into steps, with a subagent's under the call that started it."""

    def __init__(self, limit: int, follow_ups: Sequence[str]) -> None:
        self.limit = limit
        self.follow_ups = {text.strip() for text in follow_ups}
        self.image_room = _RUN_IMAGES
        self.calls: dict[str | None, Step] = {}

    def read(self, lines: Sequence[Json]) -> list[Step]:
        top = Step("tool")
        self.calls[None] = top
        for line in lines:
            into = self.calls.get(line.get("parent_tool_use_id"), top).steps
            turn = user_turn_of(line)
            if turn:
                speaker = "simulated" if turn.source == "simulated" else "user"
                into.append(Step(speaker, clip(turn.text, self.limit)))
            elif line["type"] in ("assistant", "user"):
                for block in blocks(line["message"]["content"]):
                    into += self._block(line["type"], block)
            elif line["type"] == "system" and line.get("subtype") != "init":
                details = {k: v for k, v in line.items() if k not in ("type", "subtype")}
                title = str(line.get("subtype")).replace("_", " ")
                into.append(Step("event", title=one_line(title), inputs=self._fields(details)))
        return top.steps

    def _block(self, role: str, block: Json) -> Iterator[Step]:
        kind = block["type"]
        if kind == "text":
            asked = block["text"].strip() in self.follow_ups
            speaker = role if role == "assistant" or asked else "context"
            yield Step(speaker, clip(block["text"], self.limit))
        elif kind == "thinking" and block.get("thinking"):
            yield Step("thinking", clip(block["thinking"], self.limit))
        elif kind.endswith("tool_use"):
            inputs = self._fields(block["input"])
            gist = one_line(inputs[0][1], 120) if inputs else ""
            call = Step("tool", gist, one_line(block["name"]), inputs)
            self.calls[str(block["id"])] = call
            yield call
        elif kind.endswith("tool_result") and str(block["tool_use_id"]) in self.calls:
            asker = self.calls[str(block["tool_use_id"])]
            content = block.get("content")
            text = text_of(content) if kind == "tool_result" else as_text(content)
            asker.result = clip(text, self.limit)
            asker.is_error = bool(block.get("is_error"))
            for image in (b for b in blocks(content) if b.get("type") == "image"):
                address = self._image(image.get("source", {}).get("data", ""))
                if address:
                    asker.images.append(address)
                else:
                    asker.result += "\n[an image, left out of this page]"

    def _fields(self, value: Any) -> list[tuple[str, str]]:
        fields = list(value.items())[:20] if isinstance(value, dict) else [("input", value)]
        share = max(100, self.limit // (len(fields) or 1))
        return [(one_line(name, 60), clip(as_text(text), share)) for name, text in fields]

    def _image(self, data: str) -> str | None:
        if len(data) > self.image_room or not re.fullmatch(r"[A-Za-z0-9+/]{16,}=*", data):
            return None
        self.image_room -= len(data)
        kind = image_type(base64.b64decode(data[:16]))
        return f"data:{kind};base64,{data}" if kind else None
