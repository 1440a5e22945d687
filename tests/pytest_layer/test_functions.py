"""Evals as test functions, through pytest as users run it."""

import re
import textwrap
from pathlib import Path

import pytest

from tests.harness import KEY, PASSING_JUDGE, call
from tests.test_docs import files_in

LOADS = call("Skill", skill="demo:helper")
FIRES = [{"has": ["SKILL-LISTED"], "turns": [LOADS, "ZORB"]}, {"turns": ["Nothing."]}]
FAILING_JUDGE = {"has": ["<rubric>"], "cycle": ["It names pip instead.\nFAIL"]}
PLAIN = "def test_a(eval_agent):\n    assert eval_agent('ASK').last_message == 'ZORB'\n"


def write_tests(project, source, path="evals/test_it.py"):
    project.write({path: textwrap.dedent(source)})
    return project.root / path


def cases(project):
    return {case["name"]: case for case in project.document["cases"]}


@pytest.mark.parametrize("engine", ["api", "claude-code"])
def test_the_recipe_runs(project, engine):
    project.write(files_in("test-functions"))
    write = call("Write", file_path="<<cwd>>/pyproject.toml", content="[project]\n")
    project.write({"skills/modern-python/SKILL.md": "---\ndescription: UV-LISTED\n---\nUse uv.\n"})
    project.script(
        {"has": ["<rubric>", "Use uv."], "cycle": ["It does.\nPASS"]},
        FAILING_JUDGE,
        {
            "has": ["UV-LISTED"],
            "turns": [call("Skill", skill="demo:modern-python"), write, "Use uv."],
        },
        {"turns": ["Use pip."]},
    )
    result = project.evaluate(f"--eval-engine={engine}", "--eval-allow-tools=Write")
    result.assert_outcomes(passed=2)
    assert project.document["outcome"] == "passed"


@pytest.mark.parametrize("args", [(), ("demo/evals",), ("-k", "test_a")])
def test_nothing_is_spent_unless_a_plugin_is_named(project, args):
    write_tests(project, PLAIN)
    result = project.pytest("-rs", *args)
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(["*test_it.py:1: *pass --plugin-eval PATH*"])
    assert not project.api.requests


def test_the_ini_file_names_the_plugin_and_its_cases_stay_out(project):
    project.case()
    project.script(*FIRES)
    (project.top / "pytest.ini").write_text("[pytest]\nplugin_eval = demo\neval_min_delta = 0.5\n")
    (project.top / "test_outside.py").write_text(PLAIN)
    result = project.pytest("test_outside.py", f"--eval-output-dir={project.out}")
    result.assert_outcomes(passed=1)
    assert list(cases(project)) == ["test_outside.py::test_a"]
    assert project.document["suite"]["plugins"][0]["name"] == "demo"


def test_a_wrong_plugin_in_the_ini_file_is_a_usage_error(project):
    (project.top / "pytest.ini").write_text("[pytest]\nplugin_eval = nowhere\n")
    result = project.pytest(write_tests(project, PLAIN))
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*nowhere does not exist*"])


def test_other_tests_load_nothing_more(project):
    (project.top / "pytest.ini").write_text("[pytest]\nplugin_eval = demo\n")
    source = "import sys\ndef test_a(): assert 'pytest_plugineval.suite' not in sys.modules"
    (project.top / "test_plain.py").write_text(source)
    assert project.command("pytest", "test_plain.py").returncode == 0


def test_naming_a_plugin_finds_its_eval_tests_and_no_others(project):
    project.case(top={"runs": 1})
    project.script(*FIRES)
    write_tests(project, PLAIN + "def test_plain(): assert False\n", "tests/test_it.py")
    write_tests(project, "raise SystemExit\n", "tests/test_unit.py")
    project.evaluate().assert_outcomes(passed=2, xfailed=1, deselected=1)
    assert list(cases(project)) == ["main", "test_it.py::test_a"]
    project.evaluate("--eval-case=main").assert_outcomes(passed=1, xfailed=1, deselected=2)


def test_a_test_in_another_plugin_is_skipped(project):
    project.write({"../other/.claude-plugin/plugin.json": {"name": "other"}})
    path = write_tests(project, PLAIN, "../other/test_it.py")
    project.evaluate(path).assert_outcomes(skipped=1)


def test_runs_prompts_and_arms_go_on_at_once(project):
    project.script({"has": ["SKILL-LISTED"], "turns": [{"text": "ZORB", "delay": 1}]}, FIRES[1])
    source = """
        def test_a(eval_agent):
            runs = eval_agent(["A", "B"], runs=2, arm="both")
            assert [run.prompt for run in runs] == list("AAAABBBB")
            assert {run.last_message for run in runs.with_plugin} == {"ZORB"}
            assert {run.last_message for run in runs.without_plugin} == {"Nothing."}
            assert eval_agent("A").number == 3
    """
    write_tests(project, source)
    project.evaluate("--eval-runs=1", "--eval-ablation=none").assert_outcomes(passed=1)
    assert project.api.stats["peak"] > 1
    arms = cases(project)["test_it.py::test_a"]["arms"]
    assert {name: len(runs) for name, runs in arms.items()} == {"with": 3, "no plugin": 2}
    assert "statistics" not in project.document


def test_files_and_other_fixtures_and_the_workspace(project):
    project.says("Done.")
    source = """
        import pytest

        @pytest.fixture
        def run(eval_agent, tmp_path):
            (tmp_path / "c").write_text("three")
            files = {"a": "one", "sub/b": b"\\xff", "tree": tmp_path}
            run = eval_agent("ASK", files=files, add_dirs=[tmp_path], max_turns=2)
            yield run
            assert run.workspace.is_dir()

        seen = []

        FILES = {"a": b"one", "sub/b": b"\\xff", "tree/c": b"three"}

        @pytest.mark.parametrize("name, data", list(FILES.items()))
        def test_a(run, name, data):
            assert (run.workspace / name).read_bytes() == data
            assert not any(path.exists() for path in seen)
            seen.append(run.workspace)
    """
    write_tests(project, source)
    project.evaluate().assert_outcomes(passed=3)
    assert len(cases(project)) == 3


def test_a_failed_judge_shows_its_reason(project):
    project.script(FAILING_JUDGE, *FIRES)
    source = """
        def test_a(eval_agent):
            assert eval_agent("ASK").judge("It recommends uv")

        def test_b(eval_agent):
            assert eval_agent("ASK", runs=2).judge("It recommends uv")

        def test_c(eval_agent):
            assert sum(eval_agent("ASK", runs=2).judge("It recommends uv")) == 0
    """
    write_tests(project, source)
    result = project.evaluate()
    result.assert_outcomes(failed=2, passed=1)
    result.stdout.fnmatch_lines(["E * assert <FAIL: *It names pip instead.>", "transcript: *"])
    assert [case["passed"] for case in cases(project).values()] == [False, False, True]
    assert "It names pip instead." in (project.out / "report.html").read_text()
    assert Path(re.search("transcript: (.*)", result.stdout.str())[1]).exists()


def test_a_lost_run_is_an_error_whatever_the_test_does(project):
    project.script(
        {"has": ["<rubric>"], "cycle": ["No idea."]},
        {"prompt": "FINE", "turns": ["Fine."]},
        {"turns": [{"status": 400, "message": "no good"}]},
    )
    source = """
        import pytest

        def test_plain(eval_agent):
            eval_agent("ASK")

        @pytest.mark.xfail
        def test_marked(eval_agent):
            eval_agent("ASK")

        def test_caught(eval_agent):
            with pytest.raises(BaseException):
                eval_agent("ASK")

        def test_judge(eval_agent):
            assert not eval_agent("FINE").judge("It is bad")
    """
    write_tests(project, source)
    result = project.evaluate(f"--junitxml={project.out}/junit.xml")
    result.assert_outcomes(errors=4)
    assert 'errors="4" failures="0"' in (project.out / "junit.xml").read_text()
    lost = [case["arms"]["with"][0]["lost"] for case in cases(project).values()]
    assert lost == ["api", "grader", "api", "api"]


def test_mistakes_name_the_line_and_spend_nothing(project):
    mistakes = {
        "'x', max_turn=3": "did you mean `max_turns`",
        "'x', runs=0": "`runs` cannot be 0",
        "' '": "the prompt is blank",
        "[]": "the list of prompts is empty",
        "['x', 3]": "should be text",
        "'x', arm='wiht'": "`arm` cannot be",
        "'x', files={'../a': ''}": "inside the workspace",
        "'x', files={'a': 3}": "give text, bytes or a Path",
        "'x', threshold=1": "is no keyword in a test",
        "'x', agent='nobody'": "`agent` must be one of",
    }
    lines = [f"def test_{n}(eval_agent): eval_agent({given})" for n, given in enumerate(mistakes)]
    write_tests(project, "\n".join(lines))
    result = project.evaluate()
    result.assert_outcomes(errors=len(mistakes))
    for line, problem in enumerate(mistakes.values(), 1):
        result.stdout.fnmatch_lines([f"*test_it.py:{line}: *{problem}*"])
    assert not project.api.requests


def test_the_ceiling_is_shared_and_skips(project):
    project.script({"turns": [{"text": "ZORB", "usage": {"output_tokens": 10**6}}]})
    write_tests(project, PLAIN + PLAIN.replace("test_a", "test_b"))
    result = project.evaluate("--eval-max-cost-usd=1")
    result.assert_outcomes(passed=1, skipped=1, failed=1)
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert project.document["partialReason"] == "cost_ceiling"


def test_reuse_and_replay(project):
    project.script(PASSING_JUDGE, *FIRES)
    source = """
        def test_a(eval_agent):
            run = eval_agent("ASK", files={"a": b"1"})
            assert run.skills == ["helper"]
            assert run.judge("RUBRIC")
    """
    write_tests(project, source, "test_it.py")
    project.evaluate("--eval-record").assert_outcomes(passed=1)
    project.script()
    write_tests(
        project, source + "        assert run.workspace.joinpath('a').exists()\n", "test_it.py"
    )
    project.evaluate("--eval-reuse").assert_outcomes(passed=1)
    del project.env["ANTHROPIC_API_KEY"]
    project.evaluate("--eval-replay").assert_outcomes(passed=1)
    assert not project.api.requests
    write_tests(project, source.replace("RUBRIC", "Other"), "test_it.py")
    project.evaluate("--eval-replay").assert_outcomes(skipped=1)
    project.evaluate().assert_outcomes(errors=1)


def test_the_agent_cannot_read_its_test_and_results_hold_no_key(project):
    path = write_tests(project, PLAIN + "    # SECRET-ANSWER\n", "tests/test_it.py")
    project.says(call("Read", file_path=str(path)), "<<seen:SECRET-ANSWER>>")
    write_tests(project, f"def test_b(eval_agent):\n    assert not eval_agent('x'), '{KEY}'\n")
    project.write({"evals/test_other.py": (project.root / "evals/test_it.py").read_text()})
    (project.root / "evals/test_it.py").unlink()
    project.evaluate().assert_outcomes(failed=2)
    assert cases(project)["test_it.py::test_a"]["arms"]["with"][0]["finalMessage"] == "no"
    assert KEY not in str(project.document)


def test_several_models_each_get_the_test(project):
    project.says("ZORB")
    write_tests(project, PLAIN)
    project.evaluate("--eval-model=haiku,sonnet").assert_outcomes(passed=2)
    (case,) = cases(project).values()
    assert case["passed"]
    assert len(project.document["suite"]["models"]) == 2


def test_xdist_gives_one_document(project):
    project.script(*FIRES)
    (project.top / "pytest.ini").write_text("[pytest]\nplugin_eval = demo\n")
    path = write_tests(project, PLAIN + PLAIN.replace("test_a", "test_b").replace("ZORB", "x"))
    result = project.command("pytest", path, "-n2", f"--eval-output-dir={project.out}")
    assert "1 failed, 1 passed" in result.stdout
    assert [case["passed"] for case in cases(project).values()] == [True, False]
    assert project.document["costUsd"] > 0


def debug(project, commands, *args):
    with project.start("pytest", "--plugin-eval=demo", *args, stdin=-1) as process:
        return process.communicate(commands, timeout=120)[0]


def test_the_debugger_finds_the_workspace_and_the_grader(project):
    project.script(*FIRES)
    project.case(graders=(), top={"runs": 1})
    grader = "def grade(run):\n    word = 'IN-' + run.skills[0]\n    assert not word\n"
    project.write({"evals/main/graders/strict.py": grader})
    write_tests(project, "def test_a(eval_agent):\n    run = eval_agent('x')\n    assert 0\n")
    look = "p 'there', run.workspace.is_dir()\n"
    output = debug(project, f"{look}c\n{look}p word\nc\n", "--pdb", "--eval-ablation=none")
    assert output.count("('there', True)") == 2
    assert "'IN-helper'" in output
    assert "2 failed" in output


def test_a_graders_breakpoint_stops_there(project):
    project.says("ZORB")
    project.case(graders=(), top={"runs": 1})
    grader = "def grade(run):\n    breakpoint()\n    return True\n"
    project.write({"evals/main/graders/paused.py": grader})
    output = debug(project, "p run.last_message\nc\n", "--eval-ablation=none")
    assert "'ZORB'" in output
    assert "1 passed" in output


def test_what_a_grader_prints_is_captured_output(project):
    project.script(*FIRES)
    project.case(graders=(), top={"runs": 1})
    loud = "import sys\ndef grade(run):\n    print('OUT', run.skills, end='')\n"
    loud += "    print('ERR', file=sys.stderr)\n    raise KeyError\n"
    project.write({"evals/main/graders/loud.py": loud})
    result = project.evaluate("--eval-ablation=none")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(
        ["*Captured stdout*", "loud printed:", "*OUT ?'helper'?", "*Captured stderr*", "*ERR"]
    )
