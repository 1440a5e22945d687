import pytest

from tests.documents import case, document, lost, repeated

pytestmark = pytest.mark.quick

BOTH = {"min_delta": -1, "no_regression": True}


def gate(*cases, replay=None, **suite):
    result = document(*cases, suite=suite, replay=replay)
    (found,) = result.gates
    return found


def test_gates_are_opt_in():
    assert document(case("a", [0], [1])).gates is None


@pytest.mark.parametrize(("wanted", "passed"), [(0.1, True), (0.11, False), (0, True)])
def test_min_delta_tolerates_floating_point_error(wanted, passed):
    assert gate(case("a", [0.3] * 3, [0.2] * 3), min_delta=wanted).passed is passed


def test_a_negative_min_delta_allows_a_small_drop():
    assert gate(case("a", [0.96], [1]), min_delta=-0.05).passed


def test_a_failed_gate_fails_a_suite_of_passing_cases():
    assert document(case("a", [1], [1]), suite={"min_delta": 0.1}).outcome == "failed"


def test_a_pass_says_what_is_not_ruled_out():
    found = gate(*repeated(5, [1, 1, 1], [1, 1, 1]), min_delta=0)
    assert found.passed
    assert "as low as -0.56 is not ruled out" in found.explanation


def test_in_a_replay_gains_elsewhere_do_not_hide_a_case_that_fell():
    gains = repeated(4, [1, 1, 1], [0, 0, 0])
    found = gate(*gains, case("fell", [0.5], [1]), no_regression=True, replay=True)
    assert found.finding == "regressed"
    assert found.cases == ["fell"]


@pytest.mark.parametrize(
    ("cases", "words"),
    [
        ([], "nothing to compare"),
        ([case("a", [1])], "nothing to compare"),
        ([case("a", [1], [lost()])], "nothing to compare"),
    ],
)
def test_both_gates_fail_without_evidence(cases, words):
    gates = document(*cases, suite=BOTH).gates
    assert [(g.name, g.passed) for g in gates] == [("min-delta", False), ("no-regression", False)]
    assert all(words in each.explanation for each in gates)


def test_a_replay_is_gated_on_its_scores_alone():
    passed = gate(case("a", [1], [0]), no_regression=True, replay=True)
    failed = gate(case("a", [0], [1]), no_regression=True, replay=True)
    assert (passed.passed, failed.passed) == (True, False)
    assert "replay" in passed.explanation
    assert "noise" not in failed.explanation


def test_min_delta_fails_when_too_many_runs_are_missing():
    found = gate(case("a", [1, lost(), lost()], [0, 0, 0]), min_delta=-1)
    assert not found.passed
    assert "2 runs missing" in found.explanation
