"""`plugineval mutate`, against a scripted model whose answers depend on the plugin's text."""

import json

import pytest

from tests.harness import KEY, call, write_tree
from tests.needs import needs

SKILL = """---
name: helper
description: Helps.
---
# Helper

## Format

Always say RULE-FORMAT.

```md
## Not a heading
```

## Tone <script>alert(1)</script>

Be kind, and never say \x1b[31m.
"""
USE_SKILL = call("Skill", skill="demo:helper")
FOLLOWS_FORMAT = [
    {"prompt": "ASK-format", "has": ["RULE-FORMAT"], "turns": ["ZORB"]},
    {"prompt": "ASK-format", "turns": [USE_SKILL, "Nothing."]},
    {"turns": ["ZORB"]},
]
TONE = "Tone <script>alert(1)</script>"


@pytest.fixture
def plugin(project):
    project.write({"skills/helper/SKILL.md": SKILL})
    project.case("format")
    project.script(*FOLLOWS_FORMAT)
    return project


def mutate(project, *args, code=0):
    """What it printed, and its JSON."""
    copy = project.top / "parts.json"
    flags = ("--json", copy, "--output-dir", project.out, *args)
    done = project.command("plugineval", "mutate", project.root, *flags)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout, json.loads(copy.read_text())


def results(document):
    return {part["section"] or part["file"]: part["result"] for part in document["parts"]}


def own_files(project):
    files = (path for path in project.root.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "results" not in path.parts}


def test_sections_are_told_apart(plugin):
    plugin.write({"skills/idle/SKILL.md": "---\ndescription: Idles.\n---\n## Idle\nNever used.\n"})
    plugin.case("other")
    before = own_files(plugin)
    said, document = mutate(plugin)
    assert results(document) == {"Format": "noticed", TONE: "unnoticed", "Idle": "unloaded"}
    needed, unneeded, unloaded = document["parts"]
    assert needed["file"] == "skills/helper/SKILL.md"
    assert needed["cases"] == [{"name": "format", "pairs": 6, "scoreWith": 1, "scoreWithout": 0}]
    assert unneeded["loadedBy"] == ["format"]
    assert unneeded["tokens"] == len(SKILL[SKILL.index("## Tone") :]) // 4
    assert unloaded["runs"] == 0
    # The case that loads nothing is run only to find that out.
    assert sum("ASK-other" in str(request) for request in plugin.agent_requests) == 3
    assert said.index("likely $") < said.index("noticed")
    assert "3 parts: 1 noticed, 1 unnoticed, 1 unloaded." in said
    assert own_files(plugin) == before
    page = (plugin.out / "mutate.html").read_text()
    assert "Always say RULE-FORMAT." in page
    assert "<script>" not in page
    assert "\x1b" not in page
    assert KEY not in page


def test_a_ceiling_leaves_it_undecided_and_the_same_command_goes_on(plugin):
    plugin.api.usage = {"input_tokens": 1000, "output_tokens": 1000}
    _, stopped = mutate(plugin, "--part=Format", "--max-cost-usd=0.25", code=2)
    assert stopped["partialReason"] == "cost_ceiling"
    assert [(part["result"], part["reason"]) for part in stopped["parts"]] == [
        ("undecided", "stopped")
    ]
    _, resumed = mutate(plugin, "--part=Format")
    assert results(resumed) == {"Format": "noticed"}
    assert 0 < resumed["reusedRuns"] < resumed["runs"]


def test_a_fall_that_fresh_runs_do_not_repeat_is_not_noticed(plugin):
    unlucky = {
        "has": ["Be kind"],
        "lacks": ["RULE-FORMAT"],
        "cycle": ["No.", "No.", *["ZORB"] * 20],
    }
    plugin.script(unlucky, *FOLLOWS_FORMAT)
    _, document = mutate(plugin, "--part=Format")
    assert results(document) == {"Format": "unnoticed"}
    assert document["parts"][0]["runs"] > 2


def test_a_reference_file_an_agent_and_hooks(project):
    needs("bwrap")

    def says(text):
        return {"type": "command", "command": f"echo {text}"}

    hooks = {
        "SessionStart": [{"hooks": [says("RULE-HOOK"), says("idle" * 100)]}],
        "PreToolUse": [{"matcher": "Write|Edit", "hooks": [says("unreached")]}],
    }
    project.write(
        {
            "skills/helper/references/rules.md": "RULE-FILE",
            "skills/helper/references/unread.md": "Nobody reads this.",
            "agents/checker.md": "---\ndescription: Checks.\n---\nRULE-AGENT",
            "agents/spare.md": "---\ndescription: Waits.\n---\nNobody calls this.",
            "hooks/hooks.json": {"hooks": hooks},
        }
    )
    project.case("file", allowed_tools=["Read", "Skill"])
    project.case("agent", allowed_tools=["Agent"])
    project.case("hook")
    folder = r"<<find:Base directory for this skill: (/[\w./-]+)>>"
    read = call("Read", file_path=f"{folder}/references/rules.md")
    delegate = call("Agent", subagent_type="demo:checker", description="Check", prompt="CHECK")
    project.script(
        {"has": ["RULE-AGENT"], "turns": ["AGENT-SPOKE"]},
        {"has": ["AGENT-SPOKE"], "turns": ["ZORB"]},
        {"has": ["RULE-FILE"], "turns": ["ZORB"]},
        {"prompt": "ASK-hook", "has": ["RULE-HOOK"], "turns": ["ZORB"]},
        {"prompt": "ASK-file", "turns": [USE_SKILL, read, "Nothing."]},
        {"prompt": "ASK-agent", "turns": [delegate, "Nothing."]},
        {"turns": ["Nothing."]},
    )
    _, document = mutate(project, "--part=reference", "--part=agent", "--part=hook")
    parts = document["parts"]
    assert [(p["file"], p["result"], [case["name"] for case in p["cases"]]) for p in parts] == [
        ("skills/helper/references/rules.md", "noticed", ["file"]),
        ("skills/helper/references/unread.md", "unloaded", []),
        ("agents/checker.md", "noticed", ["agent"]),
        ("agents/spare.md", "unloaded", []),
        ("hooks/hooks.json", "noticed", ["hook"]),
        ("hooks/hooks.json", "unnoticed", []),
        ("hooks/hooks.json", "unloaded", []),
    ]
    assert {part["section"] for part in parts} == {None}
    assert parts[5]["tokens"] == pytest.approx(100, abs=30)


def test_lost_runs_decide_nothing_of_a_lone_skill(project):
    project.root = project.top / "lone"
    evals = [{"id": 1, "prompt": "ASK-format", "expectations": ["It has the word"]}]
    write_tree(project.root, {"SKILL.md": SKILL, "README.md": "For people."})
    project.write({"evals/evals.json": {"skill_name": "helper", "evals": evals}})
    project.script({"turns": [{"status": 400}]})
    _, document = mutate(project)
    assert results(document) == {"Format": "undecided", TONE: "undecided"}
    assert {part["reason"] for part in document["parts"]} == {"lost runs"}


def test_a_part_that_matches_nothing_is_refused_before_any_run(plugin):
    done = plugin.command("plugineval", "mutate", plugin.root, "--part=Fromat")
    assert done.returncode == 1
    assert "--part Fromat matches nothing" in done.stderr
    assert not plugin.api.requests
