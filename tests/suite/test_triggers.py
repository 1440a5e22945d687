"""Trigger sets and triggers.yaml: probes, and the figures that come of them."""

import json

import pytest

from pytest_plugineval.results.triggers import Wanted, trigger_figures
from pytest_plugineval.settings import Settings
from pytest_plugineval.suite.suite import Suite
from tests.harness import SKILL, call, write_tree
from tests.test_docs import files_in

FILE = "evals/triggers.yaml"
HELPER = Wanted("demo:helper", True)
LOAD = call("Skill", skill="demo:helper")
ENGINES = ["api", "claude-code"]


def skill(name, description="Another skill."):
    return f"---\nname: {name}\ndescription: {description}\n---\nBody.\n"


def chosen(case):
    return [run.probe.chosen for run in case.arms["with"]]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_look_around_is_no_miss_and_the_probe_ends_at_the_choice(project, engine):
    project.write({FILE: {"helper": ["ASK"]}})
    project.says(call("Glob", pattern="*"), call("Skill", skill="nonesuch"), LOAD, "NEVER-ASKED")
    (case,) = project.run(engine=engine, runs=1).cases
    assert chosen(case) == [["demo:helper"]]
    assert case.passed
    assert list(case.arms) == ["with"]
    assert len(project.agent_requests) == 3
    assert case.arms["with"][0].tokens.total > 0


@pytest.mark.parametrize("engine", ENGINES)
def test_claude_codes_own_skills_compete(project, engine):
    project.write({FILE: {"helper": ["ASK"]}})
    project.says(call("Skill", skill="code-review"), "NEVER-ASKED")
    (case,) = project.run(engine=engine, runs=1).cases
    assert chosen(case) == [["code-review"]]
    assert not case.passed


@pytest.mark.parametrize(
    ("reply", "taker"),
    [
        ("By myself.", []),
        (call("Write", file_path="a", content="b"), []),
        ({"text": "A long answer", "stop_reason": "max_tokens"}, []),
        (call("Agent", subagent_type="demo:aide", description="a", prompt="b"), ["demo:aide"]),
        ({"calls": [call("Glob", pattern="*"), call("Skill", skill="helper")]}, ["demo:helper"]),
    ],
)
def test_two_probes_of_one_request_each_decide_a_query(project, reply, taker):
    project.write({FILE: {"none": ["ASK"]}, "agents/aide.md": skill("aide")})
    project.says(reply, LOAD)
    (case,) = project.run().cases
    assert chosen(case) == [taker, taker]
    assert case.passed == (not taker)
    assert len(project.api.requests) == 2


@pytest.mark.parametrize("engine", ENGINES)
def test_a_long_answer_is_not_waited_for(project, engine):
    project.write({FILE: {"none": ["ASK"]}})
    project.says({"text": "Word. " * 1000, "stall": True}, LOAD)
    (case,) = project.run(engine=engine, runs=1).cases
    assert chosen(case) == [[]]
    assert len(project.agent_requests) == 1


def test_a_split_brings_a_third_probe_within_one_item(project):
    project.write({FILE: {"helper": ["ASK"]}})
    project.script({"cycle": [LOAD, "By myself.", LOAD]})
    project.evaluate().assert_outcomes(passed=1)
    assert len(project.api.requests) == 3


def test_an_api_error_is_lost_and_never_a_miss(project):
    project.write({FILE: {"helper": ["BROKEN", "SOUND"]}})
    project.script({"prompt": "BROKEN", "turns": [{"status": 404}]}, {"turns": [LOAD]})
    figures = trigger_figures(project.run())
    assert figures.as_wanted(HELPER) == (1, 1)
    assert figures.undecided == 1


def test_a_timeout_is_lost_and_never_a_miss(project, monkeypatch):
    monkeypatch.setattr("pytest_plugineval.suite.formats.probes.TIMEOUT_SECONDS", 1)
    project.write({FILE: {"helper": ["ASK"]}})
    project.says(call("Glob", pattern="*"), {"stall": True, "text": "Well"})
    (case,) = project.run(runs=1).cases
    assert case.arms["with"][0].lost == "api"


def test_reports_show_who_took_each_missed_query(project):
    queries = {
        "helper": ["HIT", "<b>STOLEN</b>", "IGNORED"],
        "rival": ["THEIRS"],
        "none": ["GRABBED"],
    }
    project.write({FILE: queries, "skills/rival/SKILL.md": skill("rival", "Long. " * 400)})
    rival = call("Skill", skill="demo:rival")
    project.script(
        {"prompt": "STOLEN", "turns": [rival]},
        {"prompt": "THEIRS", "turns": [rival]},
        {"prompt": "IGNORED", "turns": ["By myself."]},
        {"turns": [LOAD]},
    )
    result = project.evaluate()
    result.assert_outcomes(passed=2, failed=3)
    terminal = " ".join(result.stdout.str().split())
    assert "demo:helper 1/3 33% (6-79%) 1/2 50% (9-91%)" in terminal
    assert '"<b>STOLEN</b>" is for demo:helper, but demo:rival took it' in terminal
    assert "Description cut" in terminal
    page = (project.out / "report.html").read_text()
    assert "&lt;b&gt;STOLEN&lt;/b&gt;&#34; is for demo:helper, but demo:rival took it" in page
    assert "1/3 33% (6-79%)" in (project.out / "summary.md").read_text()


def test_a_dropped_description_is_named_with_the_miss(project):
    project.write({f"skills/s{n}/SKILL.md": skill(f"s{n}", "Word. " * 200) for n in range(10)})
    project.write({FILE: {"s9": ["ASK"]}})
    project.says("By myself.")
    document = project.run(model="claude-haiku-4-5")
    assert "demo:s9" in trigger_figures(document).dropped
    assert "dropped" in document.cases[0].arms["with"][0].graders[0].explanation


def test_a_neighbour_can_take_a_query_and_is_not_under_test(project):
    write_tree(project.top, {"next/SKILL.md": skill("door")})
    project.write({FILE: {"helper": ["ASK"], "none": ["OTHER"], "door": ["THEIRS"]}})
    project.says(call("Skill", skill="door"))
    document = project.run(beside=[project.top / "next"])
    assert [case.passed for case in document.cases] == [True, False, True]  # door, helper, none
    assert trigger_figures(document).missed[0].taker == "next:door"


def test_a_trigger_set_is_known_by_its_shape(project):
    queries = [{"query": "YES", "should_trigger": True}, {"query": "NO", "should_trigger": False}]
    project.write({"skills/helper/evals/any.json": {"eval_queries": queries}})
    project.write({"skills/rival/SKILL.md": skill("rival")})
    project.script({"prompt": "NO", "turns": [call("Skill", skill="rival")]}, {"turns": [LOAD]})
    document = project.run(project.root / "skills/helper")
    assert [case.name for case in document.cases] == ["helper/yes", "not-helper/no"]
    assert [case.passed for case in document.cases] == [True, True]
    assert trigger_figures(document).precision("demo:helper") == (1, 1)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_projects_skills_keep_their_bare_names(project, engine):
    write_tree(project.top / "repo", {".claude/skills/helper/SKILL.md": SKILL})
    write_tree(project.top / "repo", {FILE: {"helper": ["ASK"]}})
    project.says(call("Skill", skill="helper"))
    (case,) = project.run(project.top / "repo", engine=engine, runs=1).cases
    assert chosen(case) == [["helper"]]


def test_each_model_has_its_own_figures(project):
    project.write({FILE: {"helper": ["ASK"]}})
    project.script({"has": ["NEVER"], "turns": ["."]}, {"turns": [LOAD]})
    output = project.evaluate("--eval-model=haiku,sonnet").stdout.str()
    assert output.count("fired: demo:helper 1") == 2


def test_the_gate_catches_a_description_that_stopped_working(project):
    project.write({FILE: {"helper": [f"ASK {n}" for n in range(4)]}})
    old = project.top / "old"
    write_tree(
        old, {".claude-plugin/plugin.json": {"name": "demo"}, "skills/helper/SKILL.md": SKILL}
    )
    project.write({"skills/helper/SKILL.md": skill("helper", "Vague.")})
    project.script({"has": ["SKILL-LISTED"], "turns": [LOAD]}, {"turns": ["By myself."]})
    document = project.run(against=str(old), no_regression=True)
    assert [gate.passed for gate in document.gates] == [False]
    assert len(trigger_figures(document).missed) == 4


def test_under_the_gate_a_split_still_gets_its_third_probe(project):
    project.write({FILE: {"helper": ["ASK"]}})
    old = project.top / "old"
    write_tree(old, {".claude-plugin/plugin.json": {"name": "demo"}})
    project.script({"has": ["SKILL-LISTED"], "cycle": ["Alone.", LOAD, LOAD]}, {"turns": ["No."]})
    document = project.run(against=str(old), no_regression=True)
    (query,) = trigger_figures(document).queries
    assert (query.passed, query.probes) == (True, 3)


def test_a_failed_tool_used_names_the_skill_that_fired_instead(project):
    project.write({"skills/rival/SKILL.md": skill("rival")})
    project.case(
        graders=[{"name": "g", "type": "tool_used", "tool": "Skill", "input_match": "helper"}]
    )
    project.says(call("Skill", skill="demo:rival"), "Done.")
    assert "fired instead: demo:rival" in project.one().graders[0].explanation


def test_init_and_check_work_at_a_marketplaces_root(project):
    entries = [
        {"name": "demo", "source": "./demo"},
        {"name": "loose", "source": "./", "strict": False, "skills": ["./more/tidy"]},
    ]
    files = {
        ".claude-plugin/marketplace.json": json.dumps({"name": "shop", "plugins": entries}),
        "more/tidy/SKILL.md": skill("tidy", "'Tidies: # anything'"),
    }
    write_tree(project.top, files)
    assert project.command("plugineval", "init").returncode == 0
    assert "helper:" in (project.root / FILE).read_text()
    assert "tidy:" in (project.top / FILE).read_text()
    checked = project.command("plugineval", "check")
    assert "6 of 6 cases load; 0 errors" in checked.stdout


@pytest.mark.quick
class TestLoading:
    @pytest.fixture
    def load(self, tmp_path):
        def load(text):
            write_tree(tmp_path, {"SKILL.md": skill("tidy"), FILE: text})
            return Suite([str(tmp_path)], Settings()).cases

        return load

    def test_requests_are_read_as_they_were_typed(self, load):
        requests = ["Fix this: it fails", "Close issue #12 for me", "42", "no", "日本語で"]
        cases = load(
            "tidy:\n" + "".join(f"  - {each}\n" for each in requests) + "none: One # why\n"
        )
        assert [planned.case.task.prompt for planned in cases] == [*requests, "One"]

    @pytest.mark.parametrize(
        ("text", "said"),
        [
            (
                "none: [A]\ntidey: [B]\n",
                "triggers.yaml:2: unknown skill `tidey`; did you mean `tidy`?",
            ),
            ("none:\n  - A\n  - [B]\n", "triggers.yaml:3: this is not a request"),
            ("none: [A]\ntidy: [A]\n", "triggers.yaml:2: line 1 gives the same request to `none`"),
        ],
    )
    def test_a_mistake_spares_the_other_queries(self, load, text, said):
        sound, broken = load(text)
        assert sound.case.is_probe
        assert said in broken.error

    def test_an_empty_file_is_an_error(self, load):
        (broken,) = load("tidy:\n")
        assert "lists no query" in broken.error


def test_the_manuals_files_run(project):
    project.write(files_in("skills"))
    write = call("Write", file_path="total.md", content="12")
    project.script(
        {"has": ["<checks>"], "cycle": ["1. PASS\n2. PASS"]},
        {"prompt": "sales.csv", "turns": [write, "12"]},
        {"prompt": "rebase", "turns": ["It replays commits."]},
        {"prompt": "users table", "turns": ["Like so."]},
        {"turns": [LOAD]},
    )
    assert project.run(runs=1).aggregates.cases_passed == 6


def test_workers_share_out_queries(project):
    project.write({FILE: {"helper": ["A", "B", "C"]}})
    project.says(LOAD)
    done = project.command("pytest", "-n2", project.root / FILE, f"--eval-output-dir={project.out}")
    assert "3 passed" in done.stdout
    assert len(project.api.requests) == 6
