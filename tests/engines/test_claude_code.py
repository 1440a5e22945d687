"""What only the claude-code engine has to get right. The rest is in test_contract.py."""

import json
import sys

import psutil
import pytest

from pytest_plugineval.engines.claude_code import capacity
from pytest_plugineval.errors import UsageError
from pytest_plugineval.files import MIB
from tests.harness import call, results_of, until, write_tree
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
