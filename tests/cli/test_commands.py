"""The `plugineval` command."""

import json
import os

import jsonschema
import pytest
import yaml

from pytest_plugineval.cli.main import main
from tests.harness import HELPS, JUDGED, SKILL, WORD, call, write_tree


@pytest.fixture
def cli(project, monkeypatch, capsys):
    """Runs a subcommand in this process; gives its exit code and all that it printed."""

    def run(*args):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", project.env)
            patch.chdir(project.root)
            code = main(list(map(str, args)))
        return code, "".join(capsys.readouterr())

    return run


def test_the_references_ci_command_with_one_word_changed(project):
    project.case(graders=[WORD, JUDGED])
    project.script(*HELPS)
    flags = "--trust-plugin --json results.json --threshold 0.8 --model claude-sonnet-5 "
    flags += "--judge-model claude-haiku-4-5 --no-publish --max-cost-usd 20"
    done = project.command("plugineval", "run", ".", *flags.split(), cwd=project.root)
    document = json.loads((project.root / "results.json").read_text())
    assert (done.returncode, document["aggregates"]["meanDelta"]) == (0, 0.5)
    assert document["suite"]["modelOverride"] == "claude-sonnet-5"
    assert "warning" not in done.stdout


def test_flags_as_users_type_them_and_json_on_stdout(project):
    project.case(top={"tags": ["b"]})
    project.case("other")
    project.says("ZORB <<tool:Write>> <<tool:Bash>> <<tool:Grep>>")
    flags = [
        "--allow-tools",
        "Write",
        "Edit",
        "Bash(npm test *)",
        "--disallow-tools",
        "Grep",
        "-j",
        2,
    ]
    flags += ["--tag", "a", "b", "--no-scaffold", "--publish-report", "--verbose", "--runs=1"]
    flags += ["--eval-sandbox", "off", "--report", "r.html", "--ablation", "none", "--json"]
    done = project.command("plugineval", "run", "demo", *flags)
    (case,) = json.loads(done.stdout)["cases"]
    assert case["arms"]["with"][0]["finalMessage"] == "ZORB yes yes no"
    assert (project.top / "r.html").exists()


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["demo", "--replay"], 1),
        (["demo", "--threshold", "2"], 1),
        (["demo", "--case", "none"], 1),
        (["demo", "--unknown"], 1),
        (["--json", "demo"], 1),
        (["not-installed"], 1),
        (["demo", "--max-cost-usd", "0"], 2),
    ],
)
def test_exit_codes_are_the_references(project, args, code):
    project.case()
    done = project.command("plugineval", "run", *args)
    assert (done.returncode, "Traceback" in done.stderr, project.api.requests) == (code, False, [])


def test_the_target_cannot_configure_pytest(project):
    project.case()
    project.script(*HELPS)
    boom = "raise RuntimeError('imported')"
    project.write({"conftest.py": boom, "evals/conftest.py": boom, "pytest.py": boom})
    project.write({"pytest.ini": "[pytest]\naddopts = --eval-allow-tools=Bash\neval_runs = 9\n"})
    done = project.command("plugineval", "run", cwd=project.root)
    assert (done.returncode, len(project.api.requests)) == (0, 6)
    assert "Bash" not in [tool["name"] for tool in project.api.requests[0]["tools"]]


def test_an_installed_plugin_by_name(project):
    project.case()
    project.script(*HELPS)
    installs = {"demo@market": [{"scope": "user", "installPath": str(project.root)}]}
    registry = {".claude/plugins/installed_plugins.json": {"version": 2, "plugins": installs}}
    write_tree(project.home, registry)
    here = project.top / "here"
    here.mkdir()
    for name in ("demo", "demo@market"):
        project.pytest("--plugin-eval", name, cwd=here).assert_outcomes(passed=3, xfailed=3)
    assert len(list(here.glob("evals/results/*/report.html"))) == 2
    assert not (project.root / "evals/results").exists()
    installs["demo@other"] = installs["demo@market"]
    write_tree(project.home, registry)
    assert "one of demo@market, demo@other" in str(
        project.pytest("--plugin-eval=demo", cwd=here).stderr
    )


def test_check_reports_every_load_error_at_once_and_runs_nothing(project, cli):
    marker = project.top / "ran"
    project.case("code", context={"scaffold_script": "seed.sh"})
    project.write(
        {
            "evals/code/seed.sh": f"touch {marker}",
            "evals/code/graders/g.py": f"open('{marker}', 'w')\ndef grade(run): pass",
            "evals/conftest.py": f"open('{marker}', 'w')",
            "evals/a/prompt.md": "---\nruns: 0\nmax_turns: many\n---\nHi",
            "evals/a/graders/x.md": "---\ntype: regex\nflags: z\n---\na",
            "evals/a/graders/y.md": "---\ntype: custom-script\n---\nfunction f() {}",
            "evals/b/case.yaml": "name: [",
        }
    )
    code, output = cli("check")
    places = ["a/prompt.md:2", "a/prompt.md:3", "x.md:3", "y.md:2", "b/case.yaml:"]
    assert (code, [place for place in places if place not in output]) == (1, [])
    assert "--scaffold (or --no-scaffold), for code" in output
    assert (marker.exists(), project.api.requests) == (False, [])


@pytest.mark.parametrize(
    ("grader", "finding"),
    [
        ({"type": "file_exists", "path": "a"}, "cannot pass: no tool can create a file"),
        ({"type": "file_exists", "path": "a", "exists": False}, "cannot fail"),
        ({"type": "tool_used", "tool": "Skill", "input_match": "absent"}, "no such skill"),
        ({"type": "tool_used", "tool": "read"}, "no tool named read"),
        ({"type": "tool_used", "tool": "mcp__a__b"}, "no mock or server"),
        ({"type": "tool_used", "tool": "Read", "min": 0}, "cannot fail"),
        ({"type": "tool_used", "tool": "Bash"}, "--allow-tools Bash, for main"),
        ({"type": "tool_order", "before": "Read", "after": "Read"}, "cannot precede itself"),
        ({"type": "regex", "pattern": "a*"}, "cannot fail"),
        ({"type": "regex", "pattern": "def main", "target": "files"}, "look for contents"),
        ({"type": "llm", "criteria": "The README explains it", "focus": "files"}, "about contents"),
        ({"type": "regex", "pattern": "a", "target": "mock_calls"}, "has no mock"),
        ({"type": "regex", "pattern": "a"}, "no query, `tool_used` grader or slash prompt"),
        ({"type": "regex", "pattern": 42}, "would not load: it takes `pattern` only"),
        ({"type": "command", "run": "true"}, "it has no grader type `command`"),
    ],
)
def test_check_finds(project, cli, grader, finding):
    project.case(graders=[grader | {"name": "it"}])
    code, output = cli("check")
    assert code == 0
    assert finding in output


def test_check_of_a_sound_suite_counts_and_prices_it(project, cli):
    fired = {"name": "fired", "type": "tool_used", "tool": "Skill", "input_match": "helper"}
    project.case(graders=[WORD, JUDGED, fired])
    _, output = cli("check")
    assert all(
        each in output for each in ("6 runs and 12 to 18 judge calls", "no earlier", "andbox")
    )
    assert not any(each in output for each in ("cannot", "exercises", "Under `claude"))
    project.script(*HELPS)
    project.api.usage = {"input_tokens": 0, "output_tokens": 10_000}
    cost = project.run(output_dir=None, runs=1).cost_usd
    assert f"About ${cost * 5:.2f}" in cli("check", "--runs", 5)[1]


def test_init_writes_a_suite_that_loads_and_fires_and_never_overwrites(project, cli):
    odd = "---\ndescription: 'Odd: \"quotes\" and --- dashes'\n---\nBody"
    project.write({"skills/c++/SKILL.md": odd, "commands/ship.md": SKILL.replace("helper", "ship")})
    assert cli("init")[0] == 0
    code, output = cli("check")
    assert code == 0
    assert "8 of 8 cases load" in output
    assert not any(each in output for each in ("cannot", "exercises", "would"))
    project.script(
        {"has": ["<rubric>"], "cycle": ["PASS"]}, {"turns": [call("Skill", skill="demo:c++"), "x"]}
    )
    assert project.run(case="c--", runs=1).cases[0].passed
    prompt = project.root / "evals/helper/prompt.md"
    prompt.write_text("Mine.")
    assert (cli("init")[1].count("kept"), prompt.read_text()) == (5, "Mine.")
    assert (cli("init", "new-case")[0], cli("init", "../out")[0]) == (0, 1)
    assert (project.root / "evals/new-case/prompt.md").exists()


def test_schemas_accept_what_loads_and_refuse_what_does_not(project, cli):
    def fits(data, *args):
        schema = json.loads(cli("schema", *args)[1])
        jsonschema.Draft202012Validator.check_schema(schema)
        return jsonschema.Draft202012Validator(schema).is_valid(data)

    order = {"name": "o", "type": "tool_order", "before": "Read", "after": {"tool": "Glob"}}
    project.case(graders=[WORD, JUDGED, order], max_turns=3)
    case = yaml.safe_load((project.root / "evals/main/case.yaml").read_text())
    assert fits(case, "case")
    assert not fits(case | {"runs": 51}, "case")
    assert not fits(case | {"graders": [WORD | {"colour": 1}]})
    assert fits({"type": "regex", "weight": 2}, "grader", "regex")
    assert not fits({"type": "regex", "weight": 0}, "grader", "regex")
    assert fits({"type": "exact-diff", "config": {"paths": ["a"]}}, "grader")
    assert cli("schema", "grader", "regexp") == (
        1,
        "plugineval: unknown grader type `regexp`; did you mean `regex`?\n",
    )
    project.script(*HELPS)
    project.run()
    assert fits(project.document, "result")


def test_compare_and_report_read_stored_results(project, cli):
    project.case(graders=[WORD, JUDGED])
    project.says("no")
    project.run(output_dir=project.top / "a")
    project.script(*HELPS)
    project.run(output_dir=None, judge_model="opus")
    (b,) = project.root.glob("evals/results/2*")
    code, output = cli("compare", "../a", b)
    assert (code, "improved" in output.lower(), "judge" in output) == (0, True, True)
    assert (
        json.loads(cli("compare", "../a", b, "--format=json")[1])["improved"][0]["name"] == "main"
    )
    first = (b / "report.html").read_text()
    (b / "report.html").unlink()
    assert (cli("report")[0], (b / "report.html").read_text()) == (0, first)
    assert (
        cli("report", b, "--format=markdown")[1].strip() == (b / "summary.md").read_text().strip()
    )
    project.write({"x.json": {"schemaVersion": 2}, "y.json": "{"})
    assert "a later release" in cli("report", "x.json")[1]
    assert "y.json:1: this is not valid JSON" in cli("compare", "y.json", b)[1]


@pytest.mark.parametrize(
    "command", ["run", "check", "init", "schema", "compare", "report", "merge", "prune"]
)
def test_help(cli, capsys, command):
    with pytest.raises(SystemExit, match="0"):
        cli(command, "--help")
    assert f"usage: plugineval {command}" in capsys.readouterr().out
