"""The table of models, against the requests that the real Claude Code makes."""

import json
import re

import pytest

from pytest_plugineval.llm import models
from tests.harness import call

pytest.importorskip("claude_agent_sdk")

ASKED = [(model, None) for model in [*models.MODELS, *models.ALIASES]] + [
    ("opusplan", None),
    ("best", None),
    ("claude-opus-4-1", None),
    ("claude-haiku-4-5-20251001", None),
    ("claude-sonnet-4-6[1m]", None),
    ("claude-opus-9", None),
    ("claude-haiku-4-5", "low"),
    ("claude-opus-4-5", "max"),
    ("claude-opus-4-6", "xhigh"),
    ("claude-opus-4-6", "max"),
    ("sonnet", "High"),
    ("sonnet", "med"),
    ("sonnet", "utmost"),
]


def fields_sent(project, engine):
    """By what each subagent asked for, the fields of its request."""
    calls = []
    for number, (model, effort) in enumerate(ASKED):
        head = f"name: a{number}\ndescription: d\nmodel: {model}\n"
        head += f"effort: {effort}\n" if effort else ""
        project.write({f"agents/a{number}.md": f"---\n{head}---\nAGENT-{number}.\n"})
        given = {"description": "d", "prompt": "sub", "run_in_background": False}
        calls.append(call("Agent", subagent_type=f"demo:a{number}", **given))
    turns = [{"calls": calls[start : start + 8]} for start in range(0, len(calls), 8)]
    project.case()
    project.script({"prompt": "ASK-main", "turns": [*turns, "ZORB"]}, {"turns": ["Done."]})
    assert project.one(engine=engine).passed
    sent = {}
    for request in project.api.requests:
        for number in re.findall(r"AGENT-(\d+)\.", json.dumps(request["system"])):
            thinking = request.get("thinking", {})
            sent[ASKED[int(number)]] = {
                "model": request["model"],
                "max_tokens": request["max_tokens"],
                "thinking": (thinking.get("type"), thinking.get("budget_tokens")),
                "effort": request.get("output_config", {}).get("effort"),
            }
    return sent


def test_each_model_is_sent_the_fields_that_claude_code_sends(project):
    theirs = fields_sent(project, "claude-code")
    assert len(theirs) == len(ASKED)
    assert fields_sent(project, "api") == theirs
