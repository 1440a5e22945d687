"""What `plugineval mutate` takes for a part, when one counts as loaded, and how it is decided."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.mutate import rates
from pytest_plugineval.runs.arm import Arm
from pytest_plugineval.runs.task import Task
from pytest_plugineval.studies.mutate.footprint import Footprint
from pytest_plugineval.studies.mutate.parts import parts_of
from pytest_plugineval.studies.mutate.sections import lines_of, sections_of
from pytest_plugineval.studies.mutate.trial import Trial, conduct
from pytest_plugineval.studies.variants import Original
from pytest_plugineval.subject.loading import load_plugin
from pytest_plugineval.transcript import Transcript
from tests.harness import write_tree

pytestmark = pytest.mark.quick

FRONT = "---\ndescription: Helps.\n# a comment\n---\n"


@pytest.mark.parametrize(
    ("body", "headings"),
    [
        ("Only text.", [""]),
        ("", []),
        ("Intro\n\n# A\n## B\ntext\n## C ##\ntext", ["", "B", "C"]),
        ("Underlined\n===\ntext", ["Underlined"]),
        ("# A\n~~~\n# code\n~~~\n> # quoted\n\n    # indented", ["A"]),
        ("<steps>\n## A\ntext\n</steps>", ["", "A"]),
        ("# A\nx\u2028# no\x0c# no\r# no\n# B\ny", ["A", "B"]),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_headings(body, headings, line_end):
    text = (FRONT + body).replace("\n", line_end)
    assert [section.heading for section in sections_of(text)] == headings


@given(st.lists(st.sampled_from(["# A", "### B", "WORD", "", "```", "---", "- WORD", " \r"])))
def test_every_word_of_a_body_is_in_one_section(body):
    text = FRONT + "\n".join(body)
    lines = lines_of(text)
    sections = sections_of(text)
    covered = [number for each in sections for number in range(each.start, each.end)]
    assert len(covered) == len(set(covered))
    assert all(number >= FRONT.count("\n") for number in covered)
    assert {number for number, line in enumerate(lines) if line.startswith("- ")} <= set(covered)


def plugin_of(tmp_path, files, **manifest):
    root = tmp_path.resolve() / "demo"
    write_tree(root, {".claude-plugin/plugin.json": {"name": "demo", **manifest}} | files)
    return load_plugin(root)


def without(part, tmp_path):
    original = Original(part.plugin, tmp_path.resolve() / "original", [], [])
    return original.changed(part.edits, tmp_path.resolve() / "changed")


def test_a_heading_with_subsections_stays(tmp_path):
    text = f"\ufeff{FRONT}## A\nown\n### B\nkept\n"
    first, _ = parts_of(plugin_of(tmp_path, {"skills/s/SKILL.md": text}), [], [])
    (skill,) = without(first, tmp_path).skills
    assert skill.body == "## A\n### B\nkept"
    assert skill.summary == "Helps."


TWO_HOOKS = {"Stop": [{"hooks": [{"type": "command", "command": each} for each in "ab"]}]}


@pytest.mark.parametrize(
    ("files", "manifest"),
    [
        ({"hooks/hooks.json": {"hooks": TWO_HOOKS}}, {}),
        ({}, {"hooks": TWO_HOOKS}),
        ({"skills/s/SKILL.md": f"---\ndescription: d\nhooks: {json.dumps(TWO_HOOKS)}\n---\n"}, {}),
    ],
)
def test_a_hook_is_removed_alone_wherever_it_is_declared(tmp_path, files, manifest):
    first, _ = parts_of(plugin_of(tmp_path, files, **manifest), [], [])
    assert [hook.text for hook in without(first, tmp_path).all_hooks] == ["b"]


def test_an_agent_that_leads_loses_only_its_prompt(tmp_path):
    plugin = plugin_of(tmp_path, {"agents/deep/boss.md": f"{FRONT}Lead."})
    (part,) = parts_of(plugin, [], ["boss"])
    assert [(a.id, a.prompt) for a in without(part, tmp_path).agents] == [("demo:deep:boss", "")]


def test_an_agent_leaves_the_manifest_with_its_file(tmp_path):
    files = {"crew/a.md": f"{FRONT}One.", "crew/b.md": f"{FRONT}Two."}
    first, _ = parts_of(plugin_of(tmp_path, files, agents=["./crew/a.md", "./crew/b.md"]), [], [])
    changed = without(first, tmp_path)
    assert [agent.id for agent in changed.agents] == ["demo:b"]
    assert changed.manifest.fields["agents"] == ["./crew/b.md"]


FILES = {
    "skills/a/SKILL.md": f"{FRONT}# A\nSee shared.md.",
    "skills/a/api.md": "a",
    "skills/a/LICENSE.txt": "free",
    "skills/a/form.html": "<p>",
    "skills/a/fill.py": "open('form.html')",
    "skills/b/SKILL.md": f"{FRONT}# B\n!`cat style.md`",
    "skills/b/api.md": "b",
    "skills/b/style.md": "plain",
    "agents/c.md": "---\ndescription: d\nskills: a\n---\nWork.",
    "notes/shared.md": "named",
    "notes/diary.md": "unnamed",
    "README.md": "For people.",
    "evals/x/prompt.md": "private",
}


def test_which_files_are_references(tmp_path):
    parts = parts_of(plugin_of(tmp_path, FILES), [], [])
    assert [part.file for part in parts if part.kind == "reference"] == [
        "notes/shared.md",
        "skills/a/api.md",
        "skills/a/form.html",
        "skills/b/api.md",
        "skills/b/style.md",
    ]


@pytest.mark.parametrize(
    ("prompt", "tool", "given", "loaded"),
    [
        ("Go", "Glob", {"pattern": "**/api.md"}, []),
        ("/demo:a now", "Glob", {}, ["skills/a/SKILL.md"]),
        ("Go", "Skill", {"skill": "demo:b"}, ["skills/b/SKILL.md", "skills/b/style.md"]),
        ("Go", "Read", {"file_path": "/copy/demo/skills/b/api.md"}, ["skills/b/api.md"]),
        ("Go", "Read", {"file_path": "/copy/demo/skills/a/SKILL.md"}, ["skills/a/SKILL.md"]),
        ("Go", "Bash", {"command": "python fill.py"}, ["skills/a/form.html"]),
        ("Go", "Bash", {"command": "cat /copy/demo/notes/*"}, ["notes/shared.md"]),
        ("Go", "Task", {"subagent_type": "demo:c"}, ["skills/a/SKILL.md", "agents/c.md"]),
    ],
)
def test_what_a_run_loaded(tmp_path, prompt, tool, given, loaded):
    plugin = plugin_of(tmp_path, FILES)
    transcript = Transcript()
    transcript.assistant(
        {"content": [{"type": "tool_use", "id": "1", "name": tool, "input": given}]}
    )
    transcript.user({"type": "tool_result", "tool_use_id": "1", "content": "Done."})
    arm = Arm("with", "model", [plugin])
    run = Footprint(Task("case", prompt), arm, transcript.text, runs_every_hook=False)
    assert [part.file for part in parts_of(plugin, [], []) if part.is_loaded_in(run)] == loaded


@pytest.mark.parametrize(
    ("baseline", "whole", "cut", "result", "doubt"),
    [
        ([1, 1, 1], 1, 1, "unnoticed", None),
        ([0.5, 0.5, 0.5], 0.5, 0.25, "noticed", None),
        ([0.5, 0.5, 0.5], 0.5, 1, "unnoticed", None),
        ([1, 1, 1], 0, 0, "unnoticed", None),
        ([1, 1, 1], 1, None, "undecided", "lost runs"),
        ([1, 1, 1], None, 0, "undecided", "lost runs"),
        ([0, 0, 0], 0, 0, "undecided", "failing cases"),
    ],
)
def test_a_trial(baseline, whole, cut, result, doubt):
    trial = Trial(0, {"case": baseline})
    conduct([trial], lambda wanted: [whole if r.kind == "fresh whole" else cut for r in wanted])
    assert trial.result == result
    assert trial.doubt == doubt


def test_the_simulation_meets_its_targets():
    found = rates(200)
    assert found.false_alarms <= 0.05
    assert found.found >= 0.95
    assert found.runs <= 30
