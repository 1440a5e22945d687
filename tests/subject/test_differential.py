"""Generated plugins load, are listed and run alike in Claude Code and on the api engine.

PLUGINEVAL_SEEDS=200 tries that many seeds.
"""

import json
import os
import re
import subprocess
from pathlib import Path
from random import Random

import claude_agent_sdk
import pytest

from pytest_plugineval.llm.models import MODELS
from pytest_plugineval.subject.dependencies import plugins_problem
from pytest_plugineval.subject.loading import load_plugin
from pytest_plugineval.transcript import blocks, read_lines, text_of
from tests.fake_api import Request
from tests.harness import call
from tests.subject.generated import write_plugins

SEEDS = range(int(os.environ.get("PLUGINEVAL_SEEDS", "6")))
CLAUDE = Path(claude_agent_sdk.__file__).with_name("_bundled") / "claude"
ENGINES = ("api", "claude-code")
# Both sizes of window come first, so that a few seeds meet both.
MODELS_BY_SEED = list(dict.fromkeys(["claude-haiku-4-5", "claude-sonnet-5-6", *reversed(MODELS)]))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_plugins_are_refused(project, seed):
    roots = write_plugins(project.top, 60, Random(seed))
    project.says("Done.")
    words = [CLAUDE, "--print", "--verbose", "--output-format=stream-json", "Hello."]
    words += [f"--plugin-dir={root}" for root in roots]
    done = subprocess.run(
        words, env=project.env, cwd=project.tmp, input="", capture_output=True, text=True
    )
    init = next(line for line in read_lines(done.stdout) if line.get("subtype") == "init")
    theirs = {plugin["name"] for plugin in init["plugins"] if plugin["path"] != "builtin"}
    ours = {root.name for root in roots if not plugins_problem([load_plugin(root)])}
    assert ours == theirs
    assert 0 < len(ours) < len(roots)


@pytest.mark.parametrize("seed", SEEDS)
def test_both_engines_list_and_load_the_same_parts(project, seed):
    random = Random(seed)
    model = MODELS_BY_SEED[seed % len(MODELS_BY_SEED)]
    count = 8 if MODELS[model].window <= 200_000 else 45
    plugins = map(load_plugin, write_plugins(project.root / "p", count, random))
    plugins = [plugin for plugin in plugins if not plugins_problem([plugin])]
    names = [name for plugin in plugins for skill in plugin.skills for name in skill.aliases]
    names += [f"{plugin.name}:{name}" for plugin in plugins for name in ("linked", "a.b")]
    calls = [call("Skill", skill=name) for name in random.sample(names, min(len(names), 10))]
    roots = [f"../../p/{plugin.name}" for plugin in plugins]
    project.case(top={"plugins": roots}, allowed_tools=["Skill"], max_turns=20)

    seen = {}
    for engine in ENGINES:
        project.says(*calls, "ZORB")
        run = project.one(engine=engine, model=model)
        assert not run.error
        seen[engine] = _observed(project.agent_requests, Path(run.trace_path))
    ours, theirs = seen.values()
    assert ours["skills"] == theirs["skills"]
    assert ours["agents"] == theirs["agents"]
    assert ours["hooks"] == theirs["hooks"]
    assert ours["loads"] == theirs["loads"]
    assert list(ours["fields"].values()) == list(theirs["fields"].values())


def _observed(requests, trace):
    first = Request(requests[0]).text
    listings = re.findall(r"Skill tool[^\n]*:\n+((?:- p\d+:.*\n?)+)", first)
    lines = read_lines(trace.read_text())
    init = next(line for line in lines if line.get("subtype") == "init")
    said = [
        b for line in lines if line["type"] == "user" for b in blocks(line["message"]["content"])
    ]
    texts = [block.get("text") or text_of(block.get("content")) for block in said]
    status = r"Launching skill: .*|Unknown skill|cannot be used|already loaded|BODY-.*|Base dir"
    return {
        "skills": "".join(listings).strip().split("\n"),
        "agents": {name for name in init["agents"] if re.match(r"p\d+:", name)},
        "hooks": set(re.findall(r"STARTED-p\d+-", first)),
        "loads": re.findall(status, "\n".join(texts).replace("\r", "")),
        # By turn, because on some models Claude Code makes a second request beside a turn's own.
        "fields": {len(request["messages"]): _fields(request) for request in requests},
    }


def _fields(request):
    thinking = request.get("thinking", {})
    return {
        "model": request["model"],
        "max_tokens": request["max_tokens"],
        "thinking": (thinking.get("type"), thinking.get("budget_tokens")),
        "effort": request.get("output_config", {}).get("effort"),
    }


EVENTS = [
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure"),
    *("SubagentStart", "SubagentStop", "Stop"),
]
VARIABLES = [
    *("CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_EFFORT", "CLAUDE_ENV_FILE"),
    *("CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR"),
]
# These have the same value in every run. Of the other fields, only the presence is compared.
STEADY = ("hook_event_name", "source", "prompt", "permission_mode", "tool_name", "agent_type")
STEADY += ("effort", "model", "context_window", "stop_hook_active", "last_assistant_message")


def test_hooks_get_the_same_input_and_environment(project):
    script = f"""#!/bin/sh
        input=$(cat)
        set=$(for name in {" ".join(VARIABLES)}; do printenv $name >/dev/null && echo $name; done)
        echo "$CLAUDE_CODE_SESSION_ID" $set "|$input" >> heard.log
    """
    handler = {"type": "command", "command": '"${CLAUDE_PLUGIN_ROOT}/note.sh"'}
    hooks = {event: [{"hooks": [handler]}] for event in EVENTS}
    project.write({"note.sh": script, "hooks/hooks.json": {"hooks": hooks}})
    project.case(follow_ups=["ASK-log."], allowed_tools=["Skill", "Agent", "Read"])
    errand = call("Agent", description="d", prompt="INNER.", run_in_background=False)
    calls = [call("Skill", skill="demo:helper"), call("Read", file_path="gone.txt"), errand]

    heard = {}
    for engine in ENGINES:
        project.script(
            {"prompt": "ASK-log.", "turns": [call("Read", file_path="heard.log"), "ZORB"]},
            {"prompt": "ASK-main.", "turns": [*calls, "Done."]},
            {"turns": ["Inner."]},
        )
        assert not project.one(engine=engine).error
        log = Request(project.agent_requests[-1]).lookup("result", "")
        heard[engine] = [_heard(*found) for found in re.findall(r"(?m)\t(.*?)\|(\{.*)$", log)]
    assert {each["hook_event_name"] for each in heard["claude-code"]} == set(EVENTS)
    assert heard["api"] == heard["claude-code"]


def _heard(environment, written):
    session_id, *variables = environment.split()
    given = json.loads(written)
    values = {key: given[key] if key in STEADY else "present" for key in given}
    return values | {"variables": variables, "one session": session_id == given["session_id"]}
