"""Opt-in conditions on the difference between the arms, for CI."""

import math
from statistics import fmean
from typing import NamedTuple

from ..text import one_line, plural
from .contrast import WITH_WITHOUT, Contrast
from .document import Document, GateResult, Statistics
from .scoring import meets
from .statistics import ALPHA, case_labels, samples

_NOISE = (
    "This could be noise. To allow a small drop, use --eval-min-delta with a negative value, "
    "such as -0.05, in place of this gate."
)


class _Measured(NamedTuple):
    """One case's scores in both arms."""

    label: str
    ours: list[float]
    other: list[float]


def check_gates(document: Document, contrast: Contrast = WITH_WITHOUT) -> list[GateResult]:
    """Decides the gates that the pass was given."""
    suite = document.suite
    statistics = document.statistics
    if suite.min_delta is None and not suite.no_regression:
        return []
    cases = _measured(document, contrast)
    obstacle = _obstacle(cases, statistics)
    gates = []
    if suite.min_delta is not None:
        passed, why = obstacle or _min_delta(cases, suite.min_delta, statistics)
        gates.append(GateResult(name="min-delta", passed=passed, explanation=why))
    if suite.no_regression:
        passed, why = obstacle or _no_regression(cases, statistics)
        gates.append(GateResult(name="no-regression", passed=passed, explanation=why))
    return gates


def _measured(document: Document, contrast: Contrast) -> list[_Measured]:
    found = []
    for label, case in zip(case_labels(document.cases), document.cases, strict=True):
        ours = [run.score for run in samples(case.runs_in(contrast.candidate))]
        other = [run.score for run in samples(case.runs_in(contrast.baseline))]
        if ours and other:
            found.append(_Measured(label, ours, other))
    return found


def _obstacle(cases: list[_Measured], statistics: Statistics | None) -> tuple[bool, str] | None:
    """Why every gate fails, if the arms cannot be compared."""
    if not cases:
        return False, (
            "There is nothing to compare: no case has a measured run in both arms. "
            "Mend any errors, and run with --eval-ablation with-without."
        )
    if statistics and statistics.verdict == "invalid":
        return False, (
            f"With {plural(statistics.missing_runs, 'run')} missing, the arms cannot be compared. "
            "Run again with --eval-reuse, which makes only the missing runs."
        )
    return None


def _min_delta(
    cases: list[_Measured], wanted: float, statistics: Statistics | None
) -> tuple[bool, str]:
    delta = _mean_delta(cases)
    if meets(delta, wanted):
        doubt = _not_ruled_out(wanted, statistics)
        return True, f"The mean delta, {delta:+.4g}, reaches {wanted:+g}. {doubt}"
    why = f"The mean delta, {delta:+.4g}, is below the required {wanted:+g}."
    if statistics and (not statistics.interval or statistics.interval.high >= wanted):
        why += " This could be noise: raise --eval-runs or add cases."
    return False, why


def _no_regression(cases: list[_Measured], statistics: Statistics | None) -> tuple[bool, str]:
    delta = _mean_delta(cases)
    fallen = [case for case in cases if not meets(max(case.ours), min(case.other))]
    reasons = []
    if not meets(delta, 0):
        reasons.append(f"The mean delta, {delta:+.4g}, is below 0.")
    if fallen:
        names = ", ".join(one_line(case.label, 80) for case in fallen[:5])
        more = f" and {len(fallen) - 5:,} more" if len(fallen) > 5 else ""
        reasons.append(f"Every run scored below every run of the other arm in {names}{more}.")
    if not reasons:
        found = f"The mean delta is {delta:+.4g}, and no case fell in every run."
        return True, f"{found} {_not_ruled_out(0, statistics)}"
    if statistics and statistics.verdict != "hurts" and not _beyond_chance(fallen, len(cases)):
        reasons.append(_NOISE)
    return False, " ".join(reasons)


def _beyond_chance(fallen: list[_Measured], among: int) -> bool:
    """Whether some case fell more cleanly than one of so many would by luck."""
    orders = (math.comb(len(case.ours) + len(case.other), len(case.ours)) for case in fallen)
    return any(2 * among / count < ALPHA for count in orders)


def _not_ruled_out(bound: float, statistics: Statistics | None) -> str:
    if not statistics:
        return "A replay rules out nothing about a live model."
    if not statistics.interval:
        return "With fewer than two cases to go on, a drop on similar prompts is not ruled out."
    low = statistics.interval.low
    if low < bound:
        return f"On similar prompts, a delta as low as {low:+.2g} is not ruled out."
    return "A drop in single cases is not ruled out."


def _mean_delta(cases: list[_Measured]) -> float:
    # Rounded, and 0 added, so that floating-point dust never reads as -0 or -1e-17.
    return round(fmean(fmean(case.ours) - fmean(case.other) for case in cases), 12) + 0
