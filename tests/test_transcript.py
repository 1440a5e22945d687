"""A run as its graders see it."""

import pytest

from pytest_plugineval.llm.prices import price
from pytest_plugineval.llm.steady_cost import steady_cost
from pytest_plugineval.transcript import Transcript, text_block

pytestmark = pytest.mark.quick

MODEL = "claude-sonnet-5-6"


def run(salt, usages, *, retries=0):
    """A call and an answer, with that salt in every id. A usage is tokens read and written."""
    transcript = Transcript()
    thinking = {"type": "thinking", "thinking": "", "signature": salt}
    use = {"type": "tool_use", "id": f"toolu_{salt}", "name": "Glob", "input": {"id": "mine"}}
    cost = 0
    for number, block in enumerate([use, text_block("Done.")]):
        for _ in range(retries):
            transcript.system("api_retry", error_status=429)
        read, written = usages[number]
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        cost += price(MODEL, usage)
        about = {"id": f"msg_{salt}{number}", "role": "assistant", "model": MODEL, "usage": usage}
        transcript.assistant(about | {"content": [thinking, block]})
        if block is use:
            transcript.user({"type": "tool_result", "tool_use_id": use["id"], "content": "a.py"})
    return transcript, cost


def test_retries_ids_and_the_cache_leave_no_mark():
    calm, calm_cost = run("A", [(0, 9000), (9000, 500)])
    rough, rough_cost = run("B", [(4000, 5000), (0, 9500)], retries=2)
    assert rough.for_graders().text == calm.for_graders().text
    assert rough_cost > calm_cost
    assert steady_cost(rough_cost, rough.lines) == pytest.approx(calm_cost)
    assert steady_cost(calm_cost, calm.lines) == calm_cost


def test_calls_keep_their_input_and_their_results():
    transcript, _ = run("A", [(0, 0), (0, 0)])
    (only,) = transcript.for_graders().tool_calls
    assert only.input == {"id": "mine"}
    assert only.result == "a.py"


def test_a_cut_off_text_is_not_joined_across_a_tool_call():
    transcript = Transcript()
    use = {"type": "tool_use", "id": "toolu_1", "name": "Glob", "input": {}}
    transcript.assistant({"content": [text_block("First")], "stop_reason": "max_tokens"})
    transcript.assistant({"content": [use], "stop_reason": "tool_use"})
    transcript.assistant({"content": [text_block("Last")], "stop_reason": "end_turn"})
    assert transcript.last_message == "Last"
