"""Fills in everything in a document that follows from its runs."""

from collections.abc import Sequence

from .contrast import WITH_WITHOUT
from .document import CaseResult, Document, ReuseSummary, RunResult
from .gates import check_gates
from .scoring import case_aggregates, suite_aggregates, total_cost
from .statistics import case_statistics, suite_statistics
from .verdict import case_verdict

REPLAY_NOTICE = "This is a replay of saved replies, not a measurement of a model."


def conclude(document: Document) -> Document:
    """Works out the scores, statistics, gates and outcome, in place."""
    cases = document.cases
    runs = [run for case in cases for run in case.all_runs]
    statuses = set()
    for case in cases:
        verdict = case_verdict(case.runs_in(WITH_WITHOUT.candidate), document.threshold_of(case))
        statuses.add(verdict.status)
        case.passed = verdict.passed
        case.aggregates = case_aggregates(case, WITH_WITHOUT)
        case.incomplete = _is_incomplete(case) or None
        case.statistics = case_statistics(case)

    document.aggregates = suite_aggregates(cases, WITH_WITHOUT)
    document.api_errors = sum(run.lost == "api" for run in runs)
    document.load_errors = sum(bool(case.error) for case in cases)
    document.partial = document.partial_reason is not None
    document.notice = REPLAY_NOTICE if document.replay else None
    # A replay repeats one conversation, so its runs are not samples of anything.
    document.statistics = None if document.replay else suite_statistics(cases, WITH_WITHOUT)
    # A gate is about the whole suite, so it waits for the shards to be merged.
    is_part = document.suite.shard and document.suite.shard.count > 1
    document.gates = None if is_part else check_gates(document, WITH_WITHOUT) or None
    document.reuse = _reuse(runs)

    has_failed = (
        "failed" in statuses
        or document.load_errors > 0
        or any(run.lost for run in runs)
        or any(not gate.passed for gate in document.gates or [])
    )
    if document.partial_reason == "interrupted":
        document.outcome = "failed" if document.stopped_at_failure else "interrupted"
    elif document.partial:
        document.outcome = "partial"
    else:
        document.outcome = "failed" if has_failed else "passed"
    return document


def _is_incomplete(case: CaseResult) -> bool:
    return any(len(runs) < (case.planned_runs or 0) for runs in case.arms.values())


def _reuse(runs: Sequence[RunResult]) -> ReuseSummary | None:
    reused = [run.reused for run in runs if run.reused]
    if not reused:
        return None
    return ReuseSummary(
        runs=len(reused),
        saved_usd=total_cost(each.saved_usd for each in reused),
        oldest=min(each.made_at for each in reused),
    )
