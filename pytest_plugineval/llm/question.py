"""A question for a judge, and the names under which its votes are kept."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..text import Json, compact

_LABEL = re.compile(r"judge rubric=(\w+) evidence=(\w+)(?: text=(\w+) release=(\w+))? vote (\d+)")
_VERSION_1_LABEL = re.compile(r"judge [0-9a-f]{16} vote \d+")
# Ids of calls, sessions, subagents and tasks are drawn afresh in every run.
_DRAWN_ID = re.compile(r"toolu_\w+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}")


@dataclass(frozen=True)
class Question:
    """What a judge is sent and, apart from our wording, what it is about.

    `rubric`, `evidence` and `engine_text` are JSON values, by which a replay finds a vote.
    """

    system: str
    content: str | list[Json]
    rubric: Any
    """All that the suite's author wrote and the verdict depends on."""
    evidence: Any
    """What the run produced, with none of this package's words in it."""
    engine_text: Any = None
    """Further evidence that mixes the plugin's words with the engine's, as tool results do."""
    reminder: str = ""
    """Added to the content after a reply with no verdict."""


class VoteLabel(NamedTuple):
    """The digests that a recorded vote is filed under."""

    rubric: str
    evidence: str
    engine_text: str | None
    release: str | None
    """Of this package, which tells whether a change in `engine_text` can be one of wording."""
    number: int

    def __str__(self) -> str:
        worded = f" text={self.engine_text} release={self.release}" if self.engine_text else ""
        return f"judge rubric={self.rubric} evidence={self.evidence}{worded} vote {self.number}"


def vote_label(rubric: Any, evidence: Any, engine_text: Any, number: int) -> VoteLabel:
    """For values in which the run's paths are already hidden."""
    if engine_text is None:
        return VoteLabel(_short_digest(rubric), _short_digest(evidence), None, None, number)
    return VoteLabel(
        rubric=_short_digest(rubric),
        evidence=_short_digest(_comparable(evidence)),
        engine_text=_short_digest(_comparable(engine_text)),
        release=release_digest(),
        number=number,
    )


def parse_label(speaker: str) -> VoteLabel | None:
    """None for any speaker but a judge in a recording of version 2."""
    found = _LABEL.fullmatch(speaker)
    if not found:
        return None
    return VoteLabel(found[1], found[2], found[3], found[4], int(found[5][:9]))


def version_1_label(request_digest: str, number: int) -> str:
    """Version 1 filed a vote under a digest of the whole request, our wording included."""
    return f"judge {request_digest[:16]} vote {number}"


def is_version_1_label(speaker: str) -> bool:
    """Whether a recorded reply is a vote of version 1."""
    return bool(_VERSION_1_LABEL.fullmatch(speaker))


def digest(value: Any) -> str:
    """Of a JSON value."""
    return hashlib.sha256(compact(value).encode("utf-8", "surrogatepass")).hexdigest()


@cache
def release_digest() -> str:
    """Of this package's source. Installs from git differ in wording under one version number."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(path.read_bytes())
    return source.hexdigest()[:8]


def _comparable(steps: Any) -> Any:
    """Without what differs between a run and its replay: ids, and the order of parallel work."""
    if isinstance(steps, list):
        return sorted(map(_comparable, steps), key=compact)
    return _DRAWN_ID.sub("ID", steps) if isinstance(steps, str) else steps


def _short_digest(value: Any) -> str:
    return digest(value)[:12]
