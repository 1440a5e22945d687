"""Whether a case passes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_plugineval.results.document import RunResult
from pytest_plugineval.results.verdict import case_verdict

pytestmark = pytest.mark.quick

LOST = RunResult(score=0, passed=False, lost="api", error="down")
UNJUDGED = RunResult(score=0, passed=False, skipped_paid_graders=True)


def scored(*scores):
    return [RunResult(score=score, passed=score == 1) for score in scores]


@pytest.mark.parametrize(
    ("runs", "threshold", "expected"),
    [
        (scored(0, 1, 1), 0.6, ("passed", 2 / 3, True)),
        (scored(0, 1, 1), 0.7, ("failed", 2 / 3, False)),
        (scored(0.7, 0.7, 0.7), 0.7, ("passed", 0.7, True)),
        ([*scored(1, 1), LOST], 1, ("error", 1, False)),
        ([*scored(0), LOST], 1, ("failed", 0, False)),
        ([LOST], 1, ("error", None, False)),
        ([*scored(1), UNJUDGED], 1, ("not measured", 1, False)),
        ([], 0, ("not measured", None, False)),
    ],
)
def test_verdicts(runs, threshold, expected):
    assert case_verdict(runs, threshold)[:3] == pytest.approx(expected)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.floats(0, 1))
def test_a_lost_run_never_makes_a_failure_nor_hides_one(scores, threshold):
    whole = case_verdict(scored(*scores), threshold)
    with_loss = case_verdict([*scored(*scores), LOST], threshold)
    assert whole.passed == (whole.status == "passed")
    assert with_loss.status == ("failed" if whole.status == "failed" else "error")
