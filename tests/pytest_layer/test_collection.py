"""Nothing is spent unless asked: what collects cases, and what never does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_plugineval.pytest_layer.selection import named_in
from tests.harness import HELPS, write_tree

BOOM = "raise RuntimeError('a fixture was imported')\n"


@pytest.fixture
def suite(project):
    project.case("writes-message", top={"runs": 1, "tags": ["smoke"]})
    project.case("writes-message-too", top={"runs": 1})
    project.script(*HELPS)
    write_tree(project.top, {"test_plain.py": "def test_plain(): pass\n"})
    return project


def collected(project, *args, cwd=None):
    result = project.pytest("--collect-only", "-q", *args, cwd=cwd)
    return [line.partition("::")[2] for line in result.outlines if "::" in line]


FIRST = ["writes-message[with-1]", "writes-message[without-1]"]
SECOND = ["writes-message-too[with-1]", "writes-message-too[without-1]"]


def test_a_bare_pytest_asks_nothing_and_imports_no_sdk(suite):
    check = "import sys\ndef test_light(): assert not {'anthropic', 'pydantic'} & set(sys.modules)"
    write_tree(suite.top, {"test_light.py": check})
    done = suite.command("pytest")
    assert "2 passed" in done.stdout
    assert not suite.api.requests


def test_plugin_eval_leaves_other_tests_out_unless_named(suite):
    assert collected(suite, "--plugin-eval", "demo") == FIRST + SECOND
    assert "test_plain" in collected(suite, "--plugin-eval", "demo", "test_plain.py")


def test_plugin_eval_is_repeatable_and_never_doubles_a_case(suite):
    files = {".claude-plugin/plugin.json": {"name": "other"}, "evals/x/prompt.md": "Hi"}
    write_tree(suite.top / "other", files | {"evals/x/graders/a.md": "---\ntype: regex\n---\na"})
    names = collected(suite, "--plugin-eval=demo", "--plugin-eval=other", "--plugin-eval=demo")
    assert len(names) == len(set(names)) == 10


def test_the_ini_option_adds_cases_to_a_plain_run_only(suite):
    write_tree(suite.top, {"pytest.ini": "[pytest]\nplugin_eval = demo\neval_ablation = none\n"})
    assert sorted(collected(suite)) == sorted([FIRST[0], SECOND[0], "test_plain"])
    assert collected(suite, "test_plain.py") == ["test_plain"]


@pytest.mark.parametrize(
    ("arg", "names"),
    [
        ("demo/evals", FIRST + SECOND),
        ("demo/evals/writes-message", FIRST),
        ("demo/evals/writes-message/case.yaml", FIRST),
        ("demo/evals/writes-message/case.yaml::writes-message", FIRST),
        ("demo/evals/writes-message/case.yaml::writes-message[without-1]", FIRST[1:]),
        ("demo", []),
    ],
)
def test_a_path_or_node_id_in_an_eval_folder(suite, arg, names):
    assert collected(suite, arg) == names


def test_a_single_case_file_as_the_target_keeps_its_plugin(suite):
    assert collected(suite, "--plugin-eval", "demo/evals/writes-message/case.yaml") == FIRST


def test_an_unknown_node_id_is_a_usage_error(suite):
    assert suite.pytest("demo/evals/writes-message/case.yaml::nothing").ret == 4


def test_an_evals_folder_of_some_other_project_is_left_alone(project):
    write_tree(project.top, {"evals/a/prompt.md": "Hi", "evals/a/test_a.py": "def test_a(): pass"})
    assert collected(project, "evals") == ["test_a"]


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("writes-message", FIRST),
        ("writes-message and without", FIRST[1:]),
        ("writes-message[with-1]", FIRST[:1]),
        ("writes-message or writes-message-too", FIRST + SECOND),
        ("writes", []),
        ("smoke", []),
        ("not writes-message-too", []),
        ("not (nothing or writes-message)", []),
    ],
)
def test_k_collects_only_the_cases_that_it_names_exactly(suite, expression, names):
    assert collected(suite, "-k", expression, cwd=suite.root) == names


def test_k_works_from_inside_the_plugin_and_up_to_three_folders_above(suite):
    assert collected(suite, "-k", "writes-message", cwd=suite.root / "skills") == FIRST
    deep = suite.top / "a/b/c"
    deep.mkdir(parents=True)
    suite.root.rename(deep / "demo")
    assert collected(suite, "-k", "writes-message", cwd=suite.top / "a") == FIRST
    assert collected(suite, "-k", "writes-message") == []


def test_k_outside_the_plugin_gives_way_to_an_ordinary_test(suite):
    suite.case("login", top={"runs": 1})
    suite.write({"tests/test_auth.py": "def test_login(): pass\n"})
    assert collected(suite, "-k", "login") == ["test_login"]
    assert len(collected(suite, "-k", "login", cwd=suite.root)) == 3


@given(st.lists(st.sampled_from(["a", "b", "not", "and", "or", "(", ")"]), max_size=12))
def test_nothing_under_a_not_is_ever_named(words):
    balanced = [word for word in words if word not in "()"]
    assert named_in(" ".join(words)) <= {"a", "b"}
    assert not named_in(f"not ({' '.join(balanced)})")


@pytest.mark.parametrize("flag", ["--collect-only", "--setup-plan", "--setup-only", "-knothing"])
def test_looking_starts_no_run_and_needs_no_key(suite, flag):
    del suite.env["ANTHROPIC_API_KEY"]
    assert suite.evaluate(flag).ret in (0, 5)
    assert not suite.api.requests
    assert not suite.out.exists()


def test_skipped_items_start_no_run(suite):
    hook = """
import pytest
def pytest_collection_modifyitems(items):
    for item in items:
        if "too" in item.name:
            item.add_marker(pytest.mark.skip("later"))
"""
    suite.write({"evals/conftest.py": hook})
    result = suite.evaluate()
    result.assert_outcomes(passed=1, xfailed=1, skipped=2)
    assert len(suite.api.requests) == 2
    assert (result.ret, suite.document["outcome"]) == (0, "passed")


def test_a_hook_that_skips_every_item_starts_no_run(suite):
    suite.write({"conftest.py": "import pytest\ndef pytest_runtest_setup(): pytest.skip('no')"})
    suite.evaluate().assert_outcomes(skipped=4)
    assert not suite.api.requests


def test_a_collection_error_starts_no_run(suite):
    write_tree(suite.top, {"test_plain.py": "def broken(:"})
    assert suite.evaluate("test_plain.py").ret == 2
    assert not suite.api.requests


@pytest.mark.parametrize(
    ("args", "cwd"),
    [
        ([], ""),
        ([], "demo"),
        ([], "demo/evals"),
        ([], "demo/evals/test-case"),
        (["demo/evals"], ""),
        (["demo/evals/test-case"], ""),
        (["demo/evals/test-case/fixtures/test_x.py"], ""),
        (["demo/evals/results"], ""),
        (["--plugin-eval", "demo/evals/test-case"], ""),
        (["-k", "test-case"], "demo"),
    ],
)
def test_python_among_fixtures_and_results_is_never_imported(suite, args, cwd):
    suite.case("test-case")
    for folder in ("test-case", "test-case/fixtures", "results", "results/old", "mocks/tests"):
        suite.write({f"evals/{folder}/{name}": BOOM for name in ("conftest.py", "test_x.py")})
    result = suite.pytest("--collect-only", *args, cwd=suite.top / cwd)
    assert result.ret in (0, 5)
    assert "a fixture was imported" not in str(result.stdout) + str(result.stderr)


def test_tags_are_registered_marks_and_prefixed_where_the_name_is_taken(suite):
    suite.case("tagged", top={"runs": 1, "tags": ["skip", "two words", "mine"]})
    write_tree(suite.top, {"pytest.ini": "[pytest]\nmarkers = mine: the user's own\n"})
    strict = ("--plugin-eval=demo", "--strict-markers", "-W", "error")
    assert collected(suite, *strict, "-m", "smoke") == FIRST
    assert len(collected(suite, *strict, "-m", "eval_skip and two_words and mine")) == 2
    suite.evaluate("-m", "eval_skip").assert_outcomes(passed=1, xfailed=1, deselected=4)


def test_a_plugin_outside_the_project_keeps_the_projects_options(suite):
    write_tree(suite.top, {"project/pytest.ini": "[pytest]\neval_runs = 2\n"})
    for args in (["--plugin-eval", str(suite.root)], [f"--plugin-eval={suite.root}"]):
        result = suite.pytest(*args, cwd=suite.top / "project")
        result.assert_outcomes(passed=4, xfailed=4)


def test_a_hook_that_skips_some_items_starts_none_of_their_runs(suite):
    hook = "import pytest\ndef pytest_runtest_setup(item):\n if 'too' in item.name: pytest.skip()"
    suite.write({"conftest.py": hook})
    suite.evaluate().assert_outcomes(passed=1, xfailed=1, skipped=2)
    assert (len(suite.api.requests), len(suite.document["cases"])) == (2, 1)


def test_a_run_whose_item_is_skipped_late_is_left_out_of_the_verdict(suite):
    hook = """
import pytest
def later(): pytest.skip()
def pytest_runtest_setup(item):
    if "too" in item.name: later()
"""
    suite.write({"conftest.py": hook})
    slow = {"has": ["SKILL-LISTED"], "turns": [{"text": "ZORB", "delay": 0.3}]}
    suite.script({"prompt": "-too", "turns": ["no"]}, slow)
    assert (suite.evaluate().ret, suite.document["outcome"]) == (0, "passed")


def test_k_gives_way_even_to_a_test_that_m_deselects(suite):
    suite.case("plain")
    assert collected(suite, "-k", "plain", "-m", "plugineval") == []


def test_a_whole_folder_beats_a_node_id_inside_it(suite):
    one = "demo/evals/writes-message/case.yaml::writes-message[with-1]"
    assert collected(suite, one, "demo/evals") == FIRST + SECOND


def test_a_setup_hook_is_called_once_for_each_item_and_in_its_turn(suite):
    hook = """
import pytest
events = []
def pytest_runtest_logreport(report):
    if report.when == "call":
        events.append("call")
def pytest_runtest_setup(item):
    events.append("setup")
    if item.get_closest_marker("plugineval") and "call" not in events:
        pytest.skip("unit tests first")
def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(" ".join(events))
"""
    write_tree(suite.top, {"conftest.py": hook})
    result = suite.evaluate("test_plain.py")
    result.assert_outcomes(passed=3, xfailed=2)
    assert " ".join(["setup call"] * 5) in result.outlines


@pytest.mark.parametrize("skipped", ["nothing", "with-1", "with-2"])
def test_the_exit_code_and_the_document_agree_whatever_a_hook_skips(project, skipped):
    hook = f"""
import pytest
def pytest_runtest_setup(item):
    if {skipped!r} in item.name:
        pytest.skip()
"""
    project.case()
    project.write({"conftest.py": hook})
    project.script({"cycle": ["no", "ZORB", "ZORB"] if skipped != "with-1" else ["ZORB"]})
    result = project.evaluate(
        "--eval-threshold=0.6", "--eval-ablation=none", "--eval-concurrency=1"
    )
    assert project.document["outcome"] == "passed"
    assert result.ret == 0


def test_runs_that_a_hook_may_skip_wait_for_it_unless_told_otherwise(suite):
    suite.write({"conftest.py": "def pytest_runtest_setup(item): pass"})
    suite.api.latency = 0.3
    result = suite.evaluate()
    assert suite.api.stats["peak"] == 1
    result.stdout.fnmatch_lines(["*4 runs will start only as*--eval-start-ahead*"])
    suite.evaluate("--eval-start-ahead")
    assert suite.api.stats["peak"] == 4


def test_a_condition_that_changes_before_its_item_is_reached_only_delays_the_run(suite):
    hook = """
import pytest
def pytest_collection_modifyitems(items):
    for item in items:
        if "too" in item.name:
            item.add_marker(pytest.mark.skipif("not os.path.exists('ready')", reason="early"))
def pytest_runtest_logreport():
    open("ready", "w").close()
"""
    suite.write({"evals/conftest.py": hook})
    suite.evaluate().assert_outcomes(passed=2, xfailed=2)
