"""The Runner on its own: no suite, no pytest items and no report."""

import subprocess
import sys

import pytest

from pytest_plugineval.errors import ApiError, RunSkipped
from pytest_plugineval.evaluation.evaluation import Evaluation
from pytest_plugineval.graders.judged import Llm
from pytest_plugineval.graders.regex import Regex
from pytest_plugineval.permissions.grants import Grants
from pytest_plugineval.runner.runner import Runner
from pytest_plugineval.runs.agent_run import RunId
from pytest_plugineval.runs.arm import Arm
from pytest_plugineval.runs.task import Task
from pytest_plugineval.settings import parse_settings
from pytest_plugineval.subject.loading import load_plugin
from pytest_plugineval.suite.suite import Suite
from tests.harness import HELPS, PASSING_JUDGE, call

TASK = Task("note", "Save a note.", grants=Grants(allowed=["Write"]))


def open_runner(project, **options):
    return Runner(parse_settings({"store": project.top / "store", **options}, project.env))


def test_three_arms_two_models_a_further_run_and_a_new_grader_under_one_ceiling(project):
    plugin = load_plugin(project.root)
    arms = [
        Arm("large", "claude-sonnet-4-5", [plugin]),
        Arm("small", "claude-haiku-4-5", [plugin]),
        Arm("bare", "claude-sonnet-4-5"),
    ]
    note = call("Write", file_path="note.md", content="<<model>> <<seen:SKILL-LISTED>>")
    project.script(PASSING_JUDGE, {"turns": [note, "Saved."]})
    project.api.usage = {"input_tokens": 0, "output_tokens": 10_000}  # 15 cents; 5 on Haiku
    has_plugin = Regex(name="plugin", pattern="yes", target={"source": "file", "path": "note.md"})

    with open_runner(project, max_cost_usd=1.05, judge_model="claude-haiku-4-5") as runner:
        runs = [runner.run(TASK, arm) for arm in arms]
        assert [runner.grade(run, [has_plugin]).score for run in runs] == [1, 1, 0]
        further = runner.run(TASK, arms[0], 2)
        assert further.of.run_id == RunId("note", "large", 2)

        (stored,) = (run for run in runner.store.runs() if run.of.model == "claude-haiku-4-5")
        result = runner.grade(stored, [Llm(name="judged", criteria="RUBRIC")])
        assert result.passed
        assert runner.budget.spent == pytest.approx(3 * 0.30 + 0.10 + 2 * 0.05)
        with pytest.raises(RunSkipped, match="ceiling"):
            runner.run(TASK, arms[0], 3)

    assert len(project.agent_requests) == 8
    assert {path.suffix for path in (project.top / "store").rglob("*.*")} == {".zip", ".votes"}
    assert not list(project.top.rglob("report.html"))


def test_another_runner_grades_a_stored_run_and_pays_for_no_vote_twice(project):
    project.script(*HELPS)
    judged = Llm(name="judged", criteria="RUBRIC")
    with open_runner(project) as runner:
        runner.grade(runner.run(TASK, Arm("bare", "sonnet")), [judged])
    project.script()
    with open_runner(project) as runner:
        (run,) = runner.store.runs()
        assert runner.grade(run, [judged]).passed
    assert not project.api.requests


def test_a_run_can_be_graded_with_no_store(project):
    project.says(call("Write", file_path="note.md", content="hello"), "Saved.")
    grader = Regex(name="note", pattern="hello", target={"source": "file", "path": "note.md"})
    with open_runner(project, store=None) as runner:
        assert runner.grade(runner.run(TASK, Arm("bare", "sonnet")), [grader]).passed


def test_a_lost_run_raises(project):
    project.says({"status": 400})
    with open_runner(project) as runner, pytest.raises(ApiError):
        runner.run(TASK, Arm("bare", "sonnet"))


def test_a_run_added_later_is_in_the_document_and_under_the_same_ceiling(project):
    project.case(model="claude-sonnet-4-5")
    project.says("ZORB")
    project.api.usage = {"input_tokens": 0, "output_tokens": 100_000}  # $1.50
    options = {"runs": 1, "max_cost_usd": 4, "output_dir": project.out}
    suite = Suite([str(project.root)], parse_settings(options, project.env))
    (case,) = suite.loaded
    evaluation = Evaluation(suite)
    evaluation.prepare(case.plans)
    for plans in (case.plans, [case.plan("with", 2)], [case.plan("with", 3)]):
        evaluation.start(plans)
        for future in evaluation.futures.values():
            future.result()
    evaluation.close()
    document = evaluation.document()
    assert [run.number for run in document.cases[0].arms["with"]] == [1, 2]
    assert document.cost_usd == pytest.approx(4.5)
    assert document.partial_reason == "cost_ceiling"


def test_a_pass_leaves_the_process_as_it_found_it(project):
    project.case()
    project.script(*HELPS)
    program = f"""
import gc, resource
from pytest_plugineval import run_suite
resource.setrlimit(resource.RLIMIT_NOFILE, (300, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
def state():
    return gc.get_freeze_count(), gc.get_threshold(), resource.getrlimit(resource.RLIMIT_NOFILE)
before = state()
assert run_suite({str(project.root)!r}).outcome == "passed"
assert state() == before, state()
"""
    subprocess.run([sys.executable, "-c", program], env=project.env, check=True)


def test_the_debug_log_follows_a_run_and_holds_no_key(project):
    project.case()
    project.script(*HELPS)
    done = project.command("plugineval", "run", "demo", "--runs=1", "--debug")
    assert all(step in done.stderr for step in ("starting on", "stored in slot", "scored 1"))
    assert project.env["ANTHROPIC_API_KEY"] not in done.stderr
