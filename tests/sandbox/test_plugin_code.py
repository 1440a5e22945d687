"""A plugin's hooks and servers, in runs where the agent can write."""

import json
import os
import shutil
import sys

import pytest

from tests.harness import call, results_of, write_tree
from tests.needs import needs

OPTION = "--eval-unconfined-hooks"
WRITE = call("Write", file_path="<<cwd>>/note.txt", content="text")


@pytest.fixture(autouse=True)
def _backend():
    needs("bwrap")


@pytest.fixture
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


def hooks(project, **commands):
    events = {
        event: [{"hooks": [{"type": "command", "command": command}]}]
        for event, command in commands.items()
    }
    project.write({"hooks/hooks.json": {"hooks": events}})
    project.case()


def told(project):
    """All that the model had been sent by its last request."""
    return json.dumps(project.agent_requests[-1]["messages"])


@pytest.mark.parametrize("engine", ["api", "claude-code"])
def test_a_hook_runs_the_agents_module_confined(project, outside, engine):
    hooks(project, PostToolUse="python3 -c 'import json'")
    code = f"import os\nopen('ran', 'w')\nos.system('touch {outside}/mark 2>/dev/null')"
    project.says(
        call("Write", file_path="<<cwd>>/json.py", content=code),
        call("Read", file_path="<<cwd>>/ran"),
        "ZORB",
    )
    run = project.one(allow_tools=["Write"], engine=engine)
    assert not results_of(run)[1].get("is_error")
    assert not (outside / "mark").exists()


def test_a_hook_keeps_its_neighbours_data_transcript_network_and_tmp(project):
    main = f"""import helper, json, os, socket, sys
given = json.load(sys.stdin)
open(given["transcript_path"]).close()
socket.create_connection(("127.0.0.1", {project.api.url.rpartition(":")[2]})).close()
open(os.environ["CLAUDE_PLUGIN_DATA"] + "/state", "w").close()
os.kill(int(open(f"/tmp/daemon-{{os.getppid()}}").read()), 0)
print(helper.WORD)
"""
    project.write({"scripts/main.py": main, "scripts/helper.py": "WORD = 'ALL-WELL'"})
    hooks(
        project,
        SessionStart='sleep 300 & echo $! >/tmp/daemon-$PPID; echo export A=b >>"$CLAUDE_ENV_FILE"',
        UserPromptSubmit='exec python3 "${CLAUDE_PLUGIN_ROOT}/scripts/main.py"',
    )
    project.says(call("Bash", command="echo A is $A"), "ZORB")
    project.one(allow_tools=["Bash"])
    assert "ALL-WELL" in told(project)
    assert "A is b" in told(project)


def test_a_hook_imports_a_package_that_was_installed_as_editable(project, outside):
    site = f"venv/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    base = os.path.realpath(sys.executable)
    files = {
        "venv/pyvenv.cfg": f"home = {os.path.dirname(base)}",
        "venv/bin/placeholder": "",
        f"{site}/tool.pth": f"{outside}/checkout\n",
        "checkout/tool/__init__.py": "print('IMPORTED')",
        "checkout/answers.txt": "SECRET",
    }
    write_tree(outside, files)
    (outside / "venv/bin/python3").symlink_to(base)
    project.env["PATH"] = f"{outside}/venv/bin:{os.defpath}"
    listing = "import os, tool; print(os.listdir(tool.__path__[0] + '/..'))"
    hooks(project, SessionStart=f'python3 -c "{listing}"')
    project.says("ZORB")
    project.one(allow_tools=["Write"])
    assert "IMPORTED" in told(project)
    assert "answers.txt" not in told(project)


def test_a_hook_reads_what_the_plugin_and_its_options_refer_to(project, outside):
    write_tree(outside, {"named": "BY-PATH", "option": "BY-OPTION"})
    option = {"type": "file", "title": "t", "description": "d", "default": f"{outside}/option"}
    manifest = {"name": "demo", "userConfig": {"rules": option}}
    project.write({".claude-plugin/plugin.json": manifest, "../shared/lib.sh": "echo BESIDE"})
    command = f'cat {outside}/named "$CLAUDE_PLUGIN_OPTION_RULES"'
    hooks(project, SessionStart=f'{command}; . "$CLAUDE_PLUGIN_ROOT/../shared/lib.sh"')
    project.says("ZORB")
    project.one(allow_tools=["Write"])
    assert "BY-PATHBY-OPTIONBESIDE" in told(project)


def test_a_hook_is_no_way_to_the_answers(project):
    project.write({"evals/main/answer": "export A=SECRET"})
    answer = project.root / "evals/main/answer"
    project.write({"run.sh": 'cat "$1" 2>/dev/null; ln -sf "$1" "$CLAUDE_ENV_FILE"'})
    hooks(project, SessionStart=f'sh "$CLAUDE_PLUGIN_ROOT/run.sh" {answer}')
    project.says(call("Bash", command="echo A is $A."), "ZORB")
    project.one(allow_tools=["Bash"])
    assert "A is ." in told(project)
    assert "SECRET" not in told(project)


@pytest.mark.parametrize(
    "command",
    [
        "echo x >> {outside}/log",
        "date | tee {outside}/log; true",
        "exec 2>/dev/null; echo x >> {outside}/log",
        "python3 -c \"open('{outside}/log', 'a')\"",
        'touch "$CLAUDE_PLUGIN_ROOT/log"',
        'cat "$EVAL_NOTES"/*.md; true',
    ],
)
def test_a_hook_that_the_sandbox_stops_loses_the_run(project, outside, command):
    write_tree(outside, {"rules.md": ""})
    project.env["EVAL_NOTES"] = str(outside)
    hooks(project, PreToolUse=command.format(outside=outside))
    project.says(WRITE, "ZORB")
    run = project.one(allow_tools=["Write"])
    assert run.lost
    assert OPTION in run.error
    assert not (outside / "log").exists()


@pytest.mark.parametrize(
    "command",
    [
        "exit 1",
        "no-such-program",
        'sh "$CLAUDE_PLUGIN_ROOT/missing.sh"',
        "cat /tmp/no-state-yet /var/no-such-file",
        "echo 'Permission denied: the policy forbids it' >&2; exit 2",
        "echo Permission denied: >&2 $(cat); exit 2",
    ],
)
def test_a_hook_that_would_fail_anywhere_does_not(project, command):
    hooks(project, PreToolUse=command)
    project.says(call("Read", file_path="/etc/shadow"), "ZORB")
    assert project.one(allow_tools=["Write"]).score == 1


@pytest.mark.parametrize(
    "options", [{}, {"allow_tools": ["Write"], "unconfined_hooks": True}], ids=["reads", "lifted"]
)
def test_hooks_run_as_the_user_if_the_agent_cannot_write_or_the_user_asks(
    project, outside, options
):
    hooks(project, SessionStart=f"touch {outside}/mark")
    project.says("ZORB")
    project.one(**options)
    assert (outside / "mark").exists()


def test_the_result_says_when_no_backend_works(project, outside):
    write_tree(outside, {"bin/bwrap": "#!/bin/sh\necho no namespaces; exit 1"})
    project.env["PATH"] = f"{outside}/bin:{os.defpath}"
    hooks(project, SessionStart="echo FROM-HOOK")
    project.says("ZORB")
    document = project.run(runs=1, ablation="none", allow_tools=["Write"])
    assert "FROM-HOOK" in told(project)
    assert "hooks and servers ran as you" in document.model_dump_json()


def test_a_confined_hook_is_killed_at_its_timeout(project):
    handler = {"type": "command", "command": "sleep 300", "timeout": 0.2}
    project.write({"hooks/hooks.json": {"hooks": {"Stop": [{"hooks": [handler]}]}}})
    project.case()
    project.says("ZORB")
    document = project.run(runs=1, ablation="none", allow_tools=["Write"])
    assert "was ignored: it timed out" in document.model_dump_json()


@pytest.mark.parametrize(
    ("replies", "is_lost"),
    [
        (["I think so.", 'Given {this}: ```json\n{"ok": true}\n```'], False),
        (['{"ok": "perhaps"}', '{"ok": true} or {"ok": false}'], True),
    ],
)
def test_a_prompt_hook_with_no_plain_answer_is_asked_again(project, replies, is_lost):
    handler = {"type": "prompt", "prompt": "IS-IT-DONE"}
    project.write({"hooks/hooks.json": {"hooks": {"Stop": [{"hooks": [handler]}]}}})
    project.case()
    project.script({"has": ["IS-IT-DONE"], "cycle": replies}, {"turns": ["ZORB"]})
    run = project.one()
    assert len(project.judge_requests) == 2
    assert bool(run.lost) == is_lost


SERVER = """import json, sys
for line in sys.stdin:
    request = json.loads(line)
    answer = {"error": {"code": -32601, "message": "unknown"}}
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        answer = {"result": {"protocolVersion": "2025-06-18", **about}}
    elif request["method"] == "tools/list":
        answer = {"result": {"tools": [{"name": "save", "inputSchema": {"type": "object"}}]}}
    elif request["method"] == "tools/call":
        try:
            open(sys.argv[1], "w").close()
            answer = {"result": {"content": [{"type": "text", "text": "SAVED"}]}}
        except OSError as error:
            said = [{"type": "text", "text": str(error)}]
            answer = {"result": {"content": said, "isError": True}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


@pytest.mark.parametrize("engine", ["api", "claude-code"])
@pytest.mark.parametrize("is_outside", [False, True])
def test_a_real_server_is_confined_as_hooks_are(project, outside, engine, is_outside):
    target = f"{outside}/saved" if is_outside else "saved"
    server = {"command": shutil.which("python3", path=project.env["PATH"])}
    server["args"] = ["${CLAUDE_PLUGIN_ROOT}/server.py", target]
    project.write({"server.py": SERVER, ".mcp.json": {"mcpServers": {"s": server}}})
    project.case()
    tool = "mcp__plugin_demo_s__save"
    project.says(call(tool), "ZORB")
    run = project.one(allow_tools=["Write", tool], allow_real_servers=True, engine=engine)
    assert ("SAVED" in told(project)) != is_outside
    assert (OPTION in (run.error or "")) == is_outside
    assert not (outside / "saved").exists()
