"""Whether a case passes. The pytest items, the document and the reports all ask here."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from .document import CaseResult, RunResult
from .scoring import mean, measured_score, meets

Status = Literal["failed", "error", "not measured", "passed"]


class CaseVerdict(NamedTuple):
    """What a case's runs in one arm come to."""

    status: Status
    score: float | None
    """The mean of the runs that measure something."""
    passed: bool
    """The document's `passed`. As under `claude plugin eval`, a lost run counts as 0 there."""
    is_flaky: bool = False
    """It took further runs to reach the threshold."""


def case_verdict(
    runs: Sequence[RunResult], threshold: float, further: Sequence[RunResult] = ()
) -> CaseVerdict:
    """A shortfall in the measured runs is a failure even if others were lost.

    `further` runs may make up a shortfall, but the score stays that of the planned ones.
    """
    score = measured_score(runs)
    overall = measured_score([*runs, *further])
    status: Status = "passed"
    if overall is not None and not meets(overall, threshold):
        # A further run that was lost might have made up the shortfall.
        status = "error" if any(run.is_lost for run in further) else "failed"
    elif any(run.is_lost for run in runs):
        status = "error"
    elif overall is None or any(run.skipped_paid_graders for run in runs):
        status = "not measured"
    counted = [run for run in runs if not run.unscored] + [run for run in further if run.is_sample]
    counted_score = mean(run.score for run in counted)
    passed = counted_score is not None and meets(counted_score, threshold)
    if overall is None and any(run.lost == "grader" for run in runs):
        passed = False  # nothing was graded, which is not a score of 0
    return CaseVerdict(status, score, passed, is_flaky=bool(further) and status == "passed")


def verdict_in(case: CaseResult, arm: str, threshold: float) -> CaseVerdict:
    """The verdict on one arm of a case in the document."""
    return case_verdict(case.runs_in(arm), threshold, case.further_runs_in(arm))


def further_runs_wanted(scores: Sequence[float], threshold: float, most: int) -> int:
    """How many runs to add now, on the way to `most` in all.

    None once the mean reaches the threshold, or no longer can. Otherwise, as many as are certain
    to be needed for either to happen, so that they can be made at once and none is wasted.
    """
    total = sum(scores)
    made = len(scores)
    left = most - made
    if not made or meets(total / made, threshold) or not meets((total + left) / most, threshold):
        return 0
    for count in range(1, left):
        could_pass = meets((total + count) / (made + count), threshold)
        could_fail = not meets((total + left - count) / most, threshold)
        if could_pass or could_fail:
            return count
    return max(left, 0)
