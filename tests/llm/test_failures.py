"""Trouble at the API is retried, or loses the run, or stops the suite. It is never scored."""

import errno
import socket

import pytest

from pytest_plugineval.llm import client
from pytest_plugineval.llm.failures import AttemptFailed
from pytest_plugineval.llm.messages_api import _retry_after
from pytest_plugineval.llm.stream import THOUGHT_TOKENS_PER_SECOND, StreamedReply
from tests.harness import JUDGED, PASSING_JUDGE, WORD, call

NEVER_FIRES = {"name": "quiet", "type": "tool_used", "tool": "Skill", "max": 0}
MONTHLY_CAP = {"status": 429, "details": {"error_code": "enforced_spend_limit_reached"}}
ACCOUNT_ERRORS = {
    "credit": {"status": 400, "message": "Your credit balance is too low."},
    "limit": {"status": 400, "message": "You have reached your specified API usage limits."},
    "workspace limit": {
        "status": 400,
        "message": "You have reached your specified workspace API usage limits.",
    },
    "monthly cap": MONTHLY_CAP,
    "billing": {"status": 402},
    "workspace": {"status": 400, "message": "anthropic-workspace-id is required."},
}


@pytest.fixture
def impatient(monkeypatch):
    """Shortens the waits for a reply, and those between retries."""
    monkeypatch.setattr(client, "FIRST_BLOCK_SECONDS", 0.3)
    monkeypatch.setattr(client, "SILENCE_SECONDS", 0.4)
    monkeypatch.setattr(client, "_delay", lambda _: 0.01)


def runs_of(document):
    return [run for case in document.cases for arm in case.arms.values() for run in arm]


@pytest.mark.parametrize("stall", ["delay", "pings"])
def test_a_request_that_is_never_answered_is_sent_three_times_and_paid_for(
    project, impatient, stall
):
    project.case(graders=[NEVER_FIRES])
    project.says({"text": "ZORB", stall: 900})
    document = project.run(runs=1, ablation="none")
    (run,) = runs_of(document)
    assert run.lost == "api"
    assert "nothing came for 1.2 s" in run.error
    assert len(project.api.requests) == 3
    assert document.cost_usd > 0


def test_the_time_before_the_first_block_is_not_the_runs(project):
    project.case(timeout_seconds=2)
    project.says(*[call("Glob", pattern="*") | {"pings": 0.75}] * 3, "ZORB")
    run = project.one()
    assert run.error is None
    assert run.passed


def test_a_dead_connection_in_mid_reply_is_retried(project, impatient):
    project.case()
    project.script({"cycle": [{"text": "lost", "hang": 900}, "ZORB", "ZORB"]})
    assert project.one().passed


def test_a_judge_that_stalls_after_its_first_block_is_asked_again(project):
    project.case(graders=[JUDGED], timeout_seconds=1)
    votes = [{"text": "FAIL", "hang": 900}, *["PASS"] * 5]
    project.script({"has": ["RUBRIC"], "cycle": votes}, {"turns": ["ZORB"]})
    assert project.one().passed


@pytest.mark.parametrize("kind", ACCOUNT_ERRORS)
def test_an_account_error_in_mid_pass_stops_the_suite_with_one_message(project, kind):
    project.case()
    project.says(call("Glob", pattern="*"), "ZORB")
    project.api.refuse = lambda _: project.api.stats["requests"] >= 6 and ACCOUNT_ERRORS[kind]
    document = project.run(runs=20, ablation="none", concurrency=2)
    assert document.outcome == "partial"
    assert document.partial_reason == "auth_failed"
    assert sum(bool(run.error) for run in runs_of(document)) == 1
    assert len(project.api.requests) <= 8


def test_a_judge_of_doubtful_name_is_tried_before_any_run_is_paid_for(project):
    project.case(graders=[JUDGED])
    project.says("ZORB")
    document = project.run(runs=10, judge_model="claude-3-5-haiku-20241022")
    assert len(project.api.requests) == 1
    assert all("--eval-judge-model" in run.error for run in runs_of(document))


def test_a_judge_that_is_gone_stops_only_the_runs_that_need_it(project):
    project.case("judged", [JUDGED])
    project.case("plain", [WORD])
    project.script({"has": ["RUBRIC"], "cycle": [{"status": 404}]}, {"turns": ["ZORB"]})
    judged, plain = project.run(runs=5, ablation="none", concurrency=1).cases
    assert [run.lost for run in judged.arms["with"]] == ["api"] * 5
    assert plain.passed
    assert len(project.agent_requests) == 1 + 5


def test_a_retry_after_is_waited_out_although_the_timeout_is_shorter(project):
    project.case(timeout_seconds=1)
    project.script({"cycle": [{"status": 429, "retry_after": 1.2}] * 2 + ["ZORB"] * 9})
    assert project.one().passed


def test_a_retry_after_of_an_hour_loses_the_run_at_once(project):
    project.case()
    project.says({"status": 429, "retry_after": 3600})
    assert project.one().lost == "api"
    assert len(project.api.requests) == 1


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("", 0), ("-3", 0), ("nan", 0), ("inf", 0), ("Wed, 21 Oct 2015 07:28:00 GMT", 0)],
)
def test_a_retry_after_is_never_an_endless_or_negative_wait(header, seconds):
    assert _retry_after(header) == seconds


def test_running_out_of_files_is_the_machines_trouble(project, impatient, monkeypatch):
    class NoSockets(socket.socket):
        def connect(self, address):
            raise OSError(errno.EMFILE, "Too many open files")

    project.case()
    project.script(PASSING_JUDGE)
    monkeypatch.setattr(socket, "socket", NoSockets)
    run = project.one()
    assert run.lost == "setup"
    assert "ulimit -n" in run.error


@pytest.mark.parametrize(
    ("status", "detail", "kind"),
    [
        (400, "prompt is too long: 200001 tokens > 200000 maximum", "ContextFull"),
        (400, "Input is too long for requested model.", "ContextFull"),
        (413, "Request exceeds the maximum size", "ContextFull"),
        (400, "Could not process image", "BadRequest"),
        (400, "The provided model identifier is invalid.", "UnknownModel"),
        (404, "model: claude-x", "UnknownModel"),
        (500, "prompt is too long", "ApiError"),
    ],
)
def test_a_failure_has_the_type_by_which_an_engine_recovers(status, detail, kind):
    assert type(AttemptFailed(detail, status).as_error("")).__name__ == kind


def test_a_reply_that_breaks_off_is_billed_for_its_thinking_and_its_searches(monkeypatch):
    now = [0]
    monkeypatch.setattr("pytest_plugineval.llm.stream.time.monotonic", lambda: now[0])
    reply = StreamedReply(max_tokens=64_000)
    reply.take({"type": "message_start", "message": {"usage": {"output_tokens": 2}}})
    search = {"type": "server_tool_use", "name": "web_search"}
    reply.take({"type": "content_block_start", "content_block": search})
    reply.take({"type": "content_block_start", "content_block": {"type": "thinking"}})
    now[0] = 100
    assert reply.usage["output_tokens"] == 100 * THOUGHT_TOKENS_PER_SECOND
    assert reply.usage["server_tool_use"] == {"web_search_requests": 1}
    now[0] = 1_000_000
    assert reply.usage["output_tokens"] == 64_000


def test_a_reply_that_has_said_enough_can_be_ended_and_is_billed_for_what_it_said():
    reply = StreamedReply(max_tokens=64_000)
    reply.take({"type": "message_start", "message": {"usage": {"output_tokens": 2}}})
    reply.take({"type": "content_block_start", "content_block": {"type": "text", "text": ""}})
    reply.take({"type": "content_block_delta", "index": 0, "delta": {"text": "word" * 100}})
    assert not reply.has_said(401)
    assert reply.has_said(400)
    reply.cut_off()
    assert reply.finished()["stop_reason"] == "max_tokens"
    assert reply.usage["output_tokens"] == 100
