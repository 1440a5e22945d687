"""Files as people save them, hostile files, and fuzzing of the parsers."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pytest_plugineval.engines.api.skills import Arguments
from pytest_plugineval.errors import FileError, ToolError
from pytest_plugineval.graders.file_exists import glob_regex
from pytest_plugineval.mocks.template import substitute
from pytest_plugineval.parsing.partfile import read_part
from pytest_plugineval.parsing.yamlfile import SourceLine, parse_mapping
from pytest_plugineval.settings import Settings, split_tools
from pytest_plugineval.suite.case import BrokenCase
from pytest_plugineval.suite.formats.history import history_in
from pytest_plugineval.suite.formats.session_file import SessionFile
from pytest_plugineval.suite.suite import Suite
from tests.fake_api import Request
from tests.harness import call, write_tree

CASE = "evals/café 例"
EXAMPLE = f"{CASE}/dataset/examples/é 1"
HOOKS = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo HOOKED"}]}]}}
EVERY_KIND = {
    ".claude-plugin/plugin.json": '{\n"name": "demo"\n}\n',
    ".mcp.json": '{\n"db": {"command": "false"}\n}\n',
    "skills/helper/SKILL.md": "---\ndescription: Résumé 履歴書\n---\nSKILL\nBODY\n",
    "agents/lead.md": "---\ndescription: AGENT-LISTED\n---\nLead.\n",
    "hooks/hooks.json": json.dumps(HOOKS, indent=1),
    "evals/mocks/db/get.md": "---\nexpect:\n  id: número\n---\nrow\ntwo\n",
    "evals/mocks/db/_tools.json": '{"tools":\n[{"name": "get", "description": "DESCRIBED"}]}\n',
    f"{CASE}/prompt.md": "---\ntags: [a]\n---\nASK {{input.word}}\n",
    f"{CASE}/case.yaml": 'schema_version: "1.1"\nname: café 例\n'
    "context:\n  history_file: past.jsonl\n",
    f"{CASE}/past.jsonl": '{"type": "user", "message": {"content": "EARLIER"}}\n',
    f"{CASE}/good.jsonl": '{"a": 1}\n{"b": 2}\n',
    f"{CASE}/graders/a b.md": '---\ntype: regex\n---\n"row\ntwo"|yes\n',
    f"{CASE}/graders/base.md": "---\ntype: baseline\nbaseline_file: good.jsonl\n---\nRUBRIC\n",
    f"{CASE}/graders/code.py": "def grade(run):\n"
    '    assert run.mock_calls[0]["output"] == "row\\ntwo"\n',
    f"{CASE}/evaluators.yaml": "evaluators:\n  - name: same\n    type: exact-diff\n",
    f"{EXAMPLE}/input/arguments.json": '{\n"word": "naïve"}\n',
    f"{EXAMPLE}/expected/output.json": '{\n"seen": "yesyesyesyesyesyesyes"}\n',
}
SEEN = [
    "Résumé 履歴書",
    "SKILL\nBODY",
    "AGENT-LISTED",
    "HOOKED",
    "DESCRIBED",
    "ASK naïve",
    "EARLIER",
]
SAVED = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom-crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no-final-newline": str.rstrip,
    "blank-lines": lambda text: f"\n\n{text}\n\n",
    "stray-spaces": lambda text: re.sub(r"(?m)^(---|type: .*|name: .*)$", r"\1 \t", text),
}
# Claude Code does not read these files when they are saved so; tests/subject has the warnings.
NOT_BY_CLAUDE_CODE = {
    "bom": ["hooks/hooks.json"],
    "bom-crlf": ["hooks/hooks.json"],
    "blank-lines": ["skills/helper/SKILL.md", "agents/lead.md"],
}


@pytest.mark.parametrize("saved", SAVED)
def test_every_kind_of_file_reads_like_a_clean_one(project, saved):
    project.root = project.top / "my plugin (é)"
    project.write({name: SAVED[saved](text) for name, text in EVERY_KIND.items()})
    project.write({name: EVERY_KIND[name] for name in NOT_BY_CLAUDE_CODE.get(saved, [])})
    project.write({f"{CASE}/graders/._a.md": b"\0\5\x16\7\xff", "evals/.DS_Store": b"\0"})
    calls = [call("Skill", skill="demo:helper"), call("mcp__plugin_demo_db__get", id="número")]
    reply = '{"seen": "' + "yes" * 7 + '"}'
    project.script(
        {"has": ["RUBRIC"], "cycle": ["PASS"]},
        {"has": SEEN, "turns": [reply]},
        {"turns": [{"calls": calls}]},
    )
    run = project.one()
    assert (run.score, len(run.graders)) == (1, 4), run


GRADER = "---\ntype: regex\n---\na"
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 9)}]\n"
    for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "prompt.md",
            "Hi\nthere".encode("utf-16"),
            ":1: this is not UTF-8; save the file as UTF-8",
        ),
        ("prompt.md", "Hi\ncafé".encode("cp1252"), ":2: this is not UTF-8"),
        ("prompt.md", "x" * (2**20 + 1), ":1: the file is over the limit of 1 MiB"),
        ("prompt.md", "\n---\nruns: 1\nHi", ":2: frontmatter never closes"),
        (
            "prompt.md",
            "---\nMax_Turns: 1\n---\nHi",
            ":2: unknown key `Max_Turns`; did you mean `max_turns`?",
        ),
        ("prompt.md", "---\nruns: 1\n\nruns: 2\n---\nHi", ":4: `runs` is also set on line 2"),
        ("prompt.md", "---\nruns: true\n---\nHi", ":2: `runs` cannot be"),
        ("prompt.md", "---\nruns:2\n---\nHi", "a space after each colon"),
        ("prompt.md", "---\ntags:\n\t- a\n---\nHi", ":3: invalid YAML"),
        ("prompt.md", "---\nadd_dirs: [a]\n---\nHi", "move it under `context:` of case.yaml"),
        ("graders/a.md", '---\ntype: regex\npattern: "\\w"\n---', "use single quotes"),
        (
            "graders/a.md",
            "---\ntype: Regex\n---\na",
            ":2: unknown grader type `Regex`; did you mean `regex`?",
        ),
        ("graders/a.md", "---\ntype: regex\n---\n(?i)a", "use `flags: i`"),
        ("case.yaml", "name: a\nmax_turns: 3\n", ":2: `max_turns` is in the wrong place"),
        ("case.yaml", "name:\xa0a\nruns: 1\n", "replace the no-break spaces"),
        ("case.yaml", "```yaml\nname: a\n```\n", ":1: invalid YAML"),
        ("expected/output.json", "```json\n{}\n```\n", "remove the ``` lines"),
        ("expected/output.json", "{\u201ca\u201d: 1}", "replace the curly quotes"),
        ("expected/output.json", "// Note\n{}", "JSON has no comments"),
        ("expected/output.json", "", "the file is empty"),
        ("case.yaml", BOMB, "aliases expand this file too far"),
        ("case.yaml", "a: " + "[" * 100_000, "nested over 64 deep"),
        ("case.yaml", "a: &a [*a]", "names no anchor"),
        ("expected/output.json", "[" * 100_000, "nested over 128 deep"),
        ("expected/output.json", '{\n"a": 1,\n}', "this is not valid JSON"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_file_is_named_with_its_line_and_cure(tmp_path, name, content, message):
    write_tree(tmp_path / "evals/a", {"prompt.md": "Hi", "graders/a.md": GRADER} | {name: content})
    (case,) = Suite([str(tmp_path)], Settings()).cases
    assert f"evals/a/{name}:" in case.error
    assert message in case.error


def test_links_loops_depth_and_virtual_environments(project):
    project.case("real")
    evals = project.root / "evals"
    shutil.copytree(evals / "real", project.top / "shared/linked")
    shutil.copytree(evals / "real", project.root / "env/lib/evals/theirs")
    project.write({"env/pyvenv.cfg": "", f"evals/{'d/' * 18}prompt.md": "Hi"})
    for link, to in {
        "loop": evals,
        "self": evals / "self",
        "shared": project.top / "shared",
    }.items():
        (evals / link).symlink_to(to)
    (project.root / "skills/loop").symlink_to(project.root)
    project.says("ZORB")
    deep, *found = project.run(runs=1).cases
    assert "over 16 folders deep" in deep.error
    assert [(case.dir, case.passed) for case in found] == [
        ("evals/real", True),
        ("evals/shared/linked", True),
    ]


def test_an_invalid_manifest_is_one_ungraded_error_for_each_case(project):
    project.case()
    project.write({".claude-plugin/plugin.json": '{\n"name": '})
    document = project.run()
    ((run,),) = document.cases[0].arms.values()
    assert ("plugin.json:2" in run.error, document.suite.plugins[0].problem) == (
        True,
        "manifest_invalid",
    )


def test_an_unselected_case_fails_only_if_it_cannot_be_parsed(project):
    project.case("chosen")
    project.case("invalid", max_turns=0)
    project.write({"evals/unparsable/case.yaml": "name: ["})
    project.says("ZORB")
    names = [case.name for case in project.run(case=["cho*", "none"], runs=1).cases]
    assert names == ["chosen", "unparsable"]


PIECES = [
    "a",
    "b: ",
    ": ",
    "- ",
    "\n",
    "  ",
    "[",
    "]",
    "{",
    "}",
    ",",
    "&a ",
    "*a",
    "<<: ",
    "'",
    '"',
    "#",
]
PIECES += [
    "|",
    ">",
    "!",
    "!!str ",
    "? ",
    "---\n",
    "...",
    "\t",
    "\0",
    "\x85",
    "1e3",
    "0x",
    "~",
    "%",
    "é",
]
SOUP = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
DATA = st.recursive(
    SCALARS | st.text(st.characters(codec="ascii")),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text("abc <", max_size=4), inner, max_size=3)
    ),
    max_leaves=10,
)


@given(SOUP)
def test_any_text_is_a_mapping_or_an_error_on_one_of_its_lines(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "loose.md"
    path.write_text(f"---\n{text}\n---\nBody")
    assert read_part(path).body.endswith("Body")
    try:
        found = parse_mapping(text, SourceLine(Path("x"), 1))
    except FileError as error:
        found = error
    assert isinstance(found, dict) or 1 <= found.line <= len(text.splitlines()) + 2


@given(DATA)
def test_json_reads_as_itself(data):
    assert parse_mapping(json.dumps({"a": data}), SourceLine(Path("x"), 1)) == {"a": data}


KEYS = [
    "name",
    "tags",
    "runs",
    "plugins",
    "execution",
    "context",
    "graders",
    "threshold",
    "schema_version",
]
GRADER_KEYS = [
    "type",
    "pattern",
    "tool",
    "before",
    "min",
    "target",
    "weight",
    "config",
    "path",
    "paths",
]
TYPES = ["regex", "tool_used", "tool_order", "file_exists", "llm", "baseline", "exact-diff"]


@given(
    st.dictionaries(st.sampled_from(KEYS), DATA, max_size=2),
    st.dictionaries(st.sampled_from(GRADER_KEYS), DATA, max_size=3),
    st.sampled_from(TYPES),
)
def test_any_case_loads_or_names_its_mistake(tmp_path_factory, top, grader, kind):
    root = tmp_path_factory.getbasetemp() / "fuzzed"
    graders = [{"name": "g", "type": kind} | grader]
    data = {"schema_version": "1", "name": "a", "execution": {"prompt": "Hi"}, "graders": graders}
    write_tree(root, {"evals/a/case.yaml": yaml.safe_dump(data | top)})
    (case,) = Suite([str(root)], Settings()).cases
    assert not isinstance(case, BrokenCase) or re.search(r"/evals/a/\S+:\d+: ", case.error)


BLOCKS = st.sampled_from(
    [
        {"type": "text", "text": "x"},
        {"type": "text", "text": " "},
        {"type": "thinking", "thinking": "x"},
        *({"type": "tool_use", "id": n, "name": "Read", "input": {}} for n in "ab"),
        *({"type": "tool_result", "tool_use_id": n, "content": "x"} for n in "ab"),
    ]
)
LINKS = st.fixed_dictionaries(
    {}, optional=dict.fromkeys(("uuid", "parentUuid"), st.sampled_from("123"))
)


@given(
    st.lists(
        st.tuples(st.sampled_from(["user", "assistant"]), st.lists(BLOCKS, max_size=3), LINKS),
        max_size=6,
    )
)
def test_any_history_is_mended_into_one_that_the_api_accepts(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "history.jsonl"
    lines = [
        {"type": role, "message": {"content": content}} | links for role, content, links in rows
    ]
    path.write_text("\n".join(map(json.dumps, lines)))
    messages = [*history_in(SessionFile(path)), {"role": "user", "content": "Now."}]
    assert Request({"model": "m", "messages": messages}).fault() is None


@given(st.text("ab/.[]{},!^-\\+(", min_size=1, max_size=12))
def test_a_file_name_always_fits_itself_as_a_glob(name):
    assert glob_regex(name).fullmatch(re.sub(r"^(\./)+", "", name))


@given(st.text("ab (),*", max_size=20))
def test_splitting_grants_loses_only_separators(text):
    assert re.sub("[ ,]", "", "".join(split_tools(text))) == re.sub("[ ,]", "", text)


@given(st.text("$01 '\"\\AR{}", max_size=12))
def test_arguments_are_inserted_once_and_as_given(raw):
    assert Arguments(raw, ["name"]).fill("<$ARGUMENTS>") == f"<{raw}>"


@given(st.text("a./\\\0{}", max_size=8) | st.sampled_from(["../secret", "{{file:secret}}"]))
def test_no_input_reads_outside_a_mocks_folder(tmp_path_factory, name):
    top = tmp_path_factory.getbasetemp() / "mock"
    write_tree(top, {"secret": "SECRET", "db/a": "fixture"})
    assert substitute("{{input.n}}", {"n": name}, top) == name
    with contextlib.suppress(ToolError):
        assert substitute("{{file:{input.n}}}", {"n": name}, top / "db") == "fixture"
