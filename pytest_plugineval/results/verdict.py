"""Whether a case passes. The pytest items, the document and the reports all ask here."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from .document import RunResult
from .scoring import mean, measured_score, meets

Status = Literal["failed", "error", "not measured", "passed"]


class CaseVerdict(NamedTuple):
    """What a case's runs in one arm come to."""

    status: Status
    score: float | None
    """The mean of the runs that measure something."""
    passed: bool
    """The document's `passed`. As under `claude plugin eval`, a lost run counts as 0 there."""


def case_verdict(runs: Sequence[RunResult], threshold: float) -> CaseVerdict:
    """A shortfall in the measured runs is a failure even if others were lost."""
    score = measured_score(runs)
    status: Status = "passed"
    if score is not None and not meets(score, threshold):
        status = "failed"
    elif any(run.is_lost for run in runs):
        status = "error"
    elif score is None or any(run.skipped_paid_graders for run in runs):
        status = "not measured"
    counted = mean(run.score for run in runs if not run.unscored)
    return CaseVerdict(status, score, counted is not None and meets(counted, threshold))
