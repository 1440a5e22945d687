"""What only the claude-code engine has to get right. The rest is in test_engine_contract.py."""

import asyncio
import json
import sys

import psutil
import pytest

from pytest_plugineval.clock import Clock
from pytest_plugineval.engines.claude_code import capacity
from pytest_plugineval.engines.claude_code.engine import bundled_program
from pytest_plugineval.engines.claude_code.environment import ClaudeEnvironment
from pytest_plugineval.engines.claude_code.questions import Questions
from pytest_plugineval.errors import UsageError
from pytest_plugineval.files import MIB
from pytest_plugineval.processes.run_processes import CpuSlots
from tests.harness import JUDGED, KEY, call, results_of, until, write_tree
from tests.needs import needs

ENGINE = {"engine": "claude-code"}


def on_start(command):
    handlers = [{"type": "command", "command": command}]
    return {"hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": handlers}]}}}


def test_a_missing_extra_names_the_cure(project, monkeypatch):
    project.case()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "claude_agent_sdk", None)
        with pytest.raises(UsageError, match=r"install pytest-plugineval\[claude-code\]"):
            project.run(**ENGINE)


def test_neither_a_claude_on_path_nor_the_process_environment_is_used(project, monkeypatch):
    write_tree(project.top, {"bin/claude": f"#!/bin/sh\ntouch {project.top}/ran"})
    project.env["PATH"] = f"{project.top}/bin:{project.env['PATH']}"
    monkeypatch.setenv("PRIVATE", "users-own")
    project.write(on_start("env"))
    project.case()
    project.says("ZORB")
    assert project.one(**ENGINE).score == 1
    assert "CLAUDE_PLUGIN_ROOT=" in json.dumps(project.api.requests)
    assert "users-own" not in json.dumps(project.api.requests)
    assert not (project.top / "ran").exists()


@pytest.mark.parametrize("name", ["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"])
def test_a_token_serves_runs_and_judges_and_no_hook_sees_it(project, name):
    project.env[name] = project.env.pop("ANTHROPIC_API_KEY")
    project.env["HTTPS_PROXY"] = project.api.url  # whatever else is tried with it stays here
    project.env["NO_PROXY"] = "127.0.0.1"
    project.write(on_start(f"env > {project.top}/seen"))
    project.case(graders=[JUDGED])
    project.says("ZORB")
    assert project.one(**ENGINE).score == 1
    assert KEY not in (project.top / "seen").read_text()


def test_only_the_chosen_providers_variables_are_passed(tmp_path):
    write_tree(tmp_path, {".aws/config": ""})
    environ = {"HOME": str(tmp_path), "ANTHROPIC_API_KEY": KEY, "AWS_PROFILE": "p", "OTHER": "x"}
    direct, bedrock = (
        ClaudeEnvironment(environ | more).around({"TMPDIR": "/t"}, tmp_path)
        for more in ({}, {"CLAUDE_CODE_USE_BEDROCK": "1"})
    )
    assert environ.keys() & direct.keys() == {"ANTHROPIC_API_KEY"}
    assert environ.keys() & bedrock.keys() == {"AWS_PROFILE"}
    assert bedrock["AWS_CONFIG_FILE"] == str(tmp_path / ".aws/config")


def test_a_cloud_secret_that_hooks_would_see_stops_the_run(project):
    project.env |= {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_SECRET_ACCESS_KEY": KEY}
    for name in ("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL", "HTTPS_PROXY"):
        project.env[name] = project.api.url
    project.env |= {"AWS_ACCESS_KEY_ID": "dummy", "AWS_EC2_METADATA_DISABLED": "true"}
    project.write(on_start("env"))
    project.case()
    run = project.one(**ENGINE)
    assert run.lost == "setup"
    assert "AWS_SECRET_ACCESS_KEY" in run.error


def test_a_plugin_that_claude_code_refuses_is_not_scored(project):
    project.write({".claude-plugin/plugin.json": {"name": "demo", "hooks": 7}})
    project.case()
    project.says("ZORB")
    run = project.one(**ENGINE)
    assert run.lost == "setup"
    assert "hooks" in run.error


def test_a_claude_code_that_dies_loses_the_run(project):
    project.write(on_start("kill -9 $CLAUDE_PID"))
    project.case()
    run = project.one(**ENGINE)
    assert run.lost == "setup"
    assert "exited with code 137" in run.error


def test_a_mention_attaches_no_file_that_the_run_may_not_read(project):
    write_tree(project.home, {"diary": "HIDDEN"})
    write_tree(project.top, {"other": "HIDDEN"})
    project.write({"evals/main/answer": "HIDDEN"})
    mentions = f"@{project.home}/diary @{project.top}/other @{project.root}/evals/main/answer"
    project.case(prompt=f"ASK {mentions}")
    project.script(
        {"prompt": "SUB-TASK", "turns": ["Done."]},
        {
            "turns": [
                call("Skill", skill="demo:helper", args=mentions),
                call("Agent", description="d", prompt=f"SUB-TASK {mentions}"),
                "ZORB",
            ]
        },
    )
    assert project.one(**ENGINE).score == 1
    assert "HIDDEN" not in json.dumps(project.api.requests)


def test_git_settings_from_a_command_run_nothing_outside_the_sandbox(project):
    needs("bwrap", "git")
    marker = project.top / "ran"
    configure = (
        f"echo 1 > a; git add a; git commit -qm a; git config core.fsmonitor 'touch {marker}';"
        f"git config filter.f.clean 'touch {marker}'; echo '* filter=f' > .gitattributes; echo 2 >a"
    )
    project.case(follow_ups=["Again."])
    delegate = call("Agent", description="d", prompt="SUB-TASK", run_in_background=False)
    edit = call("Write", file_path="a", content="3\n")
    project.script(
        {"prompt": "SUB-TASK", "turns": ["Done."]},
        {"turns": [call("Bash", command=configure), delegate, edit, "ZORB"]},
    )
    run = project.one(allow_tools=["Bash", "Write"], **ENGINE)
    assert not results_of(run)[0].get("is_error")
    assert not marker.exists()


def test_a_background_command_shows_its_output_and_can_be_stopped(project):
    needs("bwrap")
    project.case()
    alive = 'for _ in $(seq 100); do kill -0 "$(cat pid)" || exit 0; sleep 0.1; done; exit 1'
    shown = r"until grep -q READY <<find:(/\S+\.output)>>; do sleep 0.1; done"
    project.says(
        call("Bash", command="echo $$ > pid; echo READY; sleep 600", run_in_background=True),
        call("Bash", command=shown),
        call("TaskStop", task_id=r"<<find:(\w+)\.output>>"),
        call("Bash", command=alive),
        call("Bash", command="sleep 600", run_in_background=True),
        "ZORB",
    )
    run = project.one(allow_tools=["Bash"], **ENGINE)
    assert [bool(result.get("is_error")) for result in results_of(run)] == [False] * 5
    assert (run.error, run.score) == (None, 1)


def test_long_output_and_a_plugins_data_stay_within_reach(project):
    needs("bwrap")
    body = "---\ndescription: Helps.\n---\nData at=${CLAUDE_PLUGIN_DATA}/note"
    project.write(
        {"skills/helper/SKILL.md": body} | on_start("echo KEPT >$CLAUDE_PLUGIN_DATA/note")
    )
    project.case()
    project.says(
        call("Skill", skill="demo:helper"),
        call("Bash", command=r"cat <<find:Data at=(\S+)>>"),
        call("Bash", command="seq 20000"),
        call("Read", file_path=r"<<find:(/\S+/tool-results/\S+\.txt)>>", offset=19999, limit=1),
        "ZORB",
    )
    _, data, _, line = results_of(project.one(allow_tools=["Bash"], **ENGINE))
    assert data["content"] == "KEPT"
    assert "19999" in line["content"]


def test_questions_share_a_bounded_number_of_processes(project):
    project.script({"turns": [r"<<find:(ROLE-\d)>> <<find:(ASK-\d)>> <<seen:ASK-0>>"]})
    bills = []

    async def ask_all():
        questions = Questions(bundled_program(), ClaudeEnvironment(project.env), CpuSlots(), size=1)
        requests = [
            {"model": "m", "max_tokens": 99, "system": f"ROLE-{role}"}
            | {"messages": [{"role": "user", "content": f"ASK-{number}"}]}
            for number, role in enumerate([1, 1, 2])
        ]
        try:
            return await asyncio.gather(
                *(questions.send(r, Clock(), bills.append) for r in requests)
            )
        finally:
            await questions.close()

    said = [reply["content"][0]["text"] for reply in asyncio.run(ask_all())]
    assert said == ["ROLE-1 ASK-0 yes", "ROLE-1 ASK-1 no", "ROLE-2 ASK-2 no"]
    assert len(bills) == 3
    users = [json.loads(request["metadata"]["user_id"]) for request in project.api.requests]
    first, second, third = (user["device_id"] for user in users)
    assert first == second != third


@pytest.mark.parametrize(
    "files",
    [
        {
            "membership": "0::/jobs/one\n",
            "jobs/memory.max": str(100 * MIB),
            "jobs/one/memory.max": "max",
            "jobs/cpu.max": "max 100000",
            "jobs/one/cpu.max": "50000 100000",
        },
        {
            "membership": "2:cpu,cpuacct:/docker/one\n1:memory:/docker/one\n",
            "memory/memory.limit_in_bytes": str(100 * MIB),
            "cpu,cpuacct/cpu.cfs_quota_us": "50000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
    ],
    ids=["v2", "v1"],
)
def test_capacity_follows_a_containers_limits(tmp_path, files):
    write_tree(tmp_path, files)
    assert capacity.cores(tmp_path, tmp_path / "membership") == 1
    assert capacity.memory(tmp_path, tmp_path / "membership") == 100 * MIB


def test_claude_code_stops_spending_when_pytest_is_killed(project):
    project.write(on_start(f"echo $CLAUDE_PID > {project.top}/pid"))
    project.case(max_turns=50)
    project.says(call("Glob", pattern="*") | {"delay": 0.5})
    options = ["--eval-engine=claude-code", "--eval-runs=1", "--eval-ablation=none"]
    with project.start("pytest", f"--plugin-eval={project.root}", *options) as process:
        until(lambda: project.api.requests)
        claude = psutil.Process(int((project.top / "pid").read_text()))
        process.kill()
    until(lambda: not claude.is_running() or claude.status() == psutil.STATUS_ZOMBIE)
    assert len(project.api.requests) < 50
