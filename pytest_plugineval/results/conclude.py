"""Fills in everything in a document that follows from its runs."""

from collections.abc import Sequence

from .contrast import WITH_WITHOUT
from .document import CaseResult, Document, GateResult, ReuseSummary, RunResult, SectionSummary
from .gates import check_gates
from .scoring import case_aggregates, mean, suite_aggregates, total_cost
from .sections import NO_PLUGIN, Section, contrasts_of, sections
from .split_votes import split_votes
from .statistics import case_statistics, suite_statistics
from .verdict import verdict_in

REPLAY_NOTICE = "This is a replay of saved replies, not a measurement of a model."


def conclude(document: Document) -> Document:
    """Works out the scores, statistics, gates and outcome, in place."""
    cases = document.cases
    runs = [run for case in cases for run in case.all_runs]
    statuses = set()
    candidates = [contrast.candidate for contrast in contrasts_of(document).values()]
    for case in cases:
        verdicts = [verdict_in(case, arm, document.threshold_of(case)) for arm in candidates]
        statuses |= {verdict.status for verdict in verdicts}
        case.passed = all(verdict.passed for verdict in verdicts)
        case.flaky = any(verdict.is_flaky for verdict in verdicts) or None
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
    parts = sections(document)
    document.sections = [_summary(part) for part in parts] if len(parts) > 1 else None
    # A gate is about the whole suite, so it waits for the shards to be merged.
    is_shard = document.suite.shard and document.suite.shard.count > 1
    gates = [] if is_shard else [gate for part in parts for gate in _gates(part)]
    document.gates = gates or None
    document.reuse = _reuse(runs)
    document.split_votes = split_votes(cases) or None

    has_failed = (
        not statuses.isdisjoint({"failed", "error"})
        or document.load_errors > 0
        or any(run.lost for case in cases for run in case.planned_results)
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


def _summary(section: Section) -> SectionSummary:
    document = section.document
    document.statistics = None if document.replay else suite_statistics(document.cases)
    runs = [run for case in document.cases for run in case.runs_in(WITH_WITHOUT.candidate)]
    return SectionSummary(
        plugin=section.plugin,
        model=section.model,
        aggregates=document.aggregates,
        statistics=document.statistics,
        cost_per_run_usd=mean(_first_cost(run) for run in runs if run.is_sample),
    )


def _first_cost(run: RunResult) -> float | None:
    """What a run cost when it was made."""
    return total_cost([run.cost_usd, run.reused.saved_usd if run.reused else 0])


def _gates(section: Section) -> list[GateResult]:
    if section.plugin == NO_PLUGIN:
        return []  # cases that did not load, or that test no plugin
    gates = check_gates(section.document)
    for gate in gates:
        gate.plugin = section.plugin
        gate.model = section.model
    return gates
