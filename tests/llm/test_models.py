"""The choice of model, prices, and the judges' votes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_plugineval.graders.verdict_words import read_vote
from pytest_plugineval.llm import models
from pytest_plugineval.llm.prices import price
from pytest_plugineval.llm.stream import StreamedReply
from pytest_plugineval.results.document import GraderResult
from pytest_plugineval.results.scoring import meets, run_score
from tests.harness import JUDGED


def test_aliases_and_their_variables():
    assert models.agent_model(None, {}) == models.ALIASES["sonnet"]
    assert models.agent_model(None, {"ANTHROPIC_MODEL": "opus[1m]"}) == models.ALIASES["opus"]
    assert models.judge_model(None, {"ANTHROPIC_MODEL": "opus"}) == models.ALIASES["haiku"]
    assert models.judge_model(None, {"ANTHROPIC_DEFAULT_HAIKU_MODEL": "small"}) == "small"
    assert models.judge_model(None, {"ANTHROPIC_SMALL_FAST_MODEL": "fast"}) == "fast"


@pytest.mark.parametrize(
    "model",
    [
        "claude-sonnet-4-5",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "claude-sonnet-4-5@20250929",
    ],
)
def test_prices_count_the_cache(model):
    usage = {
        "input_tokens": 1000,
        "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 1000,
    }
    assert price(model, usage | {"output_tokens": 1000}) == pytest.approx(
        0.003 + 0.0003 + 0.00375 + 0.015
    )


def test_a_search_has_a_fee():
    searches = {"server_tool_use": {"web_search_requests": 3}}
    assert price(models.ALIASES["sonnet"], searches) == pytest.approx(0.03)


def test_every_alias_has_a_price():
    assert all(price(model, {"output_tokens": 1}) for model in models.ALIASES.values())


def test_a_stream_keeps_thinking_whole_and_drops_a_call_that_was_cut_off():
    reply = StreamedReply(max_tokens=100)
    reply.take({"type": "message_start", "message": {"usage": {"input_tokens": 5}}})
    blocks = [{"type": "thinking", "thinking": ""}, {"type": "tool_use", "input": {}}]
    deltas = [
        [{"thinking": "a"}, {"thinking": "b"}, {"signature": "s"}],
        [{"partial_json": '{"a": "'}],
    ]
    for index, block in enumerate(blocks):
        reply.take({"type": "content_block_start", "content_block": block})
        for delta in deltas[index]:
            reply.take({"type": "content_block_delta", "index": index, "delta": delta})
    usage = {"input_tokens": None, "output_tokens": 9}
    reply.take({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": usage})
    message = reply.finished()
    assert message["content"] == [{"type": "thinking", "thinking": "ab", "signature": "s"}]
    assert message["usage"] == {"input_tokens": 5, "output_tokens": 9}


@pytest.mark.parametrize(
    ("votes", "calls"), [(["PASS"], 2), (["FAIL"], 2), (["PASS", "FAIL", "PASS"], 3)]
)
def test_two_votes_go_together_and_a_third_only_on_a_split(project, votes, calls):
    project.case(graders=[JUDGED])
    project.script(
        {"has": ["RUBRIC"], "cycle": [{"text": v, "delay": 0.3} for v in votes]}, {"turns": ["x"]}
    )
    run = project.one()
    assert (len(project.judge_requests), project.api.stats["peak"]) == (calls, 2)
    assert run.passed == (votes[0] == "PASS")


@given(
    st.text(), st.sampled_from(["{}", "**{}**", "## {}.", "<b>{}</b>", " `{}`\n\n"]), st.booleans()
)
def test_the_last_bare_line_is_the_vote_whatever_precedes_it(reason, markup, passes):
    assert read_vote(f"{reason}\n{markup.format('PASS' if passes else 'FAIL')}") == passes


WEIGHTS = st.floats(1e-300, 1e308)


@given(st.lists(st.tuples(st.floats(0, 1), WEIGHTS, st.booleans()), min_size=1, max_size=8))
def test_a_runs_score_lies_between_its_scored_graders(rows):
    graders = [
        GraderResult(name="g", passed=s == 1, explanation="", score=s, weight=w, scored=scored)
        for s, w, scored in rows
    ]
    counted = [g.score for g in graders if g.scored]
    score = run_score(graders)
    assert (score is None) == (not counted)
    assert score is None or (meets(score, min(counted)) and meets(max(counted), score))


def test_progress_says_why_nothing_moves(project, monkeypatch):
    monkeypatch.setattr("pytest_plugineval.llm.client.STUCK_SECONDS", 0)
    project.case()
    project.script({"cycle": [{"status": 500}, "ZORB"]})
    seen = []
    assert project.one(on_progress=lambda progress: seen.append(progress.trouble)).passed
    assert ("API error 500: scripted failure" in seen, seen[-1]) == (True, None)
