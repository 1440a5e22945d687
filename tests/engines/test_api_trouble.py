"""Trouble with the API, a server or the machine is retried or loses the run. It is not graded."""

import base64
import http.server
import json
import socket
import sys
import threading

import pytest

from tests.engines.test_api_tools import REAL, answers
from tests.harness import WORD, call
from tests.test_media import picture

# Its first argument says what it does when asked for the newest revision.
SERVER = """
import json, sys

for line in sys.stdin:
    asked = json.loads(line)
    method = asked["method"]
    reply = {"error": {"code": -32601, "message": "unknown"}}
    if method == "server/discover" and sys.argv[1] == "exit":
        sys.exit(1)
    if method == "server/discover" and sys.argv[1] == "newest":
        reply = {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}}
    elif method == "initialize" and sys.argv[1] != "newest":
        about = {"serverInfo": {"name": "s", "version": "1"}, "capabilities": {"tools": {}}}
        reply = {"result": about | {"protocolVersion": "2025-06-18"}}
    elif method == "tools/list":
        odd = {"name": "odd", "inputSchema": {"type": "object", "properties": {"a b": {}}}}
        either = {"anyOf": [{"properties": {"content": {}}}, {"properties": {"isError": {}}}]}
        echo = {"name": "echo", "inputSchema": either | {"type": "object"}}
        reply = {"result": {"tools": [echo, odd, {"name": "untyped", "inputSchema": either}]}}
    elif method == "tools/call":
        reply = {"result": {"content": []} | asked["params"]["arguments"]}
    if "result" in reply and sys.argv[1] == "newest":
        reply["result"] |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"]} | reply), flush=True)
"""


def serve(project, kind="older"):
    real = {"command": sys.executable, "args": ["${CLAUDE_PLUGIN_ROOT}/server.py", kind]}
    project.write({"server.py": SERVER, ".mcp.json": {"real": real}})


def echoed(project, *results):
    calls = [call(f"{REAL}__echo", **result) for result in results]
    return answers(project, *calls, allow_tools=REAL, mocks="off")


def text(words):
    return {"type": "text", "text": words}


def image(data):
    return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(data).decode()}


def test_a_retry_changes_nothing_that_a_grader_sees(project):
    everything = {"name": "all", "type": "regex", "target": "trace", "match": "not_contains"}
    project.case(graders=[everything | {"pattern": "retry|usage|signature|_tokens"}])
    project.script({"cycle": [{"status": 529}, {"text": "half", "cut": True}, "Done."]})
    first = project.one()
    again = project.one(reuse=True)
    assert first.passed
    assert first.turns == 1
    assert again.reused
    assert again.passed


@pytest.mark.parametrize("kind", ["older", "newest", "exit"])
def test_a_server_of_any_revision_starts(project, kind, monkeypatch):
    monkeypatch.setattr("pytest_plugineval.engines.api.servers._older_servers", set())
    serve(project, kind)
    assert echoed(project, {"content": [text("hello")]}) == ["hello"]


def test_a_servers_results_are_checked_and_capped(project):
    serve(project)
    structured, long, tall, broken, many, error = echoed(
        project,
        {"content": [text("see the data")], "structuredContent": {"n": 1}},
        {"content": [text("word " * 9000)] * 4},
        {"content": [image(picture((90, 9000), "JPEG"))]},
        {"content": [image(picture()[:50])]},
        {"content": [image(picture())] * 30},
        {"content": [text("word " * 9000)], "isError": True},
    )
    assert structured == '{"n":1}'
    assert long.startswith("The output is long")
    assert tall == "image"
    assert "damaged" in broken
    assert many.endswith("(18 more attachments did not fit.)")
    assert len(error) < 11_000
    assert not project.api.faults


def test_a_tool_that_the_api_would_refuse_is_left_out_with_a_warning(project):
    serve(project)
    project.case()
    project.says(f"ZORB <<tool:{REAL}__echo>> <<tool:{REAL}__odd>>")
    document = project.run(runs=1, ablation="none", mocks="off")
    assert document.cases[0].arms["with"][0].final_message == "ZORB yes no"
    assert any("rename its parameter `a b`" in warning for warning in document.warnings)
    assert any("the tool untyped of" in warning for warning in document.warnings)


def test_a_mocks_long_answer_can_be_read_from_its_file(project):
    project.case()
    project.write({"evals/mocks/db/dump.md": "row\n" * 40_000 + "ZORB"})
    rest = call("Read", file_path=r"<<find:it is in (\S+)\. >>", offset=40_001)
    project.says(call("mcp__db__dump"), rest, "<<result>>")
    assert project.one().final_message == "40001\tZORB"


def test_a_run_whose_server_did_not_start_is_not_reused(project):
    project.write({".mcp.json": {"real": {"command": "false"}}})
    project.case()
    project.says("ZORB")
    assert project.one(mocks="off", reuse=True).passed
    assert not project.one(mocks="off", reuse=True).reused


def test_a_server_that_the_machine_cannot_start_loses_the_run(project):
    script = "echo 'Error: EMFILE: too many open files' >&2; exit 1"
    project.write({".mcp.json": {"real": {"command": "sh", "args": ["-c", script]}}})
    project.case()
    project.says("ZORB")
    assert project.one(mocks="off").lost == "setup"


class Flood(http.server.BaseHTTPRequestHandler):
    """An MCP server whose answer to a call never ends."""

    kind = ""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        about = {"serverInfo": {"name": "s", "version": "1"}, "capabilities": {"tools": {}}}
        results = {
            "initialize": about | {"protocolVersion": "2025-06-18"},
            "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
        }
        is_call = asked["method"] == "tools/call"
        self.send_response(200 if "id" in asked else 202)
        self.send_header("content-type", self.kind if is_call else "application/json")
        self.end_headers()
        try:
            while is_call:
                self.wfile.write(b"data: " + b"x" * 2**20)
            reply = {"id": asked.get("id"), "result": results.get(asked["method"], {})}
            self.wfile.write(json.dumps(reply | {"jsonrpc": "2.0"}).encode())
        except OSError:
            pass

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
def test_an_http_servers_endless_answer_is_a_tool_error(project, kind):
    handler = type("Handler", (Flood,), {"kind": kind})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp"
        project.write({".mcp.json": {"real": {"type": "http", "url": url}}})
        try:
            shown = echoed(project, {})
        finally:
            server.shutdown()
    assert shown[0].startswith("!The server failed")
    assert "16 MB" in shown[0] or str(16 * 2**20) in shown[0]


def searched(content, **more):
    use = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    result = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": content}
    return {"blocks": [use, result]} | more


def failed(code):
    return searched({"type": "web_search_tool_result_error", "error_code": code})


FOUND = [{"type": "web_search_result", "title": "Title", "url": "https://example.com"}]


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([failed("unavailable"), searched(FOUND)], "- Title: https://example.com"),
        ([searched(FOUND, stop_reason="pause_turn"), "End."], "End.\n- Title: https://example.com"),
        ([failed("query_too_long")], "!Web search error: query_too_long"),
        ([searched([])], "Nothing was found."),
    ],
)
def test_a_search_is_carried_on_tried_again_or_a_tool_error(
    project, monkeypatch, replies, expected
):
    monkeypatch.setattr("pytest_plugineval.engines.api.tools.web.RETRY_WAITS", (0, 0))
    project.script({"offers": "web_search", "cycle": replies})
    assert answers(project, call("WebSearch", query="zorb"), allow_tools="WebSearch") == [expected]


def test_a_search_that_stays_unavailable_loses_the_run(project, monkeypatch):
    monkeypatch.setattr("pytest_plugineval.engines.api.tools.web.RETRY_WAITS", (0, 0))
    project.case(graders=[WORD])
    search = {"offers": "web_search", "cycle": [failed("too_many_requests")]}
    project.script(search, {"turns": [call("WebSearch", query="zorb"), "ZORB"]})
    assert project.one(allow_tools="WebSearch").lost == "api"


def test_no_glob_or_ignore_rule_runs_for_ever(project, monkeypatch):
    monkeypatch.setattr("pytest_plugineval.engines.api.tools.patterns.SECONDS", 0.1)
    slow = "*a" * 14 + "*[bc]"
    seed = f"touch {'a' * 200}; echo '{slow}' > .gitignore"
    shown = answers(project, call("Glob", pattern=slow), call("Grep", pattern="zorb"), seed=seed)
    # The library sees through some such patterns, and is stopped on the others.
    endings = ("!The search took over 0.1 s.", "No file fits.", "Nothing matches.")
    assert all(each.startswith(endings) for each in shown)


class Site(http.server.BaseHTTPRequestHandler):
    """Answers with each of its server's `statuses` in turn."""

    def do_GET(self):
        self.send_response(self.server.statuses.pop(0))
        self.end_headers()
        self.wfile.write(b"PAGE-TEXT")

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("statuses", "expected"), [([503, 200], "READ"), ([503, 503], "503."), ([404], "404.")]
)
def test_a_fetch_that_may_pass_is_tried_again(project, monkeypatch, statuses, expected):
    monkeypatch.setattr("pytest_plugineval.engines.api.tools.web.RETRY_WAITS", (0, 0))
    project.script({"has": ["PAGE-TEXT"], "cycle": ["READ"]})
    with http.server.HTTPServer(("127.0.0.1", 0), Site) as site:
        site.statuses = list(statuses)
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        fetch = call("WebFetch", url=f"http://127.0.0.1:{site.server_port}/", prompt="?")
        try:
            (shown,) = answers(project, fetch, allow_tools="WebFetch(domain:127.0.0.1)")
        finally:
            site.shutdown()
    assert shown.endswith(expected)
    assert not site.statuses


@pytest.mark.parametrize(("code", "lost"), [(socket.EAI_AGAIN, "setup"), (socket.EAI_NONAME, None)])
def test_a_fetch_with_no_name_service_loses_the_run(project, monkeypatch, code, lost):
    async def look_up(*_):
        raise socket.gaierror(code, "scripted")

    monkeypatch.setattr("pytest_plugineval.engines.api.tools.web.RETRY_WAITS", (0, 0))
    monkeypatch.setattr("pytest_plugineval.engines.api.tools.web._check", look_up)
    project.case()
    project.says(call("WebFetch", url="http://127.0.0.1/", prompt="?"), "ZORB")
    assert project.one(allow_tools="WebFetch").lost == lost
