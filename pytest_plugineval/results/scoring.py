"""The arithmetic of `claude plugin eval`: from graders to runs, cases and the suite."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from .contrast import Contrast
from .document import Aggregates, CaseAggregates, CaseResult, GraderResult, RunResult

# Three runs of 0.7 must meet a threshold of 0.7.
TOLERANCE = 1e-9


def meets(score: float, threshold: float) -> bool:
    """Whether a score reaches a threshold, but for floating-point error."""
    return score >= threshold - TOLERANCE


def run_score(graders: Sequence[GraderResult]) -> float | None:
    """The weighted mean of the scored graders; None when nothing has weight."""
    scored = [grader for grader in graders if grader.scored and grader.weight]
    if not scored:
        return None
    heaviest = max(grader.weight for grader in scored)
    scale = heaviest if heaviest > 1e100 else 1  # such weights would overflow when summed
    scores = [float(each.passed) if each.score is None else each.score for each in scored]
    return fmean(scores, [grader.weight / scale for grader in scored])


def mean(values: Iterable[float | None]) -> float | None:
    """Of the values that are there; None if none is."""
    present = [value for value in values if value is not None]
    return fmean(present) if present else None


def measured_score(runs: Iterable[RunResult]) -> float | None:
    """The score that people are shown: lost runs are missing data, not zeros."""
    return mean(run.score for run in runs if run.is_sample)


def total_cost(costs: Iterable[float | None]) -> float | None:
    """None as soon as one part is unknown."""
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return total


def case_aggregates(case: CaseResult, contrast: Contrast) -> CaseAggregates:
    """A lost run counts as 0, and trouble with the API or a grader removes the delta."""
    ours = _counted(case, contrast.candidate)
    other = _counted(case, contrast.baseline)
    totals = CaseAggregates(
        score=mean(run.score for run in ours) or 0,
        pass_rate=mean(run.passed for run in ours) or 0,
        pass_rate_without=mean(run.passed for run in other),
    )
    spoiled = any(run.lost in ("api", "grader") or run.skipped_paid_graders for run in ours + other)
    if ours and other and not spoiled:
        totals.score_without = fmean(run.score for run in other)
        totals.delta = totals.score - totals.score_without
    return totals


def _counted(case: CaseResult, arm: str) -> list[RunResult]:
    return [run for run in case.runs_in(arm) if not run.unscored]


def suite_aggregates(cases: Sequence[CaseResult], contrast: Contrast) -> Aggregates:
    """Means over the cases, of which one that does not load counts as 0."""
    arm = contrast.candidate
    counted = [case.aggregates for case in cases if case.error or _counted(case, arm)]
    runs = [run for case in cases for run in _counted(case, arm)]
    return Aggregates(
        cases_total=len(cases),
        cases_passed=sum(bool(case.passed) for case in cases),
        overall_score=mean(totals.score for totals in counted) or 0,
        overall_pass_rate=mean(totals.pass_rate for totals in counted) or 0,
        mean_delta=mean(totals.delta for totals in counted),
        baseline_score=mean(totals.score_without for totals in counted),
        perfect_runs=mean(run.passed for run in runs) or 0,
    )
