"""The gate's test and the rule of `--eval-confirm`, on seeded draws."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.gate import confirm_rates, gate_rates
from pytest_plugineval.results.power import caught_rate
from pytest_plugineval.results.sequential import RegressionTest
from pytest_plugineval.results.verdict import further_runs_wanted

pytestmark = pytest.mark.quick


def finish(test, old, new):
    for round_ in iter(test.next_round, []):
        for case in round_:
            test.add(case, old(case), new(case))
    return test


def test_a_harmless_edit_is_seldom_red_and_takes_few_runs():
    red, runs = gate_rates("harmless", trials=600)
    assert red <= 0.05
    assert runs <= 125


@pytest.mark.parametrize(
    ("edit", "wanted"),
    [("one case broken", 0.95), ("three halved", 0.9), ("all a quarter worse", 0.95)],
)
def test_real_regressions_are_found(edit, wanted):
    assert gate_rates(edit, trials=200)[0] >= wanted


@pytest.mark.parametrize(
    "conditions",
    [{"cases": 5}, {"cases": 50}, {"graders": 4}, {"lost": 0.1}, {"parts": 4}],
    ids=str,
)
def test_false_alarms_stay_rare(conditions):
    assert gate_rates("harmless", trials=300, **conditions)[0] <= 0.05


def test_a_small_steady_drop_is_found():
    test = finish(RegressionTest(["a", "b"], 50), lambda _: 0.9, {"a": 0.85, "b": 0.9}.get)
    assert test.finding == "regressed"
    assert test.culprits == ["a"]


def test_many_small_drops_with_larger_gains_are_no_regression():
    scores = itertools.cycle([0.45] * 4 + [1])
    test = RegressionTest(["a"], 200)
    for _ in range(200):
        test.add("a", 0.5, next(scores))
    assert test.finding != "regressed"


def test_out_of_runs_while_a_drop_looks_likely_is_undecided():
    assert finish(RegressionTest(["a"], 4), lambda _: 1, lambda _: 0).finding == "undecided"


def test_a_suspect_whose_runs_are_all_lost_is_given_up_and_undecided():
    test = finish(RegressionTest(["a"], 100), lambda _: None, lambda _: 0)
    assert test.finding == "undecided"
    assert test.pairs_left > 90


def test_fewer_runs_and_a_smaller_share_catch_only_larger_drops():
    assert caught_rate(1, 0, 30, 1) < caught_rate(10, 0, 300, 1)
    assert caught_rate(3, 0, 2, 1) is None


def test_confirming_forgives_a_steady_case_and_not_a_poor_one():
    red, runs = confirm_rates(0.95, trials=4000)
    assert red < 0.01
    assert runs < 3.6
    assert confirm_rates(0.2, trials=4000)[0] > 0.98


@given(st.lists(st.sampled_from([0, 0.5, 1]), min_size=15, max_size=15), st.floats(0, 1))
def test_further_runs_made_at_once_are_those_that_would_be_made_one_by_one(scores, threshold):
    def made(most_at_once):
        count = 3
        while wanted := further_runs_wanted(scores[:count], threshold, 15):
            count += min(wanted, most_at_once)
        return count

    assert made(15) == made(1) <= 15
