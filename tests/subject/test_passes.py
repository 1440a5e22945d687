"""What a pass and `check` do with a plugin's parts, as users meet it."""

import re
from pathlib import Path

import pytest

from tests.fake_api import Request
from tests.harness import SKILL, call, results_of

MANIFEST = ".claude-plugin/plugin.json"
ENGINES = ["api", "claude-code"]
CROWDED = {f"skills/s{n}/SKILL.md": f"---\ndescription: {'x' * 1600}\n---\n" for n in range(2)}


def errand(agent, **more):
    return call("Agent", description="d", prompt="INNER.", subagent_type=agent, **more)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_plugin_that_claude_code_refuses_costs_nothing(project, engine):
    project.write({MANIFEST: {"name": "demo", "agents": "./agents"}})
    project.case()
    result = project.evaluate(f"--eval-engine={engine}")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*plugin.json:1: Claude Code would not load*name each .md file*"])
    assert project.api.requests == []


def test_a_dependency_must_be_in_the_run(project):
    project.write({MANIFEST: {"name": "demo", "dependencies": ["basics@shop"]}})
    project.write({f"../basics/{MANIFEST}": {"name": "basics"}})
    project.case()
    project.says("ZORB")
    assert "without its dependency basics" in project.one().error
    assert project.one(beside=[project.top / "basics"]).passed


def test_a_pass_says_what_is_hidden_cut_and_dropped(project):
    project.write(CROWDED | {"commands/helper.md": SKILL})
    project.case()
    project.says("ZORB")
    result = project.evaluate("--eval-model=claude-haiku-4-5", "--eval-runs=1")
    output = " ".join(result.stdout.str().split())
    assert "hidden by commands/helper.md" in output
    assert "demo:s0 is cut short at 1,536" in output
    assert "1 skill without a description (demo:s1)" in output


def test_check_needs_no_suite(project):
    project.write(CROWDED | {"commands/helper.md": SKILL})
    output = project.command("plugineval", "check", project.root).stdout
    assert "hidden by commands/helper.md" in output
    assert "demo:s0 is cut short at 1,536" in output
    assert "no room for the description of demo:s1" in output


def test_check_names_a_refusal_in_a_marketplace(project):
    catalog = {"plugins": [{"name": "demo", "source": "./demo"}]}
    project.write({"../.claude-plugin/marketplace.json": catalog})
    project.write({MANIFEST: {"name": "demo", "skills": "skills"}})
    done = project.command("plugineval", "check", project.top)
    assert done.returncode == 1
    assert 'write "./skills"' in done.stdout


def test_runs_of_an_arm_share_all_that_precedes_the_first_cache_mark(project):
    project.case("a", append_system_prompt="Be brief.")
    project.case("b")
    project.says("ZORB")
    project.run(runs=1, ablation="none")
    first, second = (request["system"][0] for request in project.agent_requests)
    assert first == second
    assert "cache_control" in first
    assert "SKILL-LISTED" in first["text"]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_skills_effort_lasts_for_one_message(project, engine):
    project.write({"skills/low/SKILL.md": "---\ndescription: d\neffort: low\n---\nBody"})
    project.case(follow_ups=["AGAIN."])
    project.script(
        {"prompt": "AGAIN.", "turns": ["ZORB"]},
        {"turns": [call("Skill", skill="demo:low"), "Done."]},
    )
    project.one(engine=engine, model="claude-sonnet-5-6")
    efforts = [request["output_config"]["effort"] for request in project.agent_requests]
    assert efforts == ["medium", "low", "medium"]


@pytest.mark.parametrize("in_background", [False, True])
def test_a_subagent_on_a_retired_model_does_not_lose_the_run(project, in_background):
    project.write({"agents/old.md": "---\ndescription: d\nmodel: claude-3-opus-20240229\n---\nHi"})
    project.case()
    project.says(errand("demo:old", run_in_background=in_background), "ZORB")
    run = project.one()
    assert run.passed
    assert bool(results_of(run)[0].get("is_error")) is not in_background
    assert "is retired or unknown" in Request(project.agent_requests[-1]).text


@pytest.mark.parametrize("engine", ENGINES)
def test_an_agent_with_none_of_its_tools_is_not_started(project, engine):
    project.write({"agents/shell.md": "---\ndescription: d\ntools: Bash\n---\nHi"})
    project.case()
    project.script(
        {"prompt": "ASK-main.", "turns": [errand("demo:shell", run_in_background=False), "ZORB"]},
        {"turns": ["Inner."]},
    )
    assert results_of(project.one(engine=engine))[0].get("is_error")


def test_both_engines_write_the_same_status_lines(project):
    project.write({"skills/apart/SKILL.md": "---\ndescription: d\ncontext: fork\n---\nINNER."})
    project.case(allowed_tools=["Skill", "Agent"])
    calls = [call("Skill", skill=f"demo:{name}") for name in ("helper", "helper", "gone", "apart")]
    calls += [errand(name, run_in_background=False) for name in ("Explore", "nobody")]
    status = (
        r"Launching skill: [\w:]+|Base directory for this skill: |already loaded above"
        r"|Unknown skill: [\w:]+|completed \(forked execution\)|Agent type \S+ not found"
        r'|"task_started"|"task_notification"|"description":"/demo:apart"|"commandName":"[\w:]+"'
    )
    found = {}
    for engine in ENGINES:
        project.script({"prompt": "ASK-main.", "turns": [*calls, "ZORB"]}, {"turns": ["Inner."]})
        trace = Path(project.one(engine=engine).trace_path).read_text()
        found[engine] = set(re.findall(status, trace))
    assert found["api"] == found["claude-code"]
    assert len(found["api"]) == 11


def listed(project, engine, **options):
    """The lines of the skills that say what they are for."""
    project.says("ZORB")
    assert not project.one(engine=engine, **options).error
    return re.findall(r"(?m)^- .*: FOR-.*$", Request(project.agent_requests[0]).text)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_projects_skills_have_bare_names(project, engine):
    files = {
        "a.b/SKILL.md": "---\ndescription: FOR-one\n---\nBody",
        "c/SKILL.md": "# FOR-two\nBody",
    }
    project.write({f"../.claude/skills/{name}": text for name, text in files.items()})
    project.case()
    lines = listed(project, engine, plugin=[project.top / ".claude/skills"])
    assert lines == ["- a.b: FOR-one", "- c: FOR-two"]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_plugin_that_only_a_marketplace_defines_has_its_entrys_name_and_parts(project, engine):
    entry = {"name": "kit", "source": "./box", "commands": ["./more/c.md"], "strict": False}
    project.write({"../.claude-plugin/marketplace.json": {"plugins": [entry]}})
    for name in ("skills/a/SKILL.md", "more/c.md"):
        project.write({f"../box/{name}": "---\ndescription: FOR-all\n---\nBody"})
    project.case()
    lines = listed(project, engine, plugin=[project.top / "box"])
    assert lines == ["- kit:c: FOR-all", "- kit:a: FOR-all"]


@pytest.mark.parametrize("engine", ENGINES)
def test_an_agent_that_asks_for_the_background_gets_it(project, engine):
    project.write({"agents/slow.md": "---\ndescription: d\nbackground: true\n---\nHi"})
    project.case()
    project.script(
        {"prompt": "ASK-main.", "turns": [errand("demo:slow", run_in_background=False), "ZORB"]},
        {"turns": ["Inner."]},
    )
    assert "Async agent launched" in str(results_of(project.one(engine=engine))[0]["content"])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_hooks_block_is_traced_in_claude_codes_words(project, engine):
    before = {"type": "command", "command": "echo no >&2; exit 2"}
    at_stop = {"type": "command", "command": "mkdir once || exit 0; echo more >&2; exit 2"}
    hooks = {"PreToolUse": [{"hooks": [before]}], "Stop": [{"hooks": [at_stop]}]}
    project.write({"hooks/hooks.json": {"hooks": hooks}})
    project.case()
    project.says(call("Glob", pattern="*"), "ZORB")
    trace = Path(project.one(engine=engine).trace_path).read_text()
    assert f"PreToolUse:Glob hook error: [{before['command']}]: no" in trace
    assert f"Stop hook feedback:\\n[{at_stop['command']}]: more" in trace
