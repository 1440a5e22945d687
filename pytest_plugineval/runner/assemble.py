"""Turns a run and its grades, or whatever stopped it, into an outcome."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from ..clock import timestamp
from ..errors import Rejected, RunLost
from ..graders.python_calls import PythonCall
from ..results.document import (
    Abort,
    GraderResult,
    ProbeFinding,
    Reused,
    RunResult,
    SavedFile,
    Tokens,
)
from ..results.scoring import meets, run_score, total_cost
from ..runs.agent_run import AgentRun, RunId
from ..runs.probe import finding_of
from ..text import scrub
from ..transcript import Transcript
from .attempt import Attempt
from .budget import CeilingReached
from .outcome import RunOutcome

MOST_FILES = 30
PREVIEW_BYTES = 20_000


class Previews(NamedTuple):
    """The start of the files that a run wrote, and how many more there are."""

    files: list[SavedFile]
    more: int


def graded_outcome(
    attempt: Attempt, run: AgentRun, graders: list[GraderResult], previews: Previews
) -> RunOutcome:
    """Of a run that was made and graded."""
    outcome = _outcome(attempt, run, graders, previews)
    assert outcome.result
    if outcome.result.skipped_paid_graders:
        outcome.skipped = "its judges were skipped: the cost ceiling was reached"
        outcome.partial_reason = "cost_ceiling"
    elif outcome.result.unscored:
        outcome.skipped = "the replay holds no vote for its judges, and it has no other grader"
    return outcome


def lost_outcome(
    attempt: Attempt, run: AgentRun | None, error: RunLost, previews: Previews | None = None
) -> RunOutcome:
    """Of a run that says nothing about the plugin. `run` is there if only its grading failed."""
    outcome = _outcome(attempt, run, [], previews or Previews([], 0))
    assert outcome.result
    outcome.result.error = scrub(str(error), attempt.resources.secrets)
    outcome.result.lost = error.kind
    if isinstance(error, Rejected):
        outcome.partial_reason = "auth_failed"
    return outcome


def unstartable_outcome(run_id: RunId, model: str, error: str) -> RunOutcome:
    """Of a run that was lost without being tried."""
    result = RunResult(
        score=0,
        passed=False,
        started_at=timestamp(),
        error=scrub(error),
        lost="setup",
        number=run_id.number,
        model=model,
        seconds=0,
        final_message="",
    )
    return RunOutcome(id=run_id, result=result)


def skipped_outcome(attempt: Attempt, run: AgentRun | None, reason: Exception) -> RunOutcome:
    """Of a run that the ceiling or a rejected key kept from finishing."""
    return RunOutcome(
        id=attempt.id,
        skipped=str(reason),
        partial_reason="cost_ceiling" if isinstance(reason, CeilingReached) else "auth_failed",
        spent=spent_on(attempt, run),
        warnings=_warnings(attempt.transcript),
    )


def spent_on(attempt: Attempt, run: AgentRun | None) -> float | None:
    """What this pass has paid for a run."""
    costs = attempt.meter.costs
    if run and run.origin == "recovered":
        costs += [run.cost_usd, run.user_cost_usd, *attempt.meter.saved]
    return total_cost(costs)


def preview_files(attempt: Attempt, run: AgentRun) -> Previews:
    """Call this before grading, which may change the workspace."""
    changes: dict[str, Literal["created", "changed"]] = dict.fromkeys(run.created, "created")
    changes |= dict.fromkeys(run.changed, "changed")
    names = [name for name in changes if ".git" not in name.split("/")]
    names.sort(key=lambda name: (name.count("/"), name))
    files = []
    for name in names[:MOST_FILES]:
        size, text = _size_and_start(attempt.folders.work / name)
        text = scrub(text, attempt.resources.secrets)
        files.append(SavedFile(path=scrub(name), change=changes[name], size=size, text=text))
    return Previews(files, len(names) - len(files))


def _size_and_start(path: Path) -> tuple[int, str | None]:
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        return 0, None
    with path.open("rb") as file:
        start = file.read(PREVIEW_BYTES)
    text = None if b"\0" in start else start.decode("utf-8", "replace")
    return path.stat().st_size, text


def _outcome(
    attempt: Attempt, run: AgentRun | None, graders: list[GraderResult], previews: Previews
) -> RunOutcome:
    transcript = run.transcript if run else attempt.transcript
    result = _result(attempt, run, transcript, graders)
    outcome = RunOutcome(
        id=attempt.id,
        result=result,
        spent=result.cost_usd,
        trace=transcript.saved_text,
        files=previews.files,
        more_files=previews.more,
        mock_recordings=run.mock_recordings if run else {},
        warnings=_warnings(transcript),
        python_calls=[
            PythonCall(**scrub(call.model_dump(), attempt.resources.secrets))
            for call in attempt.python_calls.made
        ],
        claude_version=attempt.resources.engine.claude_version,
    )
    if run and attempt.recording is not None:
        outcome.replies = [reply.model_dump(exclude_defaults=True) for reply in attempt.recording]
    return outcome


def _result(
    attempt: Attempt, run: AgentRun | None, transcript: Transcript, graders: list[GraderResult]
) -> RunResult:
    meter = attempt.meter
    score = run_score(graders)
    is_kept = attempt.resources.settings.keep_temp and attempt.folders.root.exists()
    result = RunResult(
        score=score or 0,
        passed=meets(score or 0, 1),
        turns=transcript.turns,
        cost_usd=spent_on(attempt, run),
        judge_cost_usd=meter.cost("judge"),
        duration_seconds=round(attempt.seconds),
        started_at=attempt.started_at or timestamp(),
        error=transcript.error,
        skipped_paid_graders=any(grader.is_skipped for grader in graders),
        aborted=Abort.model_validate(transcript.aborted) if transcript.aborted else None,
        graders=graders,
        number=attempt.id.number,
        unscored=True if graders and score is None else None,
        model=attempt.model,
        tokens=run.tokens if run else Tokens.model_validate(meter.tokens),
        judge_calls=meter.judge_calls,
        seconds=round(attempt.seconds, 3),
        final_message=transcript.last_message,
        kept_temp=str(attempt.folders.root) if is_kept else None,
    )
    if attempt.task.user:
        result.user_cost_usd = run.user_cost_usd if run else meter.cost("user")
    if run:
        result.id = run.id
        result.mocks = run.mocks
        result.agent_cost_usd = run.cost_usd
        result.fired = run.fired
        finding = finding_of(transcript)
        result.probe = ProbeFinding(**finding) if finding else None
    if run and run.origin == "reused":
        saved = total_cost([run.cost_usd, run.user_cost_usd, *meter.saved])
        result.reused = Reused(made_at=run.made_at, saved_usd=saved)
    return result


def _warnings(transcript: Transcript) -> list[str]:
    warnings = list(transcript.warnings)
    for server in transcript.failed_servers:
        reason = server.get("error") or "try its command"
        problem = f"the MCP server {server['name']} did not start"
        warnings.append(f"{problem}, so runs went without its tools: {reason}")
    return warnings
