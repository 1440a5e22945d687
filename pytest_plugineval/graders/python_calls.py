"""What a run's Python graders printed, and what it takes to call one again in a debugger."""

from dataclasses import dataclass, field
from typing import Any

from ..results.document import Part


class PythonCall(Part):
    """One call of a Python grader."""

    grader: str
    stdout: str = ""
    stderr: str = ""
    job: dict[str, Any] | None = None
    """What the grader was given, if it is to be debugged."""


@dataclass
class PythonCalls:
    """The calls of one run's Python graders that left something to show."""

    debugs_failures: bool = False
    """Whether a grader that raised is to be debugged. One that met a breakpoint always is."""
    made: list[PythonCall] = field(default_factory=list)

    @property
    def need_workspace(self) -> bool:
        """Whether the workspace must outlast the run, for a debugger's sake."""
        return any(call.job for call in self.made)
