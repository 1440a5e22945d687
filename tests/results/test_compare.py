import json

import pytest

from pytest_plugineval.reports import markdown, terminal
from pytest_plugineval.results.compare import Comparison, compare
from pytest_plugineval.results.document import Document, GraderDefinition, PluginInfo
from tests.documents import case, document, foreign_document, grader, lost, repeated, run

pytestmark = pytest.mark.quick

JUDGE = [GraderDefinition(name="check", type="llm", weight=1, config={"criteria": "Is polite."})]


def names(changes):
    return [change.name for change in changes]


def shown(result):
    return " ".join(terminal.comparison(result, width=80, color=False).split())


def test_cases_are_sorted_by_what_happened_to_them():
    a = [case("up", [0]), case("down", [1]), case("same", [1]), case("out", [1]), case("old", [1])]
    b = [case("new", [1]), case("out", [lost()]), case("same", [1]), case("down", [0.25])]
    result = compare(document(*a), document(*b, case("up", [1], [1])))
    assert names(result.improved) == ["up"]
    assert [(change.name, change.delta) for change in result.regressed] == [("down", -0.75)]
    assert names(result.unchanged) == ["same"]
    assert names(result.not_measured) == ["out"]
    assert (names(result.only_in_a), names(result.only_in_b)) == (["old"], ["new"])
    assert result.differs == ["cases"]
    assert "regressed down 1.00 0.25 -0.75" in shown(result)
    assert "| ❌ regressed | `down` | 1.00 | 0.25 | -0.75 |" in markdown.comparison(result)


def test_repeated_names_pair_by_folder_and_a_case_may_move():
    a = document(case("n", [0], dir="x"), case("n", [1], dir="y"), case("moved", [1], dir="p"))
    b = document(case("n", [1], dir="y"), case("n", [1], dir="x"), case("moved", [1], dir="q"))
    result = compare(a, b)
    assert (names(result.improved), names(result.unchanged)) == (["n (x)"], ["n (y)", "moved"])


def test_the_verdict_is_about_b():
    worse, better = (document(*repeated(3, [score] * 3)) for score in (0, 1))
    assert "B does better than A" in shown(compare(worse, better))
    assert compare(better, worse).statistics.verdict == "hurts"


def test_regraded_runs_are_not_new_samples():
    def graded(score):
        return document(*repeated(5, [run(score, id=f"run-{n}") for n in range(3)]))

    result = compare(graded(0), graded(1))
    assert len(result.improved) == 5
    assert (result.statistics.verdict, result.statistics.runs) == ("inconclusive", 0)
    assert "the same 15 runs" in shown(result)


@pytest.mark.parametrize(
    ("change", "aspect", "words"),
    [
        ({"prompt_markdown": "Other."}, "prompt", "Prompts differ"),
        ({"follow_ups": ["And?"]}, "prompt", "Prompts differ"),
        ({"graders": [JUDGE[0].model_copy(update={"weight": 2})]}, "graders", "Graders differ"),
        ({"judge_model": "big"}, "judge", "did not record and B big"),
        ({"model": "big"}, "model", "Models differ"),
    ],
)
def test_a_different_setup_is_named(change, aspect, words):
    a = document(case("a", [1], graders=JUDGE))
    result = compare(a, document(case("a", [1], **{"graders": JUDGE, **change})))
    assert result.differs == result.unchanged[0].differs == [aspect]
    assert words in shown(result)


def test_a_grader_that_became_an_indicator_is_a_difference():
    indicator = run(1, graders=[grader(with_only=True, scored=False)])
    result = compare(document(case("a", [1])), document(case("a", [indicator])))
    assert result.differs == ["graders"]


def test_a_document_from_claude_plugin_eval():
    foreign = Document.model_validate(foreign_document())
    result = compare(foreign, document(case("greets", [1, 1])))
    assert (result.improved[0].score_a, result.improved[0].runs_a) == (0.5, 1)
    assert "A used claude plugin eval 2.1.358 and B api" in shown(result)
    assert compare(foreign, foreign).differs == []


def test_no_verdict_from_a_replay_or_from_unrelated_suites():
    live = document(case("a", [1]))
    assert "not a measurement" in shown(compare(live, document(case("a", [1]), replay=True)))
    assert "no case in common" in shown(compare(live, document(case("b", [1]))))


def test_a_comparison_survives_json():
    result = compare(document(case("a", [0, 1])), document(case("a", [1, 1])))
    written = json.loads(result.model_dump_json())
    assert written["improved"][0]["scoreB"] == 1
    assert Comparison.model_validate(written) == result


def test_a_long_comparison_is_folded():
    result = compare(document(*repeated(200, [1])), document(*repeated(100, [0])))
    assert "Not listed: 70 regressed, 70 only in A." in shown(result)


def marketplace(**scores):
    """Each plugin has three cases, named as the others' are."""
    plugins = [PluginInfo(name=name, path=f"/market/{name}") for name in scores]
    cases = [
        case(f"case-{number}", runs, dir=f"{name}/evals/case-{number}", plugins=[name])
        for name, runs in scores.items()
        for number in range(3)
    ]
    return document(*cases, suite={"root": "/market", "plugins": plugins})


def test_cases_pair_whichever_folder_the_pass_was_aimed_at():
    plugins = [PluginInfo(name="beta", path="/elsewhere/beta")]
    alone = document(*repeated(3, [0, 0, 0]), suite={"root": "/elsewhere/beta", "plugins": plugins})
    result = compare(marketplace(alpha=[0, 0, 0], beta=[1, 1, 1]), alone)
    assert len(result.regressed) == 3
    assert [change.dir.partition("/")[0] for change in result.only_in_a] == ["alpha"] * 3


def test_one_plugins_case_is_not_paired_with_anothers():
    before = marketplace(alpha=[1], beta=[1])
    after = marketplace(alpha=[1], beta=[1])
    del before.cases[3]
    del after.cases[0]
    result = compare(before, after)
    assert len(result.only_in_a) == 1
    assert len(result.only_in_b) == 1


def test_a_broken_plugin_does_not_hide_behind_one_that_improved():
    result = compare(
        marketplace(alpha=[1, 1, 1], beta=[0, 0, 0]), marketplace(alpha=[0, 0, 0], beta=[1, 1, 1])
    )
    assert result.statistics.verdict == "inconclusive"
    assert "alpha: hurts" in shown(result)


def on_models(**scores):
    arms = {}
    model_arms = []
    for model, runs in scores.items():
        suffix = f"-{model}" if arms else ""
        arms[f"with{suffix}"] = [run(score, model=model) for score in runs]
        model_arms.append({"model": model, "candidate": f"with{suffix}", "baseline": "without"})
    only = case("main", [1]).model_copy(update={"arms": arms})
    return document(only, suite={"model_arms": model_arms if len(scores) > 1 else None})


def test_each_model_is_paired_with_itself():
    result = compare(on_models(haiku=[1], opus=[1]), on_models(opus=[0], haiku=[1]))
    assert names(result.regressed) == ["main on opus"]
    assert names(result.unchanged) == ["main on haiku"]
    alone = compare(on_models(haiku=[1], opus=[0]), on_models(opus=[1]))
    assert [change.model for change in alone.improved] == ["opus"]
    assert names(alone.only_in_a) == ["main on haiku"]


def test_runs_that_were_chosen_adaptively_enter_no_verdict():
    added = {"with": [run(0)] * 20}
    after = document(case("main", [1, 1, 0], confirming=added, further_runs=added))
    assert compare(document(case("main", [1, 1, 1])), after).statistics.runs == 6


def test_a_sides_cost_counts_what_reused_runs_first_cost():
    reused = run(1, cost_usd=0, reused={"made_at": "2026-01-01", "saved_usd": 0.5})
    result = compare(document(case("main", [1])), document(case("main", [reused]), cost_usd=0))
    assert result.b.cost_usd == 0.5
    assert "cost $0.50 ($0.00 after reuse)" in shown(result)
