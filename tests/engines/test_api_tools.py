"""The api engine's tools, hooks and MCP servers, beyond what the scenarios cover."""

import http.server
import json
import socket
import subprocess
import sys
import threading
import time

import psutil
import pytest

from tests.harness import KEY, WORD, call, results_of, until
from tests.needs import needs

SEED = """
mkdir -p src/deep build; printf 'one\\nTwo\\nthree\\ntwo two\\nfive\\n' > src/a.py
echo two > src/deep/b.txt; echo two > build/c.py; echo two > .hidden; echo 'build/' > .gitignore
echo '*.log' > src/.gitignore; echo two > src/x.log; printf 'two\\0' > blob
touch -t 200001010000 src/a.py; touch -t 200101010000 .hidden
"""


def answers(project, *calls, seed="", case=None, **options):
    """What each call returned; an error starts with `!`."""
    project.case(context={"scaffold_script": "seed.sh"}, **case or {})
    project.write({"evals/main/seed.sh": seed})
    project.api.rules = [
        *project.api.rules,
        {"prompt": "ASK", "turns": [{"calls": list(calls)}, "ZORB"]},
    ]
    run = project.one(scaffold=True, **options)
    assert run.passed, run.error
    assert not project.api.stats["malformed"]
    return ["!" * r.get("is_error", 0) + text(r["content"]) for r in results_of(run)]


def text(content):
    return (
        content if isinstance(content, str) else "".join(b.get("text", b["type"]) for b in content)
    )


def hooks(project, **events):
    found = {event: [{"hooks": [handler]}] for event, handler in events.items()}
    project.write({"hooks/hooks.json": {"hooks": found}})


def command(line, **more):
    return {"type": "command", "command": line} | more


IN_FILE = {"path": "src/a.py", "output_mode": "content"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "Found 3 files\nsrc/deep/b.txt\n.hidden\nsrc/a.py"),
        ({"type": "py"}, "Found 1 file\nsrc/a.py"),
        ({"glob": "*.{txt,md}", "output_mode": "content"}, "src/deep/b.txt:1:two"),
        (
            {"path": "src", "output_mode": "count", "-i": True},
            "src/a.py:2\nsrc/deep/b.txt:1\n\n3 in all, in 2 files",
        ),
        (IN_FILE | {"-n": False}, "two two"),
        (IN_FILE | {"-o": True}, "4:two\n4:two"),
        (IN_FILE | {"-B": 1, "-A": 5}, "3-three\n4:two two\n5-five"),
        (IN_FILE | {"pattern": "one|five", "-C": 1}, "1:one\n2-Two\n--\n4-two two\n5:five"),
        (IN_FILE | {"pattern": r"one\sTwo"}, "Nothing matches."),
        (IN_FILE | {"pattern": "one.Two", "multiline": True}, "1:one\n2:Two"),
        (
            IN_FILE | {"pattern": "^", "offset": 3, "head_limit": 1},
            "4:two two\n(there is more; raise offset to see it)",
        ),
        ({"pattern": "(?=a)"}, "!The pattern may not use look-around or backreferences."),
    ],
)
def test_grep(project, given, expected):
    assert answers(project, call("Grep", **{"pattern": "two"} | given), seed=SEED) == [expected]


def test_a_backtracking_grep_is_a_tool_error(project, monkeypatch):
    monkeypatch.setattr("pytest_plugineval.engines.api.tools.patterns.SECONDS", 0.2)
    (answer,) = answers(project, call("Grep", pattern="(a|aa)+$"), seed=f"echo {'a' * 90}b > a")
    assert answer.startswith("!The search took over")


def test_links_and_dots_lead_nowhere_that_is_off_limits(project, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("SECRET")
    seed = f"ln -s {secret} file; ln -s {tmp_path} folder; "
    seed += f"ln -s {project.root}/evals cases; ln -s loop loop; mkfifo pipe"
    refused = [
        *(
            call("Read", file_path=path)
            for path in ("file", "folder/secret", "cases/main/case.yaml")
        ),
        *(call("Read", file_path=path) for path in ("loop", "pipe", "../../../x", "a\0b")),
        *(
            call("Write", file_path=path, content="")
            for path in ("file", "folder/new", "pipe", "../x")
        ),
        *(
            call("Write", file_path=path, content="")
            for path in (".git/config", "a/.claude/x", ".mcp.json")
        ),
        call("Glob", pattern=f"{tmp_path}/*"),
        call("Glob", pattern="../../../../*"),
        call("Grep", pattern=".", path=str(project.root)),
    ]
    found = answers(
        project,
        *refused,
        call("Grep", pattern="SECRET"),
        seed=seed,
        allow_tools="Write",
        case={"allowed_tools": ["Read"]},
    )
    assert [each[0] for each in found] == ["!"] * len(refused) + ["N"]
    assert (secret.read_text(), (tmp_path / "new").exists()) == ("SECRET", False)


def test_a_read_grant_opens_a_path_but_never_the_cases(project):
    project.write({"../data/a.txt": "DATA"})
    calls = [
        call("Read", file_path=f"{project.top}/{p}")
        for p in ("data/a.txt", "demo/evals/main/case.yaml")
    ]
    found = answers(project, *calls, allow_tools=f"Read(/{project.top}/**)")
    assert (found[0], found[1][0]) == ("1\tDATA", "!")


def test_a_large_file_needs_a_window(project):
    calls = [call("Read", file_path="big"), call("Read", file_path="big", offset=99_999, limit=1)]
    whole, window = answers(project, *calls, seed="seq 100000 > big")
    assert (whole[0], window) == ("!", "99999\t99999")


def test_notebook_edit(project):
    cells = [
        {"id": "a", "cell_type": "code", "source": "1", "outputs": [1]},
        {"id": "b", "cell_type": "code"},
    ]
    notebook = json.dumps({"nbformat": 4, "nbformat_minor": 5, "cells": cells})
    edits = [
        {"cell_id": "a", "new_source": "2"},
        {"cell_id": "a", "new_source": "# Title", "edit_mode": "insert", "cell_type": "markdown"},
        {"cell_id": "cell-2", "new_source": "", "edit_mode": "delete"},
        {"cell_id": "none", "new_source": ""},
    ]
    calls = [call("NotebookEdit", notebook_path="n.ipynb", **edit) for edit in edits]
    *_, unknown, shown = answers(
        project,
        *calls,
        call("Read", file_path="n.ipynb"),
        seed=f"echo '{notebook}' > n.ipynb",
        allow_tools="Edit",
    )
    first, second = json.loads("".join(line.split("\t")[1] for line in shown.split("\n")))["cells"]
    assert (first["source"], first["outputs"], second["source"], unknown[0]) == (
        "2",
        [],
        "# Title",
        "!",
    )


def test_only_listed_tools_and_a_disallowed_pattern(project):
    case = {"allowed_tools": ["Glob"], "disallowed_tools": ["Bash(rm *)"]}
    calls = [call("Bash", command=line) for line in ("true && rm -f a", "echo fine")]
    found = answers(
        project, *calls, case=case, only_listed_tools=True, allow_tools="Bash", sandbox="off"
    )
    assert [tool["name"] for tool in project.api.requests[0]["tools"]] == ["Glob", "Bash"]
    assert (found[0][0], found[1]) == ("!", "fine")


def test_bash_long_endless_slow_and_background_commands(project):
    needs("bwrap", "git")
    hooks(project, SessionStart=command('echo "export WORD=okapi" >> "$CLAUDE_ENV_FILE"'))
    found = answers(
        project,
        call(
            "Bash",
            command="echo $WORD; touch a; git add a; git commit -qm first; git log --format=%s",
        ),
        call("Bash", command="seq 20000"),
        call("Bash", command="tail -n1 $TMPDIR/output-1.txt"),
        call("Bash", command="yes"),
        call("Bash", command="sleep 987", timeout=50),
        call("TaskStop", task_id="command-4"),
        call("Bash", command="sleep 987", run_in_background=True),
        allow_tools="Bash",
    )
    assert (found[0], found[2], found[5]) == ("okapi\nfirst", "20000", "Stopped command-4")
    assert found[1].startswith("The output is long")
    assert found[3].startswith("!The command was stopped")
    assert all("in the background" in found[at] for at in (4, 6))
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "987"]
    ]


def test_without_a_sandbox_shell_cases_are_setup_errors(project):
    project.case()
    project.write({"../bin/bwrap": "#!/bin/sh\nexit 1"})
    project.env["PATH"] = f"{project.top}/bin:/usr/bin:/bin"
    run = project.one(allow_tools="Bash")
    assert (run.lost, "--eval-sandbox off" in run.error, project.api.requests) == (
        "setup",
        True,
        [],
    )


def test_waiting_for_a_process_is_not_charged_to_the_timeout(project, monkeypatch):
    monkeypatch.setattr("pytest_plugineval.processes.run_processes.usable_cores", lambda: 1)
    project.case(timeout_seconds=2)
    hooks(project, SessionStart=command("sleep 0.3"))
    project.says("ZORB")
    started = time.monotonic()
    runs = project.run(runs=20, ablation="none").cases[0].arms["with"]
    assert time.monotonic() - started >= 3  # two at a time
    assert {run.error for run in runs} == {None}


@pytest.mark.parametrize("line", ["sleep 987", "yes"])
def test_a_hanging_or_endless_hook_ends_with_its_run(project, line):
    project.case(timeout_seconds=2)
    hooks(project, Stop=command(line))
    project.says("ZORB")
    run = project.one()
    assert (run.passed, bool(run.error)) == (True, line != "yes")
    assert not [
        p for p in psutil.Process().children(recursive=True) if p.name() in ("sleep", "yes")
    ]


def test_keep_temp_and_that_a_hook_sees_the_prompt_and_no_key(project):
    project.case()
    log = "cat $(grep -o '/[^\"]*transcript.jsonl')"
    hooks(project, Stop=command(f"{log} > seen; env >> seen"))
    project.says("ZORB")
    seen = f"{project.one(keep_temp=True).kept_temp}/home/work/seen"
    with open(seen) as file:
        content = file.read()
    assert ("ASK-main." in content, "ZORB" in content, KEY in content) == (True, True, False)


@pytest.mark.parametrize(("more", "requests"), [({}, 1), ({"continueOnBlock": True}, 2)])
def test_a_prompt_hook_blocks_and_on_pre_tool_use_ends_the_run(project, more, requests):
    project.case()
    hooks(project, PreToolUse={"type": "prompt", "prompt": "DECIDE $ARGUMENTS"} | more)
    decides = {
        "has": ["DECIDE", '"tool_name":"Glob"'],
        "cycle": ['{"ok": false, "reason": "NO-WAY"}'],
    }
    project.script(decides, {"turns": [call("Glob", pattern="*"), "ZORB"]})
    run = project.one()
    assert ("NO-WAY" in results_of(run)[0]["content"], run.error) == (True, None)
    assert len(project.agent_requests) == requests


def test_a_blocked_prompt_makes_no_request(project):
    project.case(
        graders=[
            WORD | {"pattern": "NO-WAY", "target": "trace"},
            WORD | {"name": "b", "pattern": "^$"},
        ]
    )
    hooks(project, UserPromptSubmit=command("echo NO-WAY >&2; exit 2"))
    run = project.one()
    assert (run.passed, run.error, project.api.requests) == (True, None, [])


def test_endings_that_are_still_graded(project):
    project.case(max_turns=1)
    endings = {
        "refused": {"text": "ZORB", "stop_reason": "refusal"},
        "max_turns": {"text": "ZORB"} | call("Glob", pattern="*"),
    }
    for word, reply in endings.items():
        project.says(reply)
        run = project.one()
        assert (run.passed, word in run.error, len(project.api.requests)) == (True, True, 1)


def test_the_conversation_only_grows_and_its_start_is_cached_across_runs(project):
    project.case()
    project.says(call("Glob", pattern="*"), "ZORB")
    project.run(runs=2, ablation="none", concurrency=1)
    first, second, third, _ = project.api.requests
    assert first["system"][0] == third["system"][0]
    assert "cache_control" in first["system"][0]
    assert first["messages"][0]["content"][-1].pop("cache_control")
    assert second["messages"][:1] == first["messages"]
    assert not {"temperature", "tool_choice"} & first.keys()


class Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.path)
        host = {"/near": "127.0.0.1", "/far": "localhost"}.get(self.path)
        self.send_response(302 if host else 200)
        self.send_header("location", f"http://{host}:{self.server.server_port}/page")
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(b"<h1>PAGE-TITLE</h1>")

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("grant", "path", "answer", "seen"),
    [
        ("WebFetch(domain:127.0.0.1)", "/near", "READ", ["/near", "/page"]),
        ("WebFetch(domain:127.0.0.1)", "/far", "localhost is not among", ["/far"]),
        ("WebFetch(domain:localhost)", "/page", "127.0.0.1 is not among", []),
        ("WebFetch", "/page", "127.0.0.1 is a private address", []),
    ],
)
def test_web_fetch_keeps_to_granted_domains_at_every_redirect(project, grant, path, answer, seen):
    with http.server.HTTPServer(("127.0.0.1", 0), Site) as site:
        site.seen = []
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        project.script({"has": ["PAGE-TITLE", "QUESTION"], "lacks": ["<h1>"], "cycle": ["READ"]})
        fetch = call(
            "WebFetch", url=f"http://127.0.0.1:{site.server_port}{path}", prompt="QUESTION"
        )
        (found,) = answers(project, fetch, allow_tools=grant)
        site.shutdown()
    assert found.removeprefix("!Permission to use WebFetch has been denied. ").startswith(answer)
    assert site.seen == seen


def test_web_search_asks_for_the_apis_server_tool(project):
    project.script({"offers": "web_search", "cycle": ["FOUND"]})
    search = call("WebSearch", query="okapi", allowed_domains=["example.com"])
    assert answers(project, search, allow_tools="WebSearch") == ["FOUND"]
    assert project.api.requests[1]["tools"][0]["allowed_domains"] == ["example.com"]


SERVER = '''
import os, sys
from mcp.server import MCPServer

server = MCPServer("real", instructions="SERVER-NOTES")

@server.tool()
def where(word: str) -> str:
    """Echoes."""
    return f"{word} {os.environ.get('COLOUR')} {os.environ.get('ANTHROPIC_API_KEY')} {os.getpid()}"

@server.tool()
def other() -> str:
    return "other"

if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
'''
REAL = "mcp__plugin_demo_real"


@pytest.mark.parametrize("option", [{"allow_real_servers": True}, {"mocks": "off"}])
def test_a_real_stdio_server(project, option):
    real = {"command": sys.executable, "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"]}
    servers = {"real": real | {"env": {"COLOUR": "${UNSET:-red}"}}, "dead": {"command": "false"}}
    project.write({"server.py": SERVER, ".mcp.json": servers, "evals/mocks/dead/get.md": "mocked"})
    calls = [
        call(f"{REAL}__where", word="hi"),
        call(f"{REAL}__other"),
        call("mcp__plugin_demo_dead__get"),
    ]
    where, ungranted, mocked = answers(project, *calls, allow_tools=f"{REAL}__where", **option)
    *words, pid = json.loads(where)["result"].split()
    assert (words, psutil.pid_exists(int(pid))) == (["hi", "red", "None"], False)
    assert f"--eval-allow-tools {REAL}__other" in ungranted
    assert (mocked == "mocked") == ("mocks" not in option)
    assert "SERVER-NOTES" in str(project.api.requests[0])


def test_a_real_http_server_and_a_hook_that_replaces_its_result(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = {"real": {"type": "http", "url": f"http://127.0.0.1:{port}/mcp"}}
    project.write({"server.py": SERVER, ".mcp.json": config})
    output = {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": "NEW"}}
    hooks(project, PostToolUse=command(f"echo '{json.dumps(output)}'", **{"if": f"{REAL}__where"}))

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [sys.executable, project.root / "server.py", str(port)], env=project.env
    ) as server:
        try:
            until(listening)
            calls = [call(f"{REAL}__other"), call(f"{REAL}__where", word="a")]
            shown = answers(project, *calls, allow_tools=REAL, mocks="off")
            assert shown == ['{"result":"other"}', "NEW"]
        finally:
            server.kill()


def test_a_hook_that_cannot_run_is_one_warning_and_nothing_that_a_grader_sees(project):
    project.write({"hook.sh": "#!/bin/sh\r\nexit 2\r\n"})
    hooks(project, Stop=command('"$CLAUDE_PLUGIN_ROOT/hook.sh"'))
    unseen = {"pattern": "hook.sh", "match": "not_contains", "target": "trace"}
    project.case(graders=[{"name": "unseen", "type": "regex"} | unseen])
    project.says("Done.")
    for document in (project.run(), project.run(reuse=True)):
        (warning,) = document.warnings
        assert (document.outcome, "Stop hook" in warning) == ("passed", True)
        assert "was ignored: it exited with code 12" in warning


def test_a_server_that_never_answers_loses_the_run_and_is_ended(project, monkeypatch):
    monkeypatch.setattr("pytest_plugineval.engines.api.servers.START_SECONDS", 0.3)
    project.write({".mcp.json": {"real": {"command": "sleep", "args": ["987"]}}})
    project.case()
    project.says("ZORB")
    run = project.one(mocks="off")
    assert run.lost == "setup"
    assert "plugin:demo:real gave no answer" in run.error
    assert not [p for p in psutil.Process().children(recursive=True) if p.name() == "sleep"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo 'no such module' >&2", "no such module"),
        ("exec yes", "Connection closed"),
        ("exec cat /dev/zero", "Connection closed"),
    ],
)
def test_a_server_that_fails_or_floods_is_left_out_with_its_reason(project, script, reason):
    project.write({".mcp.json": {"real": {"command": "sh", "args": ["-c", script]}}})
    project.case()
    project.says("ZORB")
    document = project.run(runs=1, ablation="none", mocks="off")
    assert (document.outcome, document.warnings[0].endswith(reason)) == ("passed", True)


def test_an_agent_mocks_recording_can_be_adopted(project):
    project.case()
    project.write({"evals/mocks/db/ask.md": "---\ntype: agent\n---\nPLAY"})
    rules = [
        {"has": ["PLAY"], "cycle": ["one", "two"]},
        {"turns": [call("mcp__db__ask")] * 2 + ["ZORB"]},
    ]
    project.script(*rules)
    project.one()
    assert "/evals/mocks/.replay/db/" in (project.out / "mock-recordings/ADOPT.txt").read_text()
    for path in (project.out / "mock-recordings/db").iterdir():
        project.write({f"evals/mocks/.replay/db/{path.name}": path.read_text()})
    project.script(*rules)
    run = project.one()
    assert [result["content"] for result in results_of(run)] == ["one", "two"]
    assert (run.mocks["calls"]["replay"], project.judge_requests) == ({"hits": 2, "misses": 0}, [])


def test_the_plugins_git_history_is_as_hidden_as_its_cases(project):
    needs("bwrap")
    project.write({".git/HEAD": "SECRET"})
    path = f"{project.root}/.git/HEAD"
    calls = [call("Read", file_path=path), call("Bash", command=f"cat {path}")]
    found = answers(project, *calls, case={"allowed_tools": ["Read"]}, allow_tools="Bash")
    assert [each[0] for each in found] == ["!", "!"]


DENY = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny"}}


@pytest.mark.parametrize(
    ("line", "first", "made"),
    [
        (f"echo '{json.dumps(DENY)}'; exit 1", True, False),
        ("""echo '{"continue": false}'""", False, True),
    ],
)
def test_a_hooks_json_counts_on_any_exit_and_an_ending_waits_for_the_calls(
    project, line, first, made
):
    project.case(graders=[{"name": "second", "type": "file_exists", "path": "b"}])
    hooks(project, PreToolUse=command(line))
    project.says({"calls": [call("Write", file_path=name, content="") for name in "ab"]}, "Done.")
    run = project.one(allow_tools="Write")
    assert (results_of(run)[0].get("is_error", False), run.passed) == (first, made)
    assert len(project.api.requests) == 1 + first


def test_a_group_of_cases_can_have_mocks(project):
    project.write({"evals/mocks/db/get.md": "suite", "evals/group/mocks/db/get.md": "ZORB"})
    project.case("group/inner")
    project.says(call("mcp__db__get"), "<<result>>")
    assert project.one().passed
