"""What an inconclusive verdict says would settle it."""

import random

import pytest

from pytest_plugineval.reports import terminal
from pytest_plugineval.results.settling import to_settle
from pytest_plugineval.results.statistics import ALPHA, permutation_test
from tests.documents import case, document, repeated

pytestmark = pytest.mark.quick


def said(*cases):
    return " ".join(terminal.summary(document(*cases), width=120, color=False).split())


def test_the_advice_is_about_right():
    seen = [([1, 1, 0], [1, 0, 0])] * 4
    settling = to_settle(seen, ALPHA)
    chance = random.Random(0)

    def share_settled(cases, runs):
        def arm(rate):
            return [float(chance.random() < rate) for _ in range(runs)]

        trials = ([(arm(2 / 3), arm(1 / 3)) for _ in range(cases)] for _ in range(100))
        return sum(permutation_test(trial)[0] < ALPHA for trial in trials) / 100

    assert 0.65 <= share_settled(len(seen), settling.runs_per_arm) <= 0.95
    assert 0.65 <= share_settled(settling.cases, 3) <= 0.95


def test_the_report_counts_runs_and_cases():
    assert "more runs (--eval-runs 5) or 1 more case" in said(case("a", [1, 1, 1], [0, 0, 0]))


def test_no_gap_is_told_what_would_show_a_small_one():
    assert "a gap of 0.10, if there is one" in said(*repeated(3, [1, 0, 1], [1, 1, 0]))


def test_cases_that_never_vary_are_not_sent_for_more_runs():
    assert "harder cases" in said(*repeated(3, [1, 1, 1], [1, 1, 1]))
