"""The ways in which a suite, a case or a run goes wrong. Each message names its cure."""

from pathlib import Path
from typing import Literal


class UsageError(Exception):
    """Nothing can run: a bad option, no credentials, nowhere to write."""


class FileError(Exception):
    """A mistake in a file that a user wrote."""

    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(f"{path}:{line}: {problem}")
        self.path = path
        self.line = line
        self.problem = problem


class FileErrors(Exception):
    """Several mistakes, found in one pass so that all can be mended at once."""

    def __init__(self, errors: list[FileError]) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.errors = errors


class RunLost(Exception):
    """The run says nothing about the plugin, so it is not graded."""

    kind: Literal["setup", "api", "grader"] = "setup"


class SetupError(RunLost):
    """The run could not start, or could not go on, for a reason on this machine."""


class ApiError(RunLost):
    """A request failed for good."""

    kind = "api"


class Rejected(ApiError):
    """The API refused the credentials before it had answered anything."""


class GraderError(RunLost):
    """A grader broke, which is not the same as failing."""

    kind = "grader"


class RunSkipped(Exception):
    """The suite has stopped spending."""


class ToolError(Exception):
    """A tool call failed or was refused. The model is told, and the run goes on."""
