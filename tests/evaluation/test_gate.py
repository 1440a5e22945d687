"""The pull-request gate and `--eval-confirm`, end to end."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from tests.harness import SKILL, WORD, call, write_tree
from tests.needs import needs

GATE = ("--eval-against=./old", "--eval-no-regression")
BREAKS_B = {"prompt": "ASK-b", "has": ["NEW"], "turns": ["no"]}
PASSES = {"turns": ["ZORB"]}


@pytest.fixture
def edited(project):
    """Three cases, and an earlier version in old/."""
    for name in "abc":
        project.case(name)
    shutil.copytree(project.root, project.top / "old")
    project.write({"skills/helper/SKILL.md": SKILL.replace("Helps", "NEW")})
    return project


def cases_of(project):
    return {case["name"]: case for case in project.document["cases"]}


def junit(project):
    return {
        each.get("name"): each for each in ElementTree.parse(project.top / "j.xml").iter("testcase")
    }


def test_perfect_cases_need_no_other_arm(edited):
    edited.script(PASSES)
    result = edited.evaluate(*GATE)
    result.assert_outcomes(passed=9)
    assert len(edited.api.requests) == 9
    result.stdout.fnmatch_lines(["*up to 60 runs in all*", "*No regression found*A steady case*"])
    assert "statistics" not in edited.document


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_broken_case_is_confirmed_on_fresh_runs_and_named(edited, workers):
    edited.script(BREAKS_B, PASSES)
    options = ("--plugin-eval=demo", f"--eval-output-dir={edited.out}", "--junitxml=j.xml")
    done = edited.command("pytest", *options, *GATE, "-n", workers)
    (gate,) = edited.document["gates"]
    assert done.returncode == 1
    assert gate["finding"] == "regressed"
    assert gate["cases"] == ["b"]

    confirming = cases_of(edited)["b"]["confirming"]
    assert {run["score"] for run in confirming["with"]} == {0}
    assert {run["score"] for run in confirming["without"]} == {1}
    assert len(edited.api.requests) == 9 + 2 * len(confirming["with"])
    assert "confirming" not in cases_of(edited)["a"]
    assert {"b[with-4]", "b[without-4]"} <= junit(edited).keys()
    assert "Regressed in demo: b" in junit(edited)["suite"].find("failure").text
    assert "./old, confirming" in (edited.out / "report.html").read_text()


def test_a_case_that_fails_in_both_versions_is_no_regression_unless_a_threshold_is_set(edited):
    edited.script({"prompt": "ASK-b", "turns": ["no"]}, PASSES)
    assert edited.evaluate(*GATE).ret == 0
    assert edited.evaluate(*GATE, "--eval-threshold=0.5").ret == 1
    edited.case("b", top={"threshold": 0.5})
    assert edited.evaluate(*GATE).ret == 1
    assert edited.document["gates"][0]["passed"]


def test_stored_runs_screen_and_only_the_same_comparison_resumes(edited):
    edited.script(BREAKS_B, PASSES)
    edited.run(runs=10, against="./old")
    edited.script(BREAKS_B, PASSES)
    first = edited.run(against="./old", no_regression=True, reuse=True).cases[1]
    assert all(run.reused for run in first.arms["with"])
    assert not any(run.reused for runs in first.confirming.values() for run in runs)

    edited.script(BREAKS_B, PASSES)
    assert edited.run(against="./old", no_regression=True, reuse=True).outcome == "failed"
    assert not edited.api.requests

    edited.write({"skills/helper/SKILL.md": SKILL.replace("Helps", "NEW again")})
    other = edited.run(against="./old", no_regression=True, reuse=True).cases[1]
    assert not any(run.reused for run in other.confirming["without"])


def test_out_of_money_it_is_undecided_and_stays_under_the_ceiling(edited):
    edited.script(BREAKS_B, PASSES)
    edited.api.usage = {"input_tokens": 0, "output_tokens": 10_000}  # 15 cents
    options = ("--plugin-eval=demo", f"--eval-output-dir={edited.out}", "-n2")
    money = ("--eval-model=claude-sonnet-4-5", "--eval-max-cost-usd=1.9")
    done = edited.command("pytest", *options, *GATE, *money)
    (gate,) = edited.document["gates"]
    assert done.returncode == 2
    assert gate["finding"] == "undecided"
    assert "ceiling" in gate["explanation"]
    assert edited.document["costUsd"] <= 1.25 * 1.9


@pytest.mark.parametrize("more", [{"ablation": "with-without"}, {"min_delta": -1}])
def test_both_arms_in_full_keep_the_confirming_runs_out_of_the_p_value(edited, more):
    edited.script(BREAKS_B, PASSES)
    document = edited.run(against="./old", no_regression=True, **more)
    assert all(len(case.arms["without"]) == 3 for case in document.cases)
    assert document.statistics.runs == 18
    assert document.gates[-1].cases == ["b"]


def test_with_no_earlier_version_the_plugin_is_held_against_no_plugin(project):
    project.case(top={"threshold": 0})
    project.script({"has": ["SKILL-LISTED"], "turns": ["no"]}, PASSES)
    assert project.run(no_regression=True).gates[0].finding == "regressed"


def test_a_replay_adds_no_runs(edited):
    edited.write(
        {f"evals/{name}/replies.yaml": {"with": ["no"], "without": ["ZORB"]} for name in "abc"}
    )
    document = edited.run(against="./old", no_regression=True, replay=True, confirm=True)
    assert [len(case.all_runs) for case in document.cases] == [6, 6, 6]
    assert document.gates[0].finding == "regressed"


def test_merged_shards_find_the_regression(edited):
    edited.script(BREAKS_B, PASSES)
    for index in (1, 2):
        edited.run(against="./old", no_regression=True, shard=f"{index}/2", output_dir=f"s{index}")
    done = edited.command("plugineval", "merge", "s1", "s2")
    assert done.returncode == 1
    assert "Regressed in demo: b" in done.stdout


def test_a_skill_that_stops_firing_is_a_regression(edited):
    for name in "abc":
        edited.case(name, [WORD, {"name": "fired", "type": "tool_used", "tool": "Skill"}])
    edited.script(
        {"has": ["NEW"], **PASSES}, {"turns": [call("Skill", skill="demo:helper"), "ZORB"]}
    )
    document = edited.run(against="./old", no_regression=True, min_delta=0)
    assert [gate.passed for gate in document.gates] == [False, False]


@pytest.mark.parametrize(
    "grader",
    [
        {"type": "tool_used", "tool": "Skill"},
        {"type": "tool_used", "tool": "Skill", "arm": "both"},
        {"type": "regex", "pattern": "demo:helper", "target": "trace", "arm": "with-only"},
    ],
    ids=str,
)
def test_firing_alone_is_no_evidence_of_worth(project, grader):
    for name in "abcd":
        project.case(name, [{"name": "fired", **grader}])
    fires = {"has": ["SKILL-LISTED"], "turns": [call("Skill", skill="demo:helper"), "x"]}
    project.script(fires, {"turns": ["x"]})
    document = project.run(min_delta=0.5)
    assert document.aggregates.mean_delta == 1
    assert document.statistics.verdict == "inconclusive"
    assert not document.gates[0].passed
    assert "graded only on firing" in (project.out / "summary.md").read_text()


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_flaky_case_gets_further_runs_and_keeps_its_score(project, workers):
    project.case()
    project.script({"cycle": ["no", *["ZORB"] * 20]})
    options = ("--plugin-eval=demo", f"--eval-output-dir={project.out}", "--junitxml=j.xml")
    flags = ("--eval-confirm", "--eval-threshold=0.8", "--eval-ablation=none", "-n", workers)
    done = project.command("pytest", *options, *flags)
    case = cases_of(project)["main"]
    assert done.returncode == 0
    assert case["passed"]
    assert case["flaky"]
    assert case["aggregates"]["score"] == pytest.approx(2 / 3)
    assert "Flaky: 4 of 5 runs perfect" in done.stdout
    assert len(junit(project)) == len(project.api.requests) == 5


def test_further_runs_end_once_the_threshold_is_out_of_reach(project):
    project.case()
    project.says("no")
    document = project.run(confirm=True, threshold=0.8, ablation="none")
    assert document.outcome == "failed"
    assert len(project.api.requests) == 4


def test_a_lost_further_run_is_an_error_and_no_shortfall(project):
    project.case()
    project.script({"cycle": ["no", "ZORB", "ZORB", {"status": 400}, {"status": 400}]})
    result = project.evaluate("--eval-confirm", "--eval-threshold=0.8", "--eval-ablation=none")
    assert result.ret == 1
    result.stdout.re_match_lines([r".*one of those was lost", r"error +main"])


def test_several_models_make_one_pass_with_a_line_for_each(project):
    project.write(
        {"evals/a/graders/arm.py": "def grade(run): assert run.arm in ('with', 'without')"}
    )
    project.script({"has": ["SKILL-LISTED"], "turns": ["<<model>>"]}, {"turns": ["no"]})
    for name in "abcd":
        project.case(name, [WORD | {"pattern": "opus"}])
    result = project.evaluate("--eval-model=haiku,opus", "--junitxml=j.xml")
    result.stdout.re_match_lines(
        [
            r"result +model +with +without +delta +verdict +cost a run",
            r"failed +claude-haiku\S+ +0.12 +0.12 +0.00 +inconclusive +\$",
            r"passed +claude-opus\S+ +1.00 +0.12 +\+0.88 +helps +\$",
        ]
    )
    assert {"a[with-haiku-1]", "a[without-opus-3]"} <= junit(project).keys()
    assert list(cases_of(project)["a"]["arms"]) == ["with", "without", "with-opus", "without-opus"]
    assert result.ret == 1

    project.script()
    assert project.run(model="opus", reuse=True).outcome == "passed"
    assert not project.api.requests


def test_each_plugin_of_a_marketplace_has_its_own_gate(project):
    needs("git")
    market = project.top / "market"
    for number in range(12):
        files = {
            ".claude-plugin/plugin.json": {"name": f"p{number}"},
            "skills/helper/SKILL.md": SKILL,
            "evals/a/prompt.md": f"ASK-{number}.",
            "evals/a/graders/word.md": "---\ntype: regex\n---\nZORB",
        }
        write_tree(market / f"p{number}", files)
    identity = "-c user.name=t -c user.email=t@example.invalid"
    history = f"git init -qb main && git add . && git {identity} commit -qm x"
    subprocess.run(history, shell=True, check=True, cwd=market)
    gate = ("--plugin-eval=market", f"--eval-output-dir={project.out}", "--eval-no-regression")
    gate += ("--eval-against=main",)
    project.script({"has": ["BROKEN"], "turns": ["no"]}, PASSES)

    write_tree(market, {"p1/README.md": "New words."})
    assert project.pytest(*gate).ret == 0
    assert not project.api.requests

    write_tree(market, {"p7/skills/helper/SKILL.md": SKILL.replace("Helps", "BROKEN")})
    assert project.pytest(*gate).ret == 1
    assert all("ASK-7." in str(request) for request in project.api.requests)
    assert "p7" in project.document["gates"][0]["explanation"]

    write_tree(market, {"p3/skills/helper/SKILL.md": SKILL + "More."})
    shutil.copytree(market / "p0", market / "new")
    write_tree(market, {"new/.claude-plugin/plugin.json": {"name": "new"}})
    result = project.pytest(*gate)
    gates = {each["plugin"]: each["passed"] for each in project.document["gates"]}
    assert gates == {"new": True, "p3": True, "p7": False}
    result.stdout.fnmatch_lines(["Left out: 10 cases unchanged since main*"])
