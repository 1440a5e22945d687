"""Claude Code's requests, which reach the API through the relay and the Runner's own client."""

import json
import socket
from urllib.parse import urlsplit

import psutil
import pytest

from tests.harness import JUDGED, KEY, WORD, call, results_of

ENGINE = {"engine": "claude-code"}
DELEGATE = call("Agent", description="d", prompt="SUB-TASK", run_in_background=False)
GLOB = call("Glob", pattern="*")


def claude_environments(project):
    """Of the Claude Code processes that the project's runs and judges have started."""
    seen = []

    def look(_):
        for child in psutil.Process().children(recursive=True):
            found = child.as_dict(["name", "environ"])
            if found["name"] == "claude" and found["environ"]:
                seen.append(found["environ"])

    project.api.refuse = look
    return seen


@pytest.mark.parametrize(
    "name", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]
)
def test_each_kind_of_key_serves_runs_and_judges_and_claude_code_never_holds_it(project, name):
    project.env[name] = project.env.pop("ANTHROPIC_API_KEY")
    project.env["HTTPS_PROXY"] = project.api.url  # whatever else is tried with it stays here
    project.env["NO_PROXY"] = "127.0.0.1"
    project.case(graders=[JUDGED])
    project.says("ZORB")
    environments = claude_environments(project)
    assert project.one(**ENGINE).score == 1
    assert environments
    assert KEY not in json.dumps(environments)
    assert all(KEY in head for head in project.api.heads)


def test_claude_codes_own_headers_and_the_workspace_reach_the_api(project):
    project.env["ANTHROPIC_WORKSPACE_ID"] = "wrkspc_one"
    project.env["ANTHROPIC_CUSTOM_HEADERS"] = "X-Team: otters"
    project.case()
    project.says("ZORB")
    project.one(**ENGINE)
    (head,) = (head.lower() for head in project.api.heads)
    assert "anthropic-workspace-id: wrkspc_one" in head
    assert "x-team: otters" in head
    assert "anthropic-beta: claude-code-" in head
    assert head.count("user-agent: claude-cli/") == head.count("user-agent:") == 1


@pytest.mark.parametrize(
    ("cloud", "key"),
    [("BEDROCK", "AWS_BEARER_TOKEN_BEDROCK"), ("FOUNDRY", "ANTHROPIC_FOUNDRY_API_KEY")],
)
def test_a_clouds_credentials_stay_outside_claude_code(project, cloud, key):
    project.env[key] = project.env.pop("ANTHROPIC_API_KEY")
    project.env |= {f"CLAUDE_CODE_USE_{cloud}": "1", "AWS_REGION": "us-east-1"}
    project.env |= {"AWS_EC2_METADATA_DISABLED": "true", "CLAUDE_CODE_MAX_RETRIES": "0"}
    for name in (f"ANTHROPIC_{cloud}_BASE_URL", "HTTPS_PROXY", "HTTP_PROXY"):
        project.env[name] = project.api.url
    project.env["NO_PROXY"] = "127.0.0.1"
    project.case()
    project.says(GLOB, "ZORB")
    environments = claude_environments(project)
    run = project.one(**ENGINE)
    assert (run.error, run.score) == (None, 1)
    assert all(KEY in head for head in project.api.heads)
    assert KEY not in json.dumps(environments)


def test_the_relay_spends_nothing_for_a_program_without_the_runs_token(project):
    project.case()
    project.says("ZORB")
    answers = []
    environments = claude_environments(project)
    look = project.api.refuse

    def knock(request):
        look(request)
        relay = urlsplit(environments[0]["ANTHROPIC_BASE_URL"])
        with socket.create_connection((relay.hostname, relay.port), timeout=30) as connection:
            connection.sendall(b"POST /v1/messages HTTP/1.1\r\ncontent-length: 2\r\n\r\n{}")
            answers.append(connection.recv(12))

    project.api.refuse = knock
    assert project.one(**ENGINE).score == 1
    assert answers == [b"HTTP/1.1 401"]


def test_a_subscriptions_judges_are_asked_apart_and_their_refusal_is_named(project):
    project.env["CLAUDE_CODE_OAUTH_TOKEN"] = project.env.pop("ANTHROPIC_API_KEY")
    project.case(graders=[JUDGED])
    refusal = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "category": "cyber"}}
    project.script({"has": ["RUBRIC"], "cycle": [{"status": 529}, refusal]}, {"turns": ["ZORB"]})
    run = project.one(**ENGINE)
    assert run.lost
    assert "category: cyber" in run.error
    assert all("claude-cli/" in head for head in project.api.heads)
    roles = {m["role"] for request in project.judge_requests for m in request["messages"]}
    assert "assistant" not in roles


def test_a_request_that_claude_code_can_mend_is_handed_back_to_it(project):
    project.write({"paper.pdf": b"%PDF-1.4\nnot really"})
    project.case(allowed_tools=["Read"])
    project.says(call("Read", file_path=str(project.root / "paper.pdf")), "ZORB")
    run = project.one(**ENGINE)
    assert project.api.faults
    assert (run.error, run.score) == (None, 1)


@pytest.mark.parametrize(
    ("summary", "lost"),
    [
        ("<summary>So far so good.</summary>", None),
        ({"stop_reason": "refusal"}, "api"),
        ({"status": 400}, "api"),
    ],
    ids=["answered", "refused", "failed"],
)
def test_a_full_context_is_compacted_or_loses_the_run(project, summary, lost):
    project.case()
    full = {"status": 400, "message": "prompt is too long: 1000001 tokens > 1000000 maximum"}
    project.script({"cycle": [GLOB, GLOB, full, "ZORB"]})

    def compacts(_):
        if "request-class: compaction" in project.api.heads[-1]:
            return {"text": summary} if isinstance(summary, str) else summary
        return None

    project.api.refuse = compacts
    run = project.one(**ENGINE)
    assert run.lost == lost
    assert lost or run.score == 1


def test_a_subagents_request_that_stays_refused_loses_the_run(project):
    project.case()
    project.script(
        {"prompt": "SUB-TASK", "turns": [{"status": 400}]}, {"turns": [DELEGATE, "ZORB"]}
    )
    assert project.one(**ENGINE).lost == "api"


def test_a_reply_that_breaks_off_never_reaches_the_trace_or_a_tool(project):
    project.case(graders=[WORD, WORD | {"name": "no", "pattern": "HALF", "target": "trace"}])
    project.script({"cycle": [{"text": "HALF", "cut": True} | GLOB, "ZORB"]})
    run = project.one(**ENGINE)
    assert [grader.passed for grader in run.graders] == [True, False]
    assert not results_of(run)
