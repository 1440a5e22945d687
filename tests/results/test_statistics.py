import itertools
import random
from fractions import Fraction
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import simulate
from pytest_plugineval.results.document import Tokens
from pytest_plugineval.results.statistics import (
    case_statistics,
    permutation_test,
    suite_statistics,
    t_interval,
    wilson,
)
from pytest_plugineval.results.student_t import t_quantile
from tests.documents import case, grader, lost, repeated, run

pytestmark = pytest.mark.quick

ARM = st.lists(st.fractions(0, 1, max_denominator=7), min_size=1, max_size=3)


def test_one_arm_has_no_verdict():
    assert suite_statistics([case("a", [1, 1, 1])]) is None


def test_one_case_cannot_be_significant_with_three_runs():
    found = suite_statistics([case("a", [1, 1, 1], [0, 0, 0])])
    assert (found.verdict, found.p_value, found.exact) == ("inconclusive", 0.1, True)
    assert found.interval is None


@pytest.mark.parametrize(("ours", "other", "verdict"), [(1, 0, "helps"), (0, 1, "hurts")])
def test_two_clear_cases_give_a_verdict(ours, other, verdict):
    found = suite_statistics(repeated(2, [ours] * 3, [other] * 3))
    assert (found.verdict, found.p_value, found.cases, found.runs) == (verdict, 0.005, 2, 12)
    assert found.mean_delta == ours - other


def test_p_of_exactly_the_limit_is_not_significant():
    found = suite_statistics([case("a", [1, 1, 1], [0, 0, 0]), case("b", [1], [0])])
    assert (found.p_value, found.verdict) == (0.05, "inconclusive")


def test_equal_arms_leave_a_loss_open():
    found = suite_statistics(repeated(5, [1, 1, 1], [1, 1, 1]))
    assert (found.verdict, found.p_value) == ("inconclusive", 1)
    assert found.interval.low == pytest.approx(-stats.t.ppf(0.975, 4) / 5)


@given(st.lists(st.tuples(ARM, ARM), min_size=1, max_size=2))
def test_exact_p_is_that_of_trying_every_labelling(cases):
    def deltas(ours, other):
        pool = ours + other
        for hand in itertools.combinations(pool, len(ours)):
            yield mean(hand) - (sum(pool) - sum(hand)) / len(other)

    observed = sum(mean(ours) - mean(other) for ours, other in cases)
    totals = list(map(sum, itertools.product(*(deltas(*each) for each in cases))))
    tail = min(sum(t >= observed for t in totals), sum(t <= observed for t in totals))
    p, exact = permutation_test([([*map(float, a)], [*map(float, b)]) for a, b in cases])
    assert exact
    assert p == pytest.approx(min(1, Fraction(2 * tail, len(totals))))


def test_many_passes_and_failures_agree_with_fishers_test():
    p, exact = permutation_test([([1] * 35 + [0] * 15, [1] * 25 + [0] * 25)])
    assert exact
    assert p == pytest.approx(stats.fisher_exact([[35, 15], [25, 25]]).pvalue)


@pytest.mark.parametrize(("cases", "ours", "other"), [(30, 3, 3), (30, 3, 2), (4, 20, 20)])
def test_drawn_p_is_right_and_repeatable(cases, ours, other):
    rng = random.Random(1)
    scores = [
        ([rng.uniform(0.1, 1) for _ in range(ours)], [rng.random() for _ in range(other)])
        for _ in range(cases)
    ]
    p, exact = permutation_test(scores)
    assert not exact
    assert permutation_test([(a[::-1], b) for a, b in scores[::-1]]) == (p, False)
    # So many terms are close to normal, with a variance that is known exactly.
    spread = sum(stats.tvar(a + b) * (1 / ours + 1 / other) for a, b in scores) ** 0.5
    observed = sum(mean(a) - mean(b) for a, b in scores)
    assert p == pytest.approx(2 * stats.norm.sf(abs(observed) / spread), abs=0.025)


def test_drawn_p_is_never_zero():
    assert permutation_test([([1, 1, 1], [0, 0, 0])] * 500) == (0.0002, False)


def test_interval_is_the_paired_t_interval_when_cases_vary():
    deltas = [1, 0, 0, 1, -1, 0.5, 0, 1, 0, -0.5]
    found = t_interval(deltas)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(deltas, 0).confidence_interval()
    )


@pytest.mark.parametrize(("passes", "runs"), [(0, 3), (2, 3), (3, 3), (17, 50)])
def test_wilson_interval(passes, runs):
    found = wilson(passes / runs, runs)
    wanted = stats.binomtest(passes, runs).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(wanted)


def test_a_case_counts_only_measured_runs():
    ours = [1, 0.5, lost(), run(0, skipped_paid_graders=True)]
    found = case_statistics(case("a", ours, [lost()]))
    assert list(found) == ["with"]
    assert (found["with"].runs, found["with"].passes, found["with"].mean) == (2, 1, 0.75)
    assert case_statistics(case("a", [lost()])) is None


def test_lost_runs_are_missing_and_not_zeros():
    found = suite_statistics(repeated(4, [1, 1, lost()], [1, 1, 1]))
    assert (found.mean_delta, found.missing_runs, found.verdict) == (0, 4, "inconclusive")


@pytest.mark.parametrize(("unmade", "verdict"), [(1, "helps"), (2, "invalid")])
def test_over_a_fifth_missing_is_invalid(unmade, verdict):
    made = repeated(5 - unmade, [1, 1, 1], [0, 0, 0])
    found = suite_statistics(made + repeated(unmade, [], [], planned_runs=3))
    assert (found.verdict, found.missing_runs) == (verdict, 6 * unmade)


def test_a_run_in_both_arms_is_no_sample():
    same = [run(score, id=f"run-{n}") for n, score in enumerate([1, 0, 1])]
    found = suite_statistics([case("a", same, same)])
    assert (found.verdict, found.runs, found.missing_runs) == ("inconclusive", 0, 0)
    assert found.p_value is None


def test_firing_and_overhead():
    ours = [
        run(1, fired=fired, turns=5, tokens=Tokens(input=300), agent_cost_usd=0.05)
        for fired in (True, False)
    ]
    other = [run(1, turns=2, tokens=Tokens(input=100), cost_usd=0.5, judge_cost_usd=0.48)]
    found = suite_statistics([case("a", ours, other)])
    assert (found.fired_rate, found.overhead.tokens, found.overhead.turns) == (0.5, 200, 3)
    assert found.overhead.cost_usd == pytest.approx(0.03)
    unpriced = suite_statistics([case("a", ours, [run(1, cost_usd=None)])])
    assert unpriced.overhead.cost_usd is None


def test_idle_graders_gave_full_marks_everywhere():
    def graded(score):
        graders = [grader("idle"), grader("telling", score), grader("partly", 0.8, passed=True)]
        return [run(score, graders=[*graders, grader("indicator", scored=False)])]

    cases = [case("a", graded(1), graded(0), dir=folder) for folder in ("x", "y")]
    assert suite_statistics(cases).idle_graders == {"a (x)": ["idle"], "a (y)": ["idle"]}


@pytest.mark.parametrize(
    ("kind", "size"), [("pass or fail", 10), ("four graders", 5), ("continuous", 3)]
)
def test_simulated_error_rates(kind, size):
    none, even = (simulate.rates(kind, effect, size, suites=100) for effect in ("none", "even"))
    assert max(none["helps"], none["hurts"]) <= 0.06
    assert even["helps"] > 2 * none["helps"]
    assert min(none["covered"], even["covered"]) >= 0.9
    assert simulate.case_coverage(kind, 1000) >= 0.93


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 7, 19, 100, 1999, 12_000])
@pytest.mark.parametrize("probability", [0.5, 0.8, 0.975, 0.9995])
def test_the_t_quantile_is_scipys(degrees, probability):
    from scipy.special import stdtrit

    expected = stdtrit(degrees, probability)
    assert t_quantile(probability, degrees) == pytest.approx(expected, rel=1e-8, abs=1e-9)
