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
    """A request failed for good. If the API refused it, `status` and `detail` are its answer."""

    kind = "api"

    def __init__(self, message: str, status: int | None = None, detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail


class Rejected(ApiError):
    """The API will answer nothing on this account: a bad key, no credit, or a spend limit."""


class BadRequest(ApiError):
    """The API does not take something in the request. Another request may pass."""


class ContextFull(BadRequest):
    """The request is larger than the model takes. A shorter one may pass."""


class UnknownModel(ApiError):
    """The API does not serve the model that the request names."""


class GraderError(RunLost):
    """A grader broke, which is not the same as failing."""

    kind = "grader"


class RunSkipped(Exception):
    """The suite has stopped spending."""


class ToolError(Exception):
    """A tool call failed or was refused. The model is told, and the run goes on."""
