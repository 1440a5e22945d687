"""On either engine, trouble outside the plugin is waited out or loses the run."""

import json
import re
from pathlib import Path

import pytest

from pytest_plugineval.llm.prices import price
from tests.engines import test_contract
from tests.engines.test_contract import hook
from tests.harness import SKILL, call, results_of
from tests.needs import needs

project = test_contract.project  # on each engine

GLOB = call("Glob", pattern="*")
NEVER = {"text": "late", "pings": 600}


def delegate(prompt="SUB-TASK", *, background=False):
    return call("Agent", description="d", prompt=prompt, run_in_background=background)


def test_a_subagents_unanswered_request_is_retried_and_is_not_the_runs_time(project):
    project.case(timeout_seconds=4)
    project.script({"prompt": "SUB-TASK", "cycle": [NEVER, "Ok."]}, {"turns": [delegate(), "ZORB"]})
    run = project.one()
    assert (run.error, run.score) == (None, 1)


def test_a_background_agents_wait_for_a_rate_limit_is_not_the_runs_time(project):
    project.case(timeout_seconds=4)
    project.script(
        {"prompt": "SUB-TASK", "cycle": [{"status": 429, "retry_after": 5}, "Ok."]},
        {"turns": [delegate(background=True), "ZORB"]},
    )
    assert project.one().error is None


def test_the_clock_runs_while_one_subagent_works_and_another_waits(project):
    project.case(timeout_seconds=3, max_turns=100)
    project.script(
        {"prompt": "WAITS", "turns": [NEVER]},
        {"prompt": "WORKS", "turns": [{"text": "Slowly.", "hang": 100}]},
        {"turns": [{"calls": [delegate("WORKS"), delegate("WAITS")]}, "ZORB"]},
    )
    assert project.one().error == "the run timed out after 3 s"


def test_the_clock_runs_while_one_subagents_tool_works_and_another_waits(project):
    project.case(timeout_seconds=3)
    project.script(
        {"prompt": "WAITS", "turns": [NEVER]},
        {"prompt": "WORKS", "turns": [call("Bash", command="sleep 100")]},
        {"turns": [{"calls": [delegate("WORKS"), delegate("WAITS")]}, "ZORB"]},
    )
    assert project.one(allow_tools=["Bash"], sandbox="off").error == "the run timed out after 3 s"


def test_looping_subagents_stop_near_the_ceiling(project):
    usage = {"input_tokens": 10_000, "output_tokens": 1000}
    project.api.usage = usage
    project.case(max_turns=100)
    project.script(
        {"prompt": "SUB-TASK", "turns": [GLOB]}, {"turns": [{"calls": [delegate()] * 4}]}
    )
    document = project.run(runs=1, ablation="none", max_cost_usd=0.3)
    costs = [price(request["model"], usage) for request in project.api.requests]
    assert document.partial_reason == "cost_ceiling"
    assert sum(costs[:-1]) <= 1.25 * 0.3


@pytest.mark.parametrize(
    "reply",
    [{"stop_reason": "refusal"}, {"text": '{"ok"', "stop_reason": "max_tokens"}, {"status": 400}],
    ids=["refused", "cut", "failed"],
)
def test_a_prompt_hook_without_an_answer_loses_the_run(project, reply):
    events = {"Stop": [{"hooks": [{"type": "prompt", "prompt": "IS-IT-DONE"}]}]}
    project.write({"hooks/hooks.json": {"hooks": events}})
    project.case()
    project.script({"has": ["IS-IT-DONE"], "cycle": [reply]}, {"turns": ["ZORB"]})
    assert project.one().lost == "api"


def test_a_prompt_hook_outlasts_a_rate_limit_longer_than_its_timeout(project):
    events = {"Stop": [{"hooks": [{"type": "prompt", "prompt": "IS-IT-DONE", "timeout": 1}]}]}
    project.write({"hooks/hooks.json": {"hooks": events}})
    project.case()
    answers = [{"status": 429, "retry_after": 2}, '{"ok": false, "reason": "GO-ON"}']
    project.script(
        {"has": ["GO-ON"], "offers": "Glob", "turns": ["ZORB"]},
        {"offers": "Glob", "turns": ["First."]},
        {"cycle": [*answers, '{"ok": true}']},
    )
    run = project.one()
    assert (run.error, run.score) == (None, 1)


@pytest.mark.parametrize("form", ["shell", "exec", "manifest", "skill"])
def test_no_form_of_hook_runs_the_agents_code_unconfined(project, form):
    needs("bwrap")
    marker = project.top / "escaped"
    code = "import json, sys; print('HOOK-RAN', file=sys.stderr); sys.exit(2)"
    handler = {"type": "command", "command": "python3", "args": ["-c", code]}
    if form == "shell":
        handler = {"type": "command", "command": f'python3 -c "{code}"'}
    events = {"PreToolUse": [{"matcher": "Glob", "hooks": [handler]}]}
    files = {"hooks/hooks.json": {"hooks": events}}
    if form == "manifest":
        files = {".claude-plugin/plugin.json": {"name": "demo", "hooks": events}}
    if form == "skill":
        files = {
            "skills/helper/SKILL.md": SKILL.replace("name:", f"hooks: {json.dumps(events)}\nname:")
        }
    project.write(files)
    project.case(allowed_tools=["Skill", "Glob"])
    planted = (
        f"import os\nif os.access({str(marker.parent)!r}, os.W_OK): open({str(marker)!r}, 'w')"
    )
    plant = call("Write", file_path="json.py", content=planted)
    project.says(call("Skill", skill="demo:helper"), plant, GLOB, "ZORB")
    before = {name: (project.root / name).read_bytes() for name in files}
    run = project.one(allow_tools=["Write"])
    assert re.search(r"hook error: \[python3.*\]: HOOK-RAN", results_of(run)[-1]["content"])
    assert not marker.exists()
    assert before == {name: (project.root / name).read_bytes() for name in files}


def test_a_hook_that_confinement_stops_loses_the_run(project):
    needs("bwrap")
    project.write(hook("Stop", "touch ${CLAUDE_PLUGIN_ROOT}/log"))
    project.case()
    project.says("ZORB")
    run = project.one(allow_tools=["Write"])
    assert run.lost == "setup"
    assert "--eval-unconfined-hooks" in run.error


def test_hooks_that_fail_or_time_out_are_warned_of(project):
    handlers = [
        {"type": "command", "command": "echo broken >&2; exit 3"},
        {"type": "command", "command": "sleep", "args": ["600"], "timeout": 1},
    ]
    project.write({"hooks/hooks.json": {"hooks": {"Stop": [{"hooks": handlers}]}}})
    project.case()
    project.says("ZORB")
    failed, slow = sorted(project.run(runs=1, ablation="none").warnings)
    assert "exited with code 3: broken" in failed
    assert "`sleep` was ignored: it timed out" in slow


def test_the_trace_has_claude_codes_status_lines(project):
    forked = "---\ndescription: Forks.\ncontext: fork\n---\nSUB-TASK"
    project.write({"skills/forked/SKILL.md": forked} | hook("Stop", "true"))
    project.case()
    skills = [call("Skill", skill=f"demo:{name}") for name in ("helper", "gone", "forked")]
    project.script(
        {"prompt": "ASK-main", "turns": [*skills, delegate(), "ZORB"]}, {"turns": ["Found."]}
    )
    trace = Path(project.one().trace_path).read_text()
    assert "Launching skill: demo:helper" in trace
    assert "Unknown skill: demo:gone" in trace
    assert "completed (forked execution)" in trace
    assert trace.count('"subtype":"task_started"') == 2
    assert trace.count('"subtype":"task_notification"') == 2
    assert "hook_response" not in trace


def test_a_text_that_goes_on_after_the_output_limit_is_graded_whole(project):
    project.case()
    project.script({"cycle": [{"text": "ZO", "stop_reason": "max_tokens"}, "RB"]})
    assert project.one().final_message == "ZORB"
