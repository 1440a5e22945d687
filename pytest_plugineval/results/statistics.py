"""Tells a real difference between two arms from noise. docs/statistics.md gives the method."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean, variance
from typing import NamedTuple

from .contrast import WITH_WITHOUT, Contrast
from .document import (
    ArmStatistics,
    CaseResult,
    GraderResult,
    Interval,
    Overhead,
    RunResult,
    Statistics,
)
from .scoring import mean, meets
from .settling import to_settle
from .student_t import t_quantile

ALPHA = 0.05
MAX_MISSING = 0.2  # the share of planned runs beyond which there is no verdict
DRAWS = 9_999
_EXACT_STEPS = 200_000
# Deltas are counted in these parts, so that thirds, fifths and sevenths add up to exact ties.
_UNIT = 720_720**2

Scores = tuple[Sequence[float], Sequence[float]]


class Pair(NamedTuple):
    """One case's runs on each side, and how many the two sides should have in all."""

    ours: Sequence[RunResult]
    other: Sequence[RunResult]
    planned: int


def samples(runs: Sequence[RunResult]) -> list[RunResult]:
    """The runs whose scores measure the plugin."""
    return [run for run in runs if run.is_sample]


def full_marks(grader: GraderResult) -> bool:
    """Whether a grader gave all that it can."""
    return grader.passed if grader.score is None else meets(grader.score, 1)


def planned_runs(case: CaseResult, arm: str) -> int:
    """How many runs an arm should have."""
    return 0 if case.error else max(case.planned_runs or 0, len(case.runs_in(arm)))


def shared_ids(ours: Sequence[RunResult], other: Sequence[RunResult]) -> set[str]:
    """The runs that stand on both sides, because one side reused them."""
    return {run.id for run in ours if run.id} & {run.id for run in other if run.id}


def case_labels(cases: Sequence[CaseResult]) -> list[str]:
    """Each case's name, with its folder where the name is not unique."""
    uses = Counter(case.name for case in cases)
    return [c.name if uses[c.name] == 1 else f"{c.name} ({c.dir})" for c in cases]


def case_statistics(case: CaseResult) -> dict[str, ArmStatistics] | None:
    """The figures of each arm that has a measured run."""
    found = {}
    for arm, runs in case.arms.items():
        measured = samples(runs)
        if measured:
            passes = sum(run.passed for run in measured)
            found[arm] = ArmStatistics(
                runs=len(measured),
                passes=passes,
                mean=fmean(run.score for run in measured),
                pass_interval=wilson(passes / len(measured), len(measured)),
            )
    return found or None


def suite_statistics(
    cases: Sequence[CaseResult], contrast: Contrast = WITH_WITHOUT
) -> Statistics | None:
    """How two arms differ over the cases that have both; None if no case has."""
    paired = [case for case in cases if contrast.baseline in case.arms and not case.error]
    if not paired:
        return None
    firing_only = sum(bool(case.only_firing) for case in paired)
    fired = [run.fired for case in paired for run in samples(case.runs_in(contrast.candidate))]
    pairs = [
        Pair(
            ours=case.runs_in(contrast.candidate),
            other=case.runs_in(contrast.baseline),
            planned=sum(planned_runs(case, arm) for arm in contrast),
        )
        for case in paired
        if not case.only_firing
    ]
    result = paired_statistics(pairs)
    if not pairs:  # no run is missing; there is just nothing to go on
        result.verdict = "inconclusive"
    result.firing_only_cases = firing_only or None
    result.fired_rate = mean(fired)
    idle = {
        label: idle_graders(case, contrast)
        for label, case in zip(case_labels(cases), cases, strict=True)
    }
    result.idle_graders = {label: names for label, names in idle.items() if names} or None
    return result


def paired_statistics(pairs: Sequence[Pair]) -> Statistics:
    """The verdict on two sides' runs, paired by case."""
    planned = sum(pair.planned for pair in pairs)
    missing = planned
    usable = []
    for pair in pairs:
        ours = samples(pair.ours)
        other = samples(pair.other)
        missing -= len(ours) + len(other)
        # One run that stands on both sides says nothing about how they differ.
        shared = shared_ids(ours, other)
        ours = [run for run in ours if run.id not in shared]
        other = [run for run in other if run.id not in shared]
        if ours and other:
            usable.append(Pair(ours, other, pair.planned))
    result = Statistics(
        verdict="inconclusive",
        cases=len(usable),
        runs=sum(len(pair.ours) + len(pair.other) for pair in usable),
        missing_runs=missing,
    )
    if usable:
        scores = [([r.score for r in p.ours], [r.score for r in p.other]) for p in usable]
        deltas = list(map(_delta, scores))
        result.mean_delta = fmean(deltas)
        result.p_value, result.exact = permutation_test(scores)
        result.interval = t_interval(deltas)
        result.overhead = Overhead(
            tokens=_added(usable, lambda run: run.tokens.total if run.tokens else None),
            turns=_added(usable, lambda run: run.turns),
            cost_usd=_added(usable, _agent_cost),
        )
        if result.p_value < ALPHA:
            result.verdict = "helps" if result.mean_delta > 0 else "hurts"
        else:
            result.to_settle = to_settle(scores, ALPHA)
    if not planned or missing > MAX_MISSING * planned:
        result.verdict = "invalid"
        result.to_settle = None
    return result


def idle_graders(case: CaseResult, contrast: Contrast = WITH_WITHOUT) -> list[str]:
    """The scored graders that gave full marks to every run of both arms."""
    ours = samples(case.runs_in(contrast.candidate))
    other = samples(case.runs_in(contrast.baseline))
    if not ours or not other:
        return []
    full = Counter(
        grader.name
        for run in ours + other
        for grader in run.graders
        if grader.scored and full_marks(grader)
    )
    return [name for name, count in full.items() if count == len(ours) + len(other)]


def wilson(share: float, runs: int) -> Interval:
    """Also fits a mean of scores from 0 to 1, which vary no more than passes and failures do."""
    spread = NormalDist().inv_cdf(1 - ALPHA / 2) ** 2 / runs
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return Interval(low=max(0, min(share, centre - half)), high=min(1, max(share, centre + half)))


def t_interval(deltas: Sequence[float]) -> Interval | None:
    """The 95% interval of the mean of the cases' deltas; None with fewer than two."""
    count = len(deltas)
    if count < 2:
        return None
    # Without the floor, a few cases that happen to agree would give an interval of no width.
    error = math.sqrt(max(variance(deltas), 1 / count) / count)
    half = t_quantile(1 - ALPHA / 2, count - 1) * error
    return Interval(low=max(-1, fmean(deltas) - half), high=min(1, fmean(deltas) + half))


def permutation_test(cases: Sequence[Scores]) -> tuple[float, bool]:
    """The two-sided p-value of the mean delta, and whether it is exact."""
    # Sorted, so that the order of cases and runs does not move the result.
    varied = [(sorted(ours), sorted(other)) for ours, other in cases if len({*ours, *other}) > 1]
    varied.sort(key=lambda scores: (_sizes(scores), scores))
    observed = sum(round(_delta(scores) * _UNIT) for scores in varied)
    exact = _every_total(varied)
    totals = exact or _drawn_totals(varied, observed)
    slack = len(varied)  # each case's delta was rounded once
    above = sum(chance for total, chance in totals.items() if total >= observed - slack)
    below = sum(chance for total, chance in totals.items() if total <= observed + slack)
    # Twice the smaller tail keeps each direction's errors under ALPHA / 2 when arms are unequal.
    return min(1.0, float(f"{2 * min(above, below):.12g}")), exact is not None


def _every_total(cases: Sequence[Scores]) -> dict[int, float] | None:
    """The chance of each sum of deltas when labels are dealt at random; None if too many."""
    totals = {0: 1.0}
    steps = 0
    for ours, other in cases:
        pool = [*ours, *other]
        hands: dict[tuple[int, float], int] = {(0, 0.0): 1}  # (runs taken, their sum): ways
        for score, count in Counter(pool).items():
            steps += len(hands) * (count + 1)
            if steps > _EXACT_STEPS:
                return None
            before = hands
            hands = defaultdict(int)
            for (taken, held), ways in before.items():
                for more in range(min(count, len(ours) - taken) + 1):
                    hands[taken + more, held + more * score] += ways * math.comb(count, more)
        deltas: dict[int, float] = defaultdict(float)
        for (taken, held), ways in hands.items():
            if taken == len(ours):
                delta = held / taken - (sum(pool) - held) / len(other)
                deltas[round(delta * _UNIT)] += ways / math.comb(len(pool), taken)
        steps += len(totals) * len(deltas)
        if steps > _EXACT_STEPS:
            return None
        so_far = totals
        totals = defaultdict(float)
        for total, chance in so_far.items():
            for parts, share in deltas.items():
                totals[total + parts] += chance * share
    return totals


def _drawn_totals(cases: Sequence[Scores], observed: int) -> dict[int, float]:
    """The same from seeded draws. The observed sum counts as one, so that p is never 0."""
    import numpy as np

    random = np.random.default_rng(0)
    totals = np.zeros(DRAWS, np.int64)
    for (ours, other), alike in itertools.groupby(cases, _sizes):
        weights = np.array([1 / ours] * ours + [-1 / other] * other)
        if math.comb(ours + other, ours) <= DRAWS:
            hands = np.array(list(itertools.combinations(range(ours + other), ours)))
            deals = np.full((len(hands), ours + other), weights[-1])
            np.put_along_axis(deals, hands, weights[0], axis=1)
        else:
            deals = random.permuted(np.tile(weights, (DRAWS, 1)), axis=1)
        for first, second in alike:
            pool = random.permutation([*first, *second])  # or cases would share a table's bias
            deltas = np.rint(deals @ pool * _UNIT).astype(np.int64)
            totals += deltas[random.integers(len(deltas), size=DRAWS)]
    drawn = Counter([observed, *totals.tolist()])
    return {total: count / (DRAWS + 1) for total, count in drawn.items()}


def _sizes(scores: Scores) -> tuple[int, int]:
    return len(scores[0]), len(scores[1])


def _delta(scores: Scores) -> float:
    return fmean(scores[0]) - fmean(scores[1])


def _added(pairs: Sequence[Pair], measure: Callable[[RunResult], float | None]) -> float | None:
    """What our side adds to a run, as a mean over cases; None if any run's figure is unknown."""
    added = []
    for pair in pairs:
        ours = [value for value in map(measure, pair.ours) if value is not None]
        other = [value for value in map(measure, pair.other) if value is not None]
        if len(ours) + len(other) < len(pair.ours) + len(pair.other):
            return None
        added.append(_delta((ours, other)))
    return fmean(added)


def _agent_cost(run: RunResult) -> float | None:
    if run.agent_cost_usd is not None or run.reused:
        return run.agent_cost_usd
    return None if run.cost_usd is None else run.cost_usd - (run.judge_cost_usd or 0)
