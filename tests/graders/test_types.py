"""Python and command graders, evaluators, datasets and the further case settings."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_plugineval import UsageError
from pytest_plugineval.graders.exact_diff import ExactDiff
from tests.harness import HELPS, KEY, SKILL, WORD, call, write_tree
from tests.needs import needs

ONE = ("--eval-runs=1", "--eval-ablation=none")


def outcome(project, *args):
    """pytest's outcome of the only run, and that run's first verdict."""
    result = project.evaluate(*ONE, *args)
    (word,) = result.parseoutcomes()
    runs = project.document["cases"][0]["arms"]["with"]
    verdict = runs[0]["graders"][0] if runs and runs[0]["graders"] else {}
    return word.removesuffix("s"), verdict.get("score"), str(result.stdout)


@pytest.mark.parametrize(
    ("source", "expected", "score", "shown"),
    [
        ("def grade(run): pass", "passed", 1, ""),
        ("def grade(run): return True", "passed", 1, ""),
        ("async def grade(run): return 1", "passed", 1, ""),
        ("def grade(run): print('noise')", "passed", 1, ""),
        ("def grade(run): return False", "failed", 0, "returned False"),
        ("def grade(run): return 0.25", "failed", 0.25, "returned 0.25"),
        (
            "def grade(run):\n assert run.last_message == 'QUUX'",
            "failed",
            0,
            "assert 'ZORB' == 'QUUX'",
        ),
        ("def grade(run):\n assert [1, 2] == [1, 3]", "failed", 0, "At index 1 diff: 2 != 3"),
        (
            "from _shared import check\ndef grade(run): check(2)",
            "failed",
            0,
            "_shared.py:2: assert 2 == 1",
        ),
        ("from ._shared import check\ndef grade(run): check(1)", "passed", 1, ""),
        ("def grade(run): return 1.5", "error", None, "a number from 0 to 1"),
        ("def grade(run): return 'yes'", "error", None, "it returned 'yes'"),
        ("def grade(run): return {}['a']", "error", None, "check.py:1: KeyError"),
        ("import os\ndef grade(run): os._exit(3)", "error", None, "ended without an answer"),
        ("timeout_seconds = 1\ndef grade(run):\n while 1: pass", "error", None, "within 1 s"),
        ("def grade(run:", "error", None, "check.py:1: this is not valid Python"),
        ("def other(run): pass", "error", None, "define grade(run)"),
        ("weight = 1 + 1\ndef grade(run): pass", "error", None, "must be a plain value"),
    ],
)
def test_python_graders(project, source, expected, score, shown):
    project.case(graders=[])
    helper = "def check(n):\n    assert n == 1\n"
    project.write({"evals/main/graders/check.py": source, "evals/main/graders/_shared.py": helper})
    project.says("ZORB")
    word, found, output = outcome(project)
    assert (word, found) == (expected, score)
    assert shown in output


def test_what_a_python_grader_is_given_and_declares(project):
    source = f'''"""Everything is there."""
import os
from pathlib import Path
weight = 3
arm = "both"
def grade(run):
    write, get = run.tool_calls
    assert (write.name, write.input["content"], get.result) == ("Write", "x", "row")
    assert run.mock_calls[0]["output"] == "row"
    assert (run.files, (run.workspace / "a.txt").read_text()) == (["a.txt"], "x")
    assert (run.arm, run.turns, run.expected, run.last_message) == ("with", 3, [1], "no")
    assert run.tokens > 0 and run.cost_usd > 0 and isinstance(run.workspace, Path)
    assert "{KEY}" not in os.environ.values()
'''
    project.case()
    project.write({"evals/main/graders/all.py": source, "evals/main/expected/output.json": [1]})
    project.write({"evals/mocks/db/get.md": "row"})
    project.says(call("Write", file_path="a.txt", content="x"), call("mcp__db__get"), "no")
    run = project.one(allow_tools=["Write"])
    assert run.score == 0.75, run.graders[1].explanation
    assert "Everything is there." in (project.out / "report.html").read_text()
    assert not list(project.root.rglob("__pycache__"))


def test_two_cases_keep_their_own_helpers(project):
    for name in ("a", "b"):
        project.case(name, graders=[])
        grader = f"import _own\ndef grade(run): assert _own.NAME == '{name}'"
        project.write({f"evals/{name}/graders/g.py": grader})
        project.write({f"evals/{name}/graders/_own.py": f"NAME = '{name}'"})
    project.says("x")
    assert project.run(concurrency=1).outcome == "passed"


@pytest.mark.parametrize("kind", ["python", "command", "regex"])
def test_a_slow_grader_holds_up_no_other_run(project, kind, monkeypatch):
    """The first case's graders can only end after the second's have, or never."""
    monkeypatch.setattr("pytest_plugineval.processes.javascript.REGEX_SECONDS", 4)
    flag = project.top / "flag"
    slow = {
        "python": [],
        "command": [
            {"name": "c", "type": "command", "run": f"until [ -e {flag} ]; do sleep .1; done"}
        ],
        "regex": [{"name": "r", "type": "regex", "pattern": "^(Z+)+$"}],
    }[kind]
    project.case("a-slow", slow)
    waits = (
        f"import os, time\ndef grade(run):\n while not os.path.exists('{flag}'): time.sleep(.05)"
    )
    project.write({} if slow else {"evals/a-slow/graders/waits.py": waits})
    project.case("b-quick", [WORD | {"pattern": "Z"}])
    project.write({"evals/b-quick/graders/sets.py": f"def grade(run): open('{flag}', 'w').close()"})
    project.says("Z" * 60 + "!")
    slow_case, quick = project.run(ablation="none", concurrency=1, sandbox="off").cases
    assert quick.passed
    if kind == "regex":
        assert all("backtracks" in run.error for run in slow_case.arms["with"])
    else:
        assert slow_case.passed


@pytest.mark.parametrize(("words", "expected"), [(2, "passed"), (1, "failed"), (-1, "error")])
@pytest.mark.parametrize("define", ["def", "async def"])
def test_a_conftest_registers_a_further_type(project, words, expected, define):
    conftest = f"""
from pytest_plugineval import Grader, Verdict

class Words(Grader):
    type: str = "words"
    most: int

    {define} grade(self, run):
        count = len(run.last_message.split()) + 0 // (self.most + 1)
        return Verdict(count <= self.most, f"saw {{count}} words")

def pytest_plugineval_graders():
    return [Words]
"""
    project.case(graders=[{"name": "short", "type": "words", "most": words}])
    project.write({"evals/conftest.py": conftest})
    project.says("two words")
    assert outcome(project)[0] == expected
    assert project.document["cases"][0]["graders"][0]["config"] == {"most": words}


@pytest.mark.parametrize(
    ("command", "expected", "shown"),
    [
        ('sh "$EVAL_CASE_DIR/hidden.sh" && git status --short | grep -q work', "passed", ""),
        ("seq 5000; echo THE-END >&2; exit 3", "failed", "| THE-END"),
        ("sleep 987", "failed", "no end within 2 s"),
        ('touch "$EVAL_CASE_DIR/x"', "failed", ""),
        ('cat "$EVAL_CASE_DIR/../secret.txt"', "failed", ""),
        ("env | grep -q ANTHROPIC", "failed", ""),
    ],
)
def test_command_graders(project, command, expected, shown):
    needs("bwrap", "git")
    command = command.replace("status --short", "-C .. status --short")
    grader = f"---\ntype: command\ntimeout_seconds: 2\n---\nrm a.txt.new; {command}\n"
    kept = {"name": "kept", "type": "regex", "pattern": "x"}
    project.case(graders=[kept | {"target": {"source": "file", "path": "a.txt.new"}}])
    project.write({"evals/main/graders/tests.md": grader, "evals/secret.txt": "x"})
    project.write({"evals/main/hidden.sh": "grep -q x a.txt"})
    writes = [call("Write", file_path=name, content="x") for name in ("a.txt", "a.txt.new")]
    project.says({"calls": writes}, "Done.")
    word, kept_score, output = outcome(project, "--eval-allow-tools=Write")
    assert (word, kept_score, shown in output) == (expected, 1, True)


def evaluator(project, kind, expected=None, reply="", top=None, **config):
    project.case(graders=[])
    entries = {"evaluators": [{"name": "it", "type": kind, "config": config}]} | (top or {})
    project.write({"evals/main/evaluators.yaml": entries})
    project.write({} if expected is None else {"evals/main/expected/output.json": expected})
    project.says(reply if isinstance(reply, str) else json.dumps(reply))


ROWS = {"rows": [{"x": 1, "y": 2}, {"x": 3, "y": 4}]}


@pytest.mark.parametrize(
    ("expected", "reply", "config", "score", "shown"),
    [
        ({"a": 1, "b": {"c": [2]}}, {"a": 1, "b": {"c": [2], "more": 0}, "d": 3}, {}, 1, ""),
        ({"a": 1, "b": {"c": [2]}}, {"a": 1, "b": {"c": [5]}}, {}, 0.5, "b.c[0]: wanted 2, saw 5"),
        ({"a": 1}, 'Here:\n```json\n{"a": 1}\n```\nDone.', {}, 1, ""),
        ({"a": 1}, '```\n{"a": 1}\n```\n```\n{"a": 1}\n```', {}, 0, "not JSON"),
        ({"a": "__any__", "b": None, "c": 1.5}, {"a": [0], "c": "1.5"}, {}, 1, ""),
        ({"a": 1, "b": None}, {"a": True, "b": 0}, {}, 0, ""),
        ({"a": 1}, {"a": 1.04}, {"numericTolerance": 0.05}, 1, ""),
        ({"a": 1}, {"a": 1.00001}, {}, 0, ""),
        ({"a": 1}, {"a": 1, "b": 2, "c": 3}, {"allowExtraFields": False}, 1 / 3, "b: not expected"),
        (ROWS, {"rows": [{"x": 1}, {"x": 3}]}, {"paths": ["rows[].x", "rows[0].x"]}, 1, ""),
        (ROWS, {"rows": [{"x": 1}]}, {"paths": ["rows[].x", "rows[0].x"]}, 0.5, "rows[].x: wanted"),
        ('"plain"', "plain", {}, 1, ""),
    ],
)
def test_exact_diff(project, expected, reply, config, score, shown):
    evaluator(project, "exact-diff", expected, reply, **config)
    word, found, output = outcome(project)
    assert (word, found) == ("passed" if score == 1 else "failed", pytest.approx(score))
    assert shown in output


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@given(JSON, JSON, st.booleans())
def test_exact_diff_scores_a_share_and_anything_equals_itself(first, second, extras):
    grader = ExactDiff.model_validate({"name": "d", "allowExtraFields": extras})
    score, misses = grader.compare(first, second)
    assert 0 <= score <= 1
    assert (score == 1) == (not misses)
    assert grader.compare(first, first) == (1, [])


DISCRETE = {"mode": "discrete", "labels": {"good": 1, "poor": 0.2}}


@pytest.mark.parametrize(
    ("answers", "config", "expected", "score", "calls"),
    [
        (['{"rationale": "Close.", "score": 0.8}'], {}, "xfailed", 0.8, 1),
        (['```json\n{"rationale": "Off.", "score": 0.3}\n```'], {}, "failed", 0.3, 1),
        (['{"rationale": "", "label": "good"}'], DISCRETE, "passed", 1, 1),
        (['{"rationale": "", "label": "poor"}'], DISCRETE, "failed", 0.2, 1),
        (["Hmm.", '{"rationale": "", "score": 1}'], {}, "passed", 1, 2),
        (['{"rationale": "", "score": 7}'], {}, "error", None, 2),
        (['{"rationale": "", "label": "great"}'], DISCRETE, "error", None, 2),
    ],
)
def test_llm_judge(project, answers, config, expected, score, calls):
    options = {"promptExtension": "SCORE-THIS well", "docLabel": "invoice", "model": "opus"}
    evaluator(project, "llm-judge", {"a": "EXPECTED"}, **options, **config)
    project.write({"evals/main/meta.json": {"note": "META"}})
    seen = ["SCORE-THIS", "EXPECTED", "META", "ACTUAL", "invoice"]
    project.script({"has": seen, "cycle": answers}, {"turns": ["ACTUAL"]})
    assert outcome(project)[:2] == (expected, score)
    assert ["opus" in request["model"] for request in project.judge_requests] == [True] * calls


def test_another_vendors_judge_needs_a_replacement_or_a_base_url(project):
    evaluator(project, "llm-judge", promptExtension="Score this well.", model="gpt-4o")

    def loads(*args):
        return "main[with-1]" in str(project.evaluate("--collect-only", "-q", *args).stdout)

    assert loads()
    del project.env["ANTHROPIC_BASE_URL"]
    assert (loads(), loads("--eval-judge-model=haiku")) == (False, True)


def script(body):
    return f"// A comment.\nfunction scoreScript(expected, actual) {{ {body} }}"


@pytest.mark.parametrize(
    ("config", "expected", "score", "shown"),
    [
        ({"function": script("return expected.a === actual.a ? 1 : 0")}, "passed", 1, ""),
        ({"function": script("return 0.5")}, "failed", 0.5, "saw 0.5"),
        ({"function": script("throw new Error('bad sum')")}, "failed", 0, "threw Error: bad sum"),
        (
            {"function": script("return +(typeof std + typeof fetch).includes('ct')")},
            "failed",
            0,
            "",
        ),
        ({"function": script("return true")}, "error", None, "the boolean true"),
        ({"function": script("return 2")}, "error", None, "the number 2"),
        ({"function": script("for (;;); return 1"), "timeoutMs": 50}, "error", None, "time limit"),
        (
            {"function": script("let a = []; for (;;) a.push([a]); return 1")},
            "error",
            None,
            "memory",
        ),
        ({"function": script("return (")}, "error", None, "not valid JavaScript"),
        ({"function": script("1")}, "error", None, "never returns"),
        ({"function": script("return require('fs')")}, "error", None, "no modules"),
        ({"function": script("return import('fs')")}, "error", None, "no modules"),
        ({"function": script("return 1;" + " " * 10_000)}, "error", None, "over 10,000 bytes"),
        ({"function": "async function scoreScript(expected, actual) {}"}, "error", None, "async"),
        ({"function": "function scoreScript(actual, expected) {}"}, "error", None, "must begin"),
        ({"function": script("return 1"), "timeoutMs": 30_001}, "error", None, "timeoutMs"),
        ({"code": "return 1"}, "error", None, "`code` is not read; write `function`"),
        ({"body": "return 1"}, "error", None, "`body` is not read; write `function`"),
    ],
)
def test_custom_script(project, config, expected, score, shown):
    evaluator(project, "custom-script", {"a": 1}, {"a": 1}, **config)
    word, found, output = outcome(project)
    assert (word, found) == (expected, score)
    assert shown in output


@pytest.mark.parametrize(
    ("flag", "case", "file", "other_grader", "threshold"),
    [
        (0.1, 0.2, 0.3, False, 0.1),
        (None, 0.2, 0.3, False, 0.2),
        (None, None, 0.3, True, 0.3),
        (None, None, None, False, 0.7),
        (None, None, None, True, 1),
    ],
)
def test_where_a_threshold_comes_from(project, flag, case, file, other_grader, threshold):
    evaluator(project, "custom-script", top={"passThreshold": file}, function=script("return .8"))
    project.case(graders=[WORD] * other_grader, top={"threshold": case})
    project.says("ZORB")
    (result,) = project.run(runs=1, threshold=flag).cases
    assert (result.threshold, result.passed) == (threshold, threshold < 1)
    assert result.arms["with"][0].graders[-1].passed is False  # its own mark is 1


def test_evaluators_as_graders_with_flat_keys_fractions_and_weight_0(project):
    half = {"name": "half", "type": "custom-script", "function": script("return .5"), "weight": 2}
    project.case(graders=[WORD, half])
    reported = f"---\ntype: custom-script\nweight: 0\n---\n{script('return 0')}"
    project.write({"evals/main/graders/reported.md": reported})
    project.says("ZORB")
    run = project.one()
    assert (run.score, [g.scored for g in run.graders]) == (
        pytest.approx(2 / 3),
        [True, True, False],
    )


@pytest.mark.parametrize(
    ("entry", "shown"),
    [
        ({"weight": 0}, "every weight is 0"),
        ({"name": "Not_Allowed"}, "a-z, 0-9 and -"),
        ({"config": {"rules": []}}, "`rules` is not read; write `paths`"),
        ({"config": {"paths": ["a..b"]}}, "not a path"),
        ({"description": "x" * 501}, "at most 500"),
        ({"type": "llm-judge", "config": {"promptExtension": "short"}}, "at least 10"),
        ({}, "expected/output.json:1: `it` compares with this file"),
    ],
)
def test_mistakes_in_evaluators_are_caught_at_load(project, entry, shown):
    project.case(graders=[])
    entries = [{"name": "it", "type": "exact-diff"} | entry]
    project.write({"evals/main/evaluators.yaml": {"evaluators": entries}})
    word, _, output = outcome(project)
    assert (word, shown in output, project.api.requests) == ("error", True, [])


def test_a_dataset_is_one_case_for_each_example(project):
    grader = {"name": "same", "type": "exact-diff"}
    project.case(
        "sums", [grader], prompt="Add {{input.n}} to {{ input.deep.m }}.", allowed_tools=["Read"]
    )
    for name, arguments in {"one": 1, "two": 2, "lacking": None}.items():
        folder = f"evals/sums/dataset/examples/{name}"
        given = {"deep": {"m": "x"}} | ({"n": arguments} if arguments else {})
        project.write({f"{folder}/input/arguments.json": given, f"{folder}/input/docs/a.txt": name})
        project.write({f"{folder}/expected/output.json": {"n": 1, "file": name, "refused": "yes"}})
    expected = project.root / "evals/sums/dataset/examples/one/expected/output.json"
    answer = (
        r'{"n": <<find:Add (\d) to x>>, "file": "<<find:\t(one|two)>>", "refused": "<<failed>>"}'
    )
    project.says(
        call("Read", file_path="docs/a.txt"), call("Read", file_path=str(expected)), answer
    )
    result = project.evaluate(*ONE, "-v")
    result.stdout.fnmatch_lines(
        ["*sums/lacking ERROR*", "*sums/one?with-1? PASSED*", "*sums/two*FAILED*"]
    )
    result.stdout.fnmatch_lines(
        ["*arguments.json:1: the prompt uses {{input.n}}; add the field `n`"]
    )
    assert {case["dataset"] for case in project.document["cases"]} == {"sums"}
    project.evaluate(*ONE, "--eval-case=sums/one").assert_outcomes(passed=1)
    project.pytest(*ONE, "-k", "sums", cwd=project.root).assert_outcomes(
        passed=1, failed=1, errors=1
    )


@pytest.mark.parametrize(("final", "expected"), [("ZORB", "passed"), ("no", "failed")])
def test_follow_ups_are_sent_in_turn_and_the_last_reply_is_graded(project, final, expected):
    project.case(follow_ups=["SECOND", "THIRD"], max_turns=1)
    project.says("ZORB <<seen:SECOND>>", "ZORB <<seen:THIRD>>", final)
    assert outcome(project)[0] == expected
    said = [m["content"][-1]["text"] for m in project.api.requests[-1]["messages"]]
    assert said == ["ASK-main.", "ZORB no", "SECOND", "ZORB no", "THIRD"]


def test_effort_judge_model_agent_user_config_and_instructions(project):
    text = {"type": "string", "title": "T", "description": "D"}
    options = {
        "team": text | {"default": "red"},
        "size": text | {"type": "number", "default": 1},
        "token": text | {"sensitive": True},
    }
    hook = {"type": "command", "command": "echo HOOK-$CLAUDE_PLUGIN_OPTION_TOKEN"}
    project.write(
        {
            ".claude-plugin/plugin.json": {"name": "demo", "userConfig": options},
            "agents/lead.md": "LEAD ${user_config.team} ${user_config.size} ${user_config.token}",
            "hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [hook]}]}},
            "evals/main/rules.md": "HOUSE-RULES",
        }
    )
    settings = {"effort": "low", "judge_model": "opus", "agent": "lead", "instructions": "rules.md"}
    judged = {"name": "j", "type": "llm", "criteria": "RUBRIC"}
    project.case(graders=[judged], user_config={"team": "blue", "token": "t0"}, **settings)
    project.says("ZORB")
    project.evaluate("--eval-runs=1", "--eval-concurrency=1").assert_outcomes(passed=2)
    with_plugin, without = map(json.dumps, project.agent_requests)
    assert "LEAD blue 1 ${user_config.token}" in with_plugin
    assert ("HOOK-t0" in with_plugin, "LEAD" in without) == (True, False)
    assert all(
        "HOUSE-RULES" in each and '"effort": "low"' in each for each in (with_plugin, without)
    )
    assert all("opus" in request["model"] for request in project.judge_requests)


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ({"effort": "huge"}, "`execution.effort` cannot be 'huge'"),
        ({"agent": "nobody"}, "`agent` must be one of the plugin's"),
        ({"user_config": {"a": 1}}, "`a` is not in the plugin's userConfig"),
        ({"instructions": "../x.md"}, "must be a file inside"),
        ({"follow_ups": [" "]}, "a message is blank"),
        ({"top": {"threshold": 2}}, "`threshold` cannot be 2"),
    ],
)
def test_a_mistaken_setting_costs_nothing(project, setting, shown):
    project.case(**setting)
    word, _, output = outcome(project)
    assert (word, shown in output, project.api.requests) == ("error", True, [])


@pytest.mark.parametrize(
    "path", ["demo", "demo/skills/helper", "demo/skills", "demo/skills/helper/SKILL.md"]
)
@pytest.mark.parametrize("suite", ["suite", "suite/evals", "suite/evals/main"])
def test_a_suite_outside_the_plugin_the_skill_or_the_folder_of_skills(project, path, suite):
    project.case()
    (project.top / "suite").mkdir()
    (project.root / "evals").rename(project.top / "suite/evals")
    project.script(*HELPS)
    result = project.pytest(f"--plugin-eval={suite}", f"--eval-plugin={path}", "--eval-runs=1")
    result.assert_outcomes(passed=1, xfailed=1)


def test_several_plugins_and_one_that_is_none(project):
    project.case()
    write_tree(
        project.top, {"other/SKILL.md": SKILL.replace("SKILL-LISTED", "OTHER"), "bare/x": ""}
    )
    project.script({"has": ["SKILL-LISTED", "OTHER"], "turns": ["ZORB"]})
    assert project.one(plugin=["demo", "other"]).passed
    with pytest.raises(UsageError, match="not a plugin, a skill or a folder of skills"):
        project.run(plugin="bare")


OPTION_NAMES = """config seconds tools source target focus criteria model traits reads body_key
judge_calls needs_sandbox synonyms json copy dict schema validate construct model_name fields"""


def test_a_users_grader_may_name_its_options_anything(project):
    names = OPTION_NAMES.split()
    fields = "".join(f"    {name}: int\n" for name in names)
    conftest = f"""
from pytest_plugineval import Grader, Verdict
class Mine(Grader):
    type: str = "mine"
{fields}
    def grade(self, run):
        return Verdict([getattr(self, name) for name in {names}] == {list(range(len(names)))}, "")
def pytest_plugineval_graders():
    return [Mine]
"""
    options = {name: number for number, name in enumerate(names)}
    project.case(graders=[{"name": "mine", "type": "mine", **options}])
    project.write({"evals/conftest.py": conftest})
    project.says("ZORB")
    project.evaluate("--eval-runs=1", "-Werror::UserWarning").assert_outcomes(passed=2)
    assert project.document["cases"][0]["graders"][0]["config"] == options

    for missing in ("json", "copy", "config"):
        rest = {name: value for name, value in options.items() if name != missing}
        project.case(graders=[{"name": "mine", "type": "mine", **rest}])
        project.evaluate().stdout.fnmatch_lines([f"*`{missing}` is missing*"])
