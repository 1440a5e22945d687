"""Tests the winner on fresh runs: that it gains on the held-out cases, and that it harms none."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ...results.scoring import meets
from ...results.sequential import FIRST_PAIRS, RegressionTest, most_runs
from .lab import Lab, Scores

# A held-out case gets this many pairs at most, or more if all together would have too few.
MOST_PAIRS_A_CASE = 12
PAIRS_FOR_FEW_CASES = 40
# With no sign of a gain after this many pairs of each case and in all, the test is given up.
PATIENCE_A_CASE = 4
PATIENCE = 20
# A mean gain of this much is a sign, even while noisy cases keep the evidence low.
PROMISING_GAIN = 0.1
PAIRS_A_SUSPECT = 12


class Gain(NamedTuple):
    """The held-out cases' fresh runs, in whole pairs, and what they show."""

    before: Scores
    after: Scores
    evidence: float
    needed: float
    is_confirmed: bool

    @property
    def unmeasured(self) -> list[str]:
        return [case for case, scores in self.before.items() if not scores]


def confirm_gain(lab: Lab, wording: str, held_out: Sequence[str]) -> Gain:
    """The gate's test with the sides swapped: it bets that the original is the worse.

    The gate spends its pairs on the cases that look worst. Here every case gets as many as any
    other, so that the mean is that of all the held-out cases and not of the lucky ones.
    """
    most_pairs = max(MOST_PAIRS_A_CASE, math.ceil(PAIRS_FOR_FEW_CASES / len(held_out)))
    test = RegressionTest(held_out, most_pairs * len(held_out))
    before: dict[str, list[float]] = {case: [] for case in held_out}
    after: dict[str, list[float]] = {case: [] for case in held_out}
    is_confirmed = False
    for pairs_each in range(FIRST_PAIRS, most_pairs + 1):
        cases = list(held_out) * (FIRST_PAIRS if pairs_each == FIRST_PAIRS else 1)
        for case, pair in zip(cases, lab.compare(wording, cases), strict=True):
            test.add(case, old=pair.after, new=pair.before)
            if pair.before is not None and pair.after is not None:
                before[case].append(pair.before)
                after[case].append(pair.after)
        gain = mean_of(after) - mean_of(before)
        is_confirmed = test.has_regressed and not meets(0, gain)
        is_promising = test.evidence > 1 or gain >= PROMISING_GAIN
        is_patient = pairs_each < usual_pairs(len(held_out))
        is_settled = is_confirmed or not (is_promising or is_patient)
        if is_settled and (all(before.values()) or test.unmeasured):
            break
    return Gain(before, after, test.evidence, test.needed, is_confirmed)


def usual_pairs(held_out: int) -> int:
    """How many pairs each of so many cases gets before the test may be given up."""
    return max(PATIENCE_A_CASE, math.ceil(PATIENCE / held_out))


def look_for_harm(lab: Lab, wording: str, suspects: Sequence[str]) -> RegressionTest:
    """The no-regression gate's test, run to its end."""
    test = RegressionTest(suspects, max(PAIRS_A_SUSPECT * len(suspects), most_runs(0) // 2))
    for cases in iter(test.next_round, []):
        for case, pair in zip(cases, lab.compare(wording, cases), strict=True):
            test.add(case, old=pair.before, new=pair.after)
    return test


def mean_of(scores: Scores) -> float:
    """Over the measured cases, each of which counts once."""
    return fmean([fmean(each) for each in scores.values() if each] or [0])
