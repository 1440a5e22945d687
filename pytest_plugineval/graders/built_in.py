"""What the built-in grader types have beyond the public interface: traits and services."""

from dataclasses import dataclass
from typing import Any, ClassVar

from ..llm.judge import Judge
from ..processes.javascript import JavaScript
from ..processes.pool import Pool
from ..processes.run_processes import CpuSlots
from ..text import Json
from ..workspace.workspace import Workspace
from .base import Grader, Verdict
from .evidence import Evidence, Target
from .python_calls import PythonCalls

_COMMON_KEYS = {"type", "name", "weight", "description"}


@dataclass(frozen=True)
class GraderTraits:
    """What loading, scheduling and `check` must know of a type. A user's type has the defaults."""

    body_key: str | None = None
    """The option that a Markdown file's body supplies."""
    judge_calls: int = 0
    """The fewest that one grading makes."""
    shares_requests: bool = False
    """Whether a run's graders of this type are judged together, so that the calls count once."""
    needs_expected: bool = False
    needs_sandbox: bool = False
    may_change_workspace: bool = False
    """Such graders run last, one at a time."""
    in_reference: bool = False
    """Whether `claude plugin eval` knows the type."""


@dataclass(frozen=True)
class GraderServices:
    """What a built-in grader may call on."""

    judge: Judge
    javascript: JavaScript
    python: Pool
    python_calls: PythonCalls
    workspace: Workspace
    cpu_slots: CpuSlots
    """Not the agents', whose commands a slow grader would hold up."""
    shared: dict[object, Any]
    """One for each run, where graders keep work that they share."""


class BuiltInGrader(Grader):
    """A type of this package. Unlike a user's, it is lent services and keeps its own time limit."""

    traits: ClassVar[GraderTraits] = GraderTraits()

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        """Takes the place of `grade`."""
        raise NotImplementedError

    @property
    def reads(self) -> Target | None:
        """Its `target` or `focus`, if it has one."""
        return getattr(self, "target", getattr(self, "focus", None))

    @property
    def needed_tools(self) -> list[str]:
        """The tools that the agent must call to pass."""
        return []


def traits_of(grader: Grader | type[Grader]) -> GraderTraits:
    """The traits of any grader or type."""
    kind = grader if isinstance(grader, type) else type(grader)
    return kind.traits if issubclass(kind, BuiltInGrader) else BuiltInGrader.traits


def target_of(grader: Grader) -> Target | None:
    """What a grader reads, where that is known."""
    return grader.reads if isinstance(grader, BuiltInGrader) else None


def options_of(grader: Grader) -> Json:
    """A grader's own options, for the document. One that JSON cannot hold is shown as text."""
    serializer = type(grader).__pydantic_serializer__
    options: Json = serializer.to_python(
        grader, mode="json", by_alias=True, exclude=_COMMON_KEYS, exclude_none=True, fallback=str
    )
    return options
