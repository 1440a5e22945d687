"""Test functions beside the rest of a pass: mocks, shards, signals and a case's other settings."""

import json
import signal

from tests.harness import call, until
from tests.pytest_layer.test_functions import FIRES, PLAIN, cases, write_tests


def test_skills_count_a_command_and_no_call_that_failed(project):
    project.says(call("Skill", skill="nothing"), "Done.")
    source = """
        def test_a(eval_agent):
            called, missed = eval_agent(["/helper now", "ASK"])
            assert called.skills == ["helper"]
            assert missed.skills == []
    """
    write_tests(project, source)
    project.evaluate().assert_outcomes(passed=1)


def test_a_test_outside_gets_the_mocks_and_its_own_files(project):
    project.write({"evals/mocks/tracker/get.md": "MOCKED"})
    project.says(call("mcp__tracker__get"), "<<result>>")
    source = """
        from pathlib import Path

        def test_a(eval_agent):
            run = eval_agent("ASK", files={"notes.txt": Path("data/notes.txt")})
            assert run.last_message == "MOCKED"
            assert (run.workspace / "notes.txt").read_text() == "notes"
            assert (eval_agent("ASK", files=["data"]).workspace / "data/notes.txt").exists()
    """
    project.write({"../tests/data/notes.txt": "notes"})
    project.evaluate(write_tests(project, source, "../tests/test_it.py")).assert_outcomes(passed=1)


def test_a_simulated_user_is_a_keyword(project):
    project.script(
        {"has": ["<conversation>", "eu-west-1"], "cycle": ["Use eu-west-1."]},
        {"turns": ["Which region?", "<<seen:eu-west-1>>"]},
    )
    source = """
        def test_a(eval_agent):
            run = eval_agent("ASK", user={"facts": ["It is eu-west-1"], "max_replies": 1})
            assert run.last_message == "yes"
    """
    write_tests(project, source)
    project.evaluate().assert_outcomes(passed=1)


def test_the_document_agrees_with_pytest_however_a_test_ends(project):
    project.script(*FIRES)
    source = """
        import pytest

        @pytest.fixture(autouse=True)
        def elsewhere(monkeypatch, tmp_path):
            monkeypatch.chdir(tmp_path)

        @pytest.mark.xfail
        def test_known(eval_agent):
            assert not eval_agent("ASK")

        def test_skips(eval_agent):
            eval_agent("ASK")
            pytest.skip("no opinion")

        def test_bare(eval_agent):
            assert eval_agent("ASK", arm="without").skills
    """
    write_tests(project, source)
    project.out = project.top / "relative"
    run = ("--plugin-eval=demo", "--eval-output-dir=relative")
    project.pytest(*run, "-k", "not bare").assert_outcomes(xfailed=1, skipped=1, deselected=1)
    assert project.document["outcome"] == "passed"
    project.pytest(*run, "-k", "bare").assert_outcomes(failed=1, deselected=2)
    assert project.document["outcome"] == "failed"


def test_looking_at_the_tests_starts_no_run(project):
    source = "import pytest\n@pytest.fixture\ndef run(eval_agent): return eval_agent('ASK')\n"
    write_tests(project, source + "def test_a(run): pass")
    for option in ("--collect-only", "--setup-plan", "--setup-only"):
        assert project.evaluate(option).ret == 0
    assert not project.api.requests


def test_each_test_is_in_one_shard(project):
    project.case(top={"runs": 1})
    project.script(*FIRES)
    write_tests(project, "".join(PLAIN.replace("test_a", f"test_{n}") for n in "abcd"))
    names = []
    for shard in ("1/2", "2/2"):
        assert project.evaluate(f"--eval-shard={shard}").ret == 0
        names += cases(project)
    assert sorted(names) == ["main", *(f"test_it.py::test_{n}" for n in "abcd")]


def test_an_interrupted_test_leaves_its_cost_and_no_folder(project):
    project.script({"prompt": "SLOW", "turns": [{"text": "x", "delay": 60}]}, *FIRES)
    write_tests(project, "def test_a(eval_agent):\n    eval_agent(['ASK'])\n    eval_agent('SLOW')")
    output = f"--eval-output-dir={project.out}"
    with project.start("pytest", "--plugin-eval=demo", output) as process:
        until(lambda: "SLOW" in json.dumps(project.api.requests))
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 2
    assert project.document["outcome"] == "interrupted"
    assert project.document["costUsd"] > 0
    assert not list(project.tmp.glob("plugineval*"))
