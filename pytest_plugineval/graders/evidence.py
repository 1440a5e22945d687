"""What a grader can look at."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from ..files import MIB, image_type, inside, real
from ..jsontext import parse_received
from ..parsing.validation import Form
from ..text import compact
from ..transcript import Transcript
from .run import Run

LARGEST_FILE = 10 * MIB
LARGEST_IMAGE = 100 * MIB  # it is shrunk before a judge sees it

_SOURCES = ("last_message", "trace", "files", "mock_calls")
_FENCE = re.compile(r"^[ \t]*```.*$", re.MULTILINE)


class FileTarget(Form):
    """A file in the final workspace."""

    source: Literal["file"]
    path: str


def _target(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"source", "path"}:
        path = getattr(value, "typed", value)["path"]
        if value["source"] == "file" and isinstance(path, str) and path:
            return FileTarget(source="file", path=path)
    if value in _SOURCES or isinstance(value, FileTarget):
        return value
    raise ValueError(f"give one of {', '.join(_SOURCES)}, or {{source: file, path: PATH}}")


Target = Annotated[
    Literal["last_message", "trace", "files", "mock_calls"] | FileTarget, BeforeValidator(_target)
]


def label(target: Target) -> str:
    """How messages name a target."""
    return target if isinstance(target, str) else target.path


class NoEvidence(Exception):
    """There is nothing to grade, so the grader fails."""


@dataclass(frozen=True)
class Evidence(Run):
    """What a grader type is given: a Python grader's fields, and the text of any target."""

    transcript: Transcript
    case_folder: Path | None
    meta: Any
    """The contents of the example's meta.json, or None."""
    changed: Sequence[str] = ()
    """The files that were there before the run and that the agent changed."""

    def text(self, target: Target) -> str:
        """Raises NoEvidence when the target is missing or is not text."""
        if isinstance(target, FileTarget):
            data = self.file(target.path)
            if image_type(data):
                raise NoEvidence(f"{target.path} is an image, which only an llm grader can read")
            return data.decode("utf-8-sig", "replace")
        if target == "mock_calls":
            if self.transcript.mock_calls is None:
                raise NoEvidence("no mock is active in this run, so there are no mock_calls")
            return "\n".join(map(compact, self.mock_calls))
        if target == "files":
            return "\n".join(self.files)
        return self.transcript.text if target == "trace" else self.last_message

    def file(self, name: str) -> bytes:
        """The bytes of a file in the workspace. Raises NoEvidence."""
        path = real(self.workspace / name)
        if not inside(path, self.workspace):
            raise NoEvidence(f"{name} leads out of the workspace")
        if not path.is_file():
            raise NoEvidence(f"there is no file {name} in the workspace")
        try:
            with path.open("rb") as file:
                limit = LARGEST_IMAGE if image_type(file.read(16)) else LARGEST_FILE
            if path.stat().st_size > limit:
                raise NoEvidence(f"{name} is over the limit of {limit // MIB} MB")
            return path.read_bytes()
        except PermissionError:
            raise NoEvidence(f"{name} may not be read") from None

    def actual(self, target: Target) -> Any:
        """A target as the evaluators see it: parsed, if it is JSON."""
        return json_or_text(self.text(target))


def json_or_text(text: str) -> Any:
    """The JSON that `text` is, or that its only fenced block holds; else the text."""
    parts = _FENCE.split(text)
    for candidate in (text, *(parts[1:2] if len(parts) == 3 else ())):
        try:
            return parse_received(candidate)
        except ValueError:
            continue
    return text
