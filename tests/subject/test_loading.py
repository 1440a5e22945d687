"""What an author is told of a plugin's slips. test_differential.py shows that they are slips."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_plugineval.parsing.jsonfile import JsonFile
from pytest_plugineval.runs.skill_list import list_skills
from pytest_plugineval.subject.loading import load_copy, load_plugin, marketplace_plugins
from tests.harness import SKILL, write_tree
from tests.subject.generated import FIELDS, QUIET

MANIFEST = ".claude-plugin/plugin.json"
HOOKS = "hooks/hooks.json"
GROUPS = [{"hooks": [QUIET]}]


def manifest(**fields):
    return {MANIFEST: json.dumps({"name": "demo"} | fields, indent=1)}


def skill(description):
    return f"---\ndescription: {description}\n---\nBody"


def loaded(root, files):
    write_tree(root, manifest() | files)
    return load_plugin(root)


@pytest.mark.parametrize(
    ("files", "place", "cure"),
    [
        (manifest(commands=["./a.md", "b.md"]), "plugin.json:5:", 'write "./b.md"'),
        (manifest(agents="./agents"), "plugin.json:3:", "name each .md file"),
        (manifest(skills="../shared"), "plugin.json:3:", "inside the plugin"),
        (manifest(version=1.0), "plugin.json:3:", "write it as text"),
        (manifest(name="my plugin"), "plugin.json:2:", "without spaces"),
        (manifest(defaultEnabled=False), "plugin.json:3:", "switched off"),
        (manifest(userConfig={"k": {"type": "file"}}), "plugin.json:4:", "`userConfig.k.title` is"),
        (manifest(mcpServers={"mcpServers": {}}), "plugin.json:3:", "list the servers directly"),
        (manifest(PreToolUse=GROUPS), "plugin.json:3:", "move them to `hooks`"),
        ({MANIFEST: '{\n"name": "demo",\n}'}, "plugin.json:", "remove the comma"),
        ({MANIFEST: "[]"}, "plugin.json:1:", "needs a `name`"),
        ({HOOKS: {"PreToolUse": GROUPS}}, "hooks.json:1:", 'write {"hooks": {"EVENT"'),
        ({HOOKS: '{\n"hooks": []}'}, "hooks.json:2:", 'write {"EVENT"'),
        (
            {HOOKS: {"hooks": {"PreToolUse": [{"hooks": [QUIET | {"timeout": "5"}]}]}}},
            "hooks.json:1:",
            "`hooks.PreToolUse[0].hooks[0].timeout` cannot be",
        ),
    ],
)
def test_a_refusal_names_its_line_and_cure(tmp_path, files, place, cure):
    problem = loaded(tmp_path, files).problem
    assert place in problem
    assert cure in problem


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"skills/a/SKILL.md": "\n" + SKILL}, "SKILL.md:1: Claude Code sees no frontmatter"),
        ({"skills/a/SKILL.md": SKILL.encode("utf-16")}, "save the file as UTF-8"),
        ({"skills/a/SKILL.md": skill("a: b\nx: >\n  y")}, "SKILL.md:2: Claude Code ignores this"),
        ({"skills/a/SKILL.md": skill("Fixes #12")}, "SKILL.md:2: `description` is cut short"),
        ({"skills/a/SKILL.md": skill("a --- b")}, "SKILL.md:2: the frontmatter is cut short"),
        ({"skills/a/SKILL.md": skill("[a, b]")}, "demo:a is not listed"),
        ({"skills/a/SKILL.md": skill("a\neffort: lots")}, "SKILL.md:3: `effort` is ignored"),
        ({"skills/a/SKILL.md": "x" * 2**21}, "over 1 MiB"),
        ({"skills/a/SKILL.md": SKILL, "commands/a.md": SKILL}, "hidden by commands/a.md"),
        ({"skills/a/SKILL.md": SKILL, "SKILL.md": SKILL}, "hidden by skills/"),
        ({"skills/a/SKILL.md": SKILL, "skills/SKILL.md": SKILL}, "hides the skills beside it"),
        ({"skills/a/skill.md": SKILL}, "named SKILL.md exactly"),
        ({"skills/a.md": SKILL}, "moved to a/SKILL.md"),
        ({"skills/group/a/SKILL.md": SKILL}, 'add "./skills/group"'),
        ({".claude-plugin/skills/a/SKILL.md": SKILL}, "move it to the plugin's root"),
        ({"commands/a/SKILL.md": SKILL, "commands/a/b.md": SKILL}, "b.md:1: this is no command"),
        ({"agents/a.md": SKILL, "agents/b.md": SKILL}, "hidden by agents/b.md"),
        ({"agents/a.md": "Body"}, "without a `description`"),
        (manifest(agents=[]) | {"agents/a.md": SKILL}, "`agents` does not name it"),
        (manifest(skills="./gone"), 'plugin.json:3: "./gone" in `skills` is left out'),
        ({HOOKS: "\ufeff" + json.dumps({"hooks": {"Stop": GROUPS}})}, "byte-order mark"),
        ({HOOKS: {"Stop": GROUPS}}, "must stand inside `hooks`"),
        ({HOOKS: {"hooks": {"stop": GROUPS}}}, "did you mean `Stop`?"),
        ({".mcp.json": {"s": {"url": "https://example.com"}}}, "`s.type` is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_part_that_is_lost_is_warned_of(tmp_path, files, warning):
    plugin = loaded(tmp_path, files)
    assert plugin.problem is None
    assert warning in "\n".join(plugin.warnings)


def test_a_linked_agent_is_left_out_with_a_warning(tmp_path):
    write_tree(tmp_path, {"shared.md": SKILL, "agents/.keep": ""})
    (tmp_path / "agents/a.md").symlink_to("../shared.md")
    plugin = loaded(tmp_path, {})
    assert plugin.agents == []
    assert "follows no link" in plugin.warnings[0]


def test_a_sound_plugin_gets_no_warning(tmp_path):
    files = {"skills/a/SKILL.md": SKILL, "skills/README.md": "# Skills", "agents/r.md": SKILL}
    files |= {"commands/c.md": skill("Use when: asked"), HOOKS: {"hooks": {"Stop": GROUPS}}}
    assert loaded(tmp_path, files).warnings == []


def test_a_copy_has_the_names_and_the_messages_of_its_original(tmp_path):
    write_tree(tmp_path / "mine", {"SKILL.md": skill("Fixes #12")})
    shutil.copytree(tmp_path / "mine", tmp_path / "frozen")
    copy = load_copy(load_plugin(tmp_path / "mine"), tmp_path / "frozen")
    assert [(each.id, each.path.parent.name) for each in copy.skills] == [("mine:mine", "frozen")]
    assert copy.warnings[0].startswith(f"{tmp_path}/mine/SKILL.md:2:")


def test_a_marketplace_divides_its_skills_among_its_plugins(tmp_path):
    entries = [
        {"name": "one", "source": "./", "skills": ["./skills/a"]},
        {"name": "two", "source": "./", "skills": ["./skills/b"]},
        {"name": "three", "source": "shelved"},
        {"name": "far", "source": {"source": "github", "repo": "o/r"}},
    ]
    catalog = {"plugins": entries, "metadata": {"pluginRoot": "./plugins"}}
    paths = ["skills/a/SKILL.md", "skills/b/SKILL.md", "plugins/shelved/skills/c/SKILL.md"]
    write_tree(tmp_path, dict.fromkeys(paths, skill("Helps")))
    write_tree(tmp_path, {".claude-plugin/marketplace.json": catalog})
    found = [[each.id for each in plugin.skills] for plugin in marketplace_plugins(tmp_path)]
    assert found == [["one:a"], ["two:b"], ["three:c"]]


def test_two_of_ten_long_descriptions_fit_a_small_window(tmp_path):
    files = {f"skills/s{n}/SKILL.md": skill("x" * 620) for n in range(10)}
    skills = loaded(tmp_path, files).skills
    assert list_skills(skills, "claude-haiku-4-5").dropped == skills[2:]
    assert list_skills(skills, "claude-sonnet-5-6").dropped == []


WORDS = ["hooks", "PreToolUse", "Stop", "type", "command", "matcher", "source", "name", "./", "\0"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from([*WORDS, "./\0", "./a.json"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from([*FIELDS, "hooks", "name"]), VALUES, max_size=2), VALUES)
def test_any_json_loads_or_names_its_line(tmp_path_factory, fields, other):
    root = tmp_path_factory.getbasetemp() / "any-json"
    files = dict.fromkeys([HOOKS, ".mcp.json", "settings.json"], json.dumps(other))
    files["skills/a/SKILL.md"] = skill(f"a\nhooks: {json.dumps(other)}")
    plugin = loaded(root, files | manifest(**fields))
    assert all(".json:" in line for line in (plugin.problem or "").splitlines())


@given(st.lists(VALUES, min_size=1, max_size=3))
def test_each_value_is_found_on_its_line(values):
    text = '{"a": 1,\n"list": [\n' + ",\n".join(map(json.dumps, values)) + "]}"
    file = JsonFile("x.json", json.loads(text), text)
    lines = [file.error(("list", index), "").line for index in range(len(values))]
    assert lines == list(range(3, 3 + len(values)))
