"""A case, whatever format it was written in and whatever options it is run with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import FileError
from ..graders.base import Grader
from ..graders.grading import Grading
from ..parsing.yamlfile import SourceLine
from ..runs.task import Task
from ..subject.plugin import Plugin


@dataclass(frozen=True)
class Location:
    """Where a case's files lie."""

    root: Path
    """The target, which the suite's own paths may not leave."""
    evals: Path
    file: Path
    """The file that pytest shows the case under."""

    @property
    def folder(self) -> Path:
        return self.file.parent


@dataclass(frozen=True)
class Origin:
    """Where a case comes from, for messages and reports."""

    location: Location
    format: str = "prose"
    """The document's `source`."""
    dataset: str | None = None
    """The name of the case of which this is one example."""
    lines: Mapping[str, SourceLine] = field(default_factory=dict)
    """Where each setting is written, by its key."""
    differences: Sequence[str] = ()
    """What in its settings `claude plugin eval` would refuse or ignore."""
    borrowed: Sequence[Path] = ()
    """The files and folders that it takes inputs and graders from, which may be another case's."""

    def line_of(self, key: str) -> SourceLine:
        """The line of a setting, or else the top of the case's file."""
        return self.lines.get(key) or SourceLine(self.location.file, 1)


@dataclass(frozen=True, eq=False)
class Case:
    """A task with its graders, and what its author asks for where the options are silent."""

    name: str
    task: Task
    grading: Grading
    threshold: float
    origin: Origin
    has_own_threshold: bool = False
    """Whether its author set the threshold, which is otherwise its format's default."""
    description: str | None = None
    tags: Sequence[str] = ()
    runs: int = 3
    preferred_model: str | None = None
    plugin_roots: Sequence[Path] = ()
    """The plugins that it names. With none, it tests the one that it lies in."""
    plugins: Sequence[Plugin] = ()
    """The plugins under test, where its format has found and loaded them already."""
    setup_error: str | None = None
    """Why no run of it can start."""
    is_probe: bool = False
    """It is decided by the majority of its runs, in one arm unless two versions are compared, and
    is shown as one pytest item."""
    may_want_shell: bool = False
    """Its format cannot say which tools it needs."""

    @property
    def location(self) -> Location:
        return self.origin.location

    @property
    def dataset(self) -> str | None:
        return self.origin.dataset

    @property
    def graders(self) -> Sequence[Grader]:
        return self.grading.graders

    @property
    def wanted_tools(self) -> list[str]:
        """The tools that it lists, or that its graders need the agent to call."""
        return list(dict.fromkeys([*self.task.grants.listed, *self.grading.needed_tools]))

    @property
    def ungranted(self) -> list[str]:
        """The built-in tools that it wants, and that only a grant would give."""
        return self.task.grants.ungranted(self.wanted_tools)

    @property
    def hints(self) -> list[str]:
        """What may explain a failure, though nothing in the case says so."""
        grants = self.task.grants
        if self.may_want_shell and grants.ungranted(["Bash"]) and not grants.lists("Bash"):
            return ["the agent had no shell; if the skill needs one, pass --eval-allow-tools Bash"]
        return []

    @property
    def needs_sandbox(self) -> bool:
        return "Bash" in self.task.grants.offered or self.grading.needs_sandbox


@dataclass(frozen=True)
class BrokenCase:
    """A case that does not load."""

    name: str
    location: Location
    tags: Sequence[str]
    errors: list[FileError]
    dataset: str | None = None

    @property
    def error(self) -> str:
        return "\n".join(map(str, self.errors))
