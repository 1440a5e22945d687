"""What came of one planned run."""

from typing import Any

from pydantic import ConfigDict

from ..graders.python_calls import PythonCall
from ..results.document import Part, PartialReason, RunResult, SavedFile
from ..runs.agent_run import RunId


class RunOutcome(Part):
    """A run's result with all that is saved beside it: plain data, which xdist can carry."""

    model_config = ConfigDict(use_attribute_docstrings=False)

    id: RunId
    result: RunResult | None = None
    """None when the run never started, or was stopped."""
    skipped: str | None = None
    """Why it did not finish, or was not judged."""
    partial_reason: PartialReason | None = None
    spent: float | None = 0
    trace: str = ""
    files: list[SavedFile] = []
    more_files: int = 0
    replies: list[Any] | None = None
    """Under `--eval-record`, what the models said."""
    mock_recordings: dict[str, Any] = {}
    warnings: list[str] = []
    python_calls: list[PythonCall] = []
    claude_version: str = ""

    def without_bulk(self) -> "RunOutcome":
        """A copy to keep once the trace is on disk. A large suite cannot hold them all."""
        return self.model_copy(update={"trace": "", "files": []})


def stopped_outcome(run_id: RunId, spent: float | None = 0) -> RunOutcome:
    """Of a run that was withdrawn, or overtaken by the end of the pass."""
    return RunOutcome(id=run_id, skipped="the suite was stopped first", spent=spent)
