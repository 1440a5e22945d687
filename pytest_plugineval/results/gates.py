"""Opt-in conditions on the difference between the arms, for CI."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ..text import one_line, plural
from .contrast import WITH_WITHOUT, Contrast
from .document import CaseResult, Confirmation, Document, Finding, GateResult, Statistics
from .scoring import measured_score, meets
from .statistics import case_labels, samples

_MOST_NAMED = 5
_CURES = {
    "runs": "The gate has made as many runs as it may; run it again with a higher --eval-runs.",
    "money": "The cost ceiling stopped it; raise that, and add --eval-reuse to go on from here.",
    "usable runs": "Its runs kept being lost; mend their errors, and add --eval-reuse to go on.",
    "time": "The pass was stopped first; add --eval-reuse to go on from here.",
}
_NOTHING_TO_COMPARE = (
    "There is nothing to compare: no case has a measured run in both arms, and a grader of more "
    "than firing. Mend any errors, and run with --eval-ablation with-without."
)


class _Measured(NamedTuple):
    """One case's scores in both arms."""

    label: str
    ours: list[float]
    other: list[float]


def check_gates(document: Document, contrast: Contrast = WITH_WITHOUT) -> list[GateResult]:
    """Decides the gates that the pass was given, for one plugin on one model."""
    suite = document.suite
    gates = []
    if suite.min_delta is not None:
        gates.append(_min_delta(document, suite.min_delta, contrast))
    if suite.no_regression:
        gates.append(_no_regression(document, contrast))
    if suite.unchanged and not document.cases:
        explanation = f"Nothing has changed since {suite.changed_since}."
        return [GateResult(name=gate.name, passed=True, explanation=explanation) for gate in gates]
    return gates


def _measured(document: Document, contrast: Contrast) -> list[_Measured]:
    found = []
    for label, case in zip(case_labels(document.cases), document.cases, strict=True):
        ours = [run.score for run in samples(case.runs_in(contrast.candidate))]
        other = [run.score for run in samples(case.runs_in(contrast.baseline))]
        if ours and other and not case.only_firing:
            found.append(_Measured(label, ours, other))
    return found


def _min_delta(document: Document, wanted: float, contrast: Contrast) -> GateResult:
    cases = _measured(document, contrast)
    statistics = document.statistics
    gate = GateResult(name="min-delta", passed=False, explanation=_NOTHING_TO_COMPARE)
    if not cases:
        return gate
    if statistics and statistics.verdict == "invalid":
        gate.explanation = (
            f"With {plural(statistics.missing_runs, 'run')} missing, the arms cannot be compared. "
            "Run again with --eval-reuse, which makes only the missing runs."
        )
        return gate
    # Rounded, and 0 added, so that floating-point dust never reads as -0 or -1e-17.
    delta = round(fmean(fmean(case.ours) - fmean(case.other) for case in cases), 12) + 0
    gate.passed = meets(delta, wanted)
    if gate.passed:
        doubt = _not_ruled_out(wanted, statistics)
        gate.explanation = f"The mean delta, {delta:+.4g}, reaches {wanted:+g}. {doubt}"
        return gate
    gate.explanation = f"The mean delta, {delta:+.4g}, is below the required {wanted:+g}."
    if statistics and (not statistics.interval or statistics.interval.high >= wanted):
        gate.explanation += " This could be noise: raise --eval-runs or add cases."
    return gate


def _not_ruled_out(bound: float, statistics: Statistics | None) -> str:
    if not statistics:
        return "A replay rules out nothing about a live model."
    if not statistics.interval:
        return "With fewer than two cases to go on, a drop on similar prompts is not ruled out."
    low = statistics.interval.low
    if low < bound:
        return f"On similar prompts, a delta as low as {low:+.2g} is not ruled out."
    return "A drop in single cases is not ruled out."


def _no_regression(document: Document, contrast: Contrast) -> GateResult:
    if document.confirmations is None:
        return _as_measured(_measured(document, contrast))
    if not document.confirmations:
        return _finding("undecided", _NOTHING_TO_COMPARE)
    # Each shard has its own, at its share of the chance of a false alarm.
    regressed = [each for each in document.confirmations if each.finding == "regressed"]
    undecided = [each for each in document.confirmations if each.finding == "undecided"]
    if regressed:
        labels, evidence = _evidence(document, regressed, contrast)
        plugins = dict.fromkeys(each.plugin for each in regressed if each.plugin)
        where = f" in {one_line(', '.join(plugins))}" if plugins else ""
        return _finding("regressed", f"Regressed{where}: {evidence}.", labels)
    if undecided:
        labels, evidence = _evidence(document, undecided, contrast)
        cure = _CURES[undecided[0].ran_out_of or "runs"]
        return _finding("undecided", f"Undecided, and still in doubt: {evidence}. {cure}", labels)
    return _finding("no regression found", _all_clear(document.confirmations))


def _as_measured(cases: list[_Measured]) -> GateResult:
    """For a pass that could add no run. A replay repeats itself, so its scores are no noise."""
    if not cases:
        return _finding("undecided", _NOTHING_TO_COMPARE)
    fallen = [case.label for case in cases if not meets(fmean(case.ours), fmean(case.other))]
    if fallen:
        named = _some([one_line(label, 80) for label in fallen], ", ")
        return _finding("regressed", f"Regressed, going by the scores alone: {named}.", fallen)
    return _finding(
        "no regression found",
        "No regression found: no case scored lower. A replay says nothing of a live model.",
    )


def _evidence(
    document: Document, confirmations: Sequence[Confirmation], contrast: Contrast
) -> tuple[list[str], str]:
    """The labels of the cases that these tests name, and what their fresh runs scored."""
    labelled = zip(case_labels(document.cases), document.cases, strict=True)
    by_key = {f"{case.dir}::{case.name}": (label, case) for label, case in labelled}
    named = [by_key[key] for each in confirmations for key in each.cases if key in by_key]
    parts = [f"{one_line(label, 80)} ({fresh_scores(case, contrast)})" for label, case in named]
    return [label for label, _ in named], _some(parts, "; ")


def fresh_scores(case: CaseResult, contrast: Contrast = WITH_WITHOUT) -> str:
    """What a suspect's confirming runs scored, and which runs they are."""
    ours = case.confirming_runs_in(contrast.candidate)
    score = measured_score(ours)
    other = measured_score(case.confirming_runs_in(contrast.baseline))
    if score is None or other is None:
        return "no fresh runs to go on"
    runs = f"runs {ours[0].number} to {ours[-1].number}" if ours[1:] else f"run {ours[0].number}"
    return f"{score:.2f} against {other:.2f} in the fresh {runs} of each arm"


def _all_clear(confirmations: Sequence[Confirmation]) -> str:
    suspects = sum(each.suspects for each in confirmations)
    runs = sum(each.runs for each in confirmations)
    how = "no case fell short"
    if suspects:
        how = f"{plural(runs, 'fresh run')} did not convict {plural(suspects, 'suspect')}"
    rates = [each.catches for each in confirmations if each.catches is not None]
    if len(rates) < len(confirmations):
        power = "With so few runs, even a case that always fails could be missed."
    else:
        power = (
            f"A steady case that fell to passing {min(rates):.0%} of the time would be caught nine "
            "times in ten; a smaller drop may be missed."
        )
    return f"No regression found: {how}. {power}"


def _finding(finding: Finding, explanation: str, cases: Sequence[str] = ()) -> GateResult:
    return GateResult(
        name="no-regression",
        passed=finding == "no regression found",
        explanation=explanation,
        finding=finding,
        cases=list(cases) or None,
    )


def _some(parts: Sequence[str], separator: str) -> str:
    more = f" and {len(parts) - _MOST_NAMED:,} more" if len(parts) > _MOST_NAMED else ""
    return separator.join(parts[:_MOST_NAMED]) + more
