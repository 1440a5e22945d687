"""From files and options to planned cases, with nothing run."""

import pytest

from pytest_plugineval.errors import UsageError
from pytest_plugineval.settings import parse_settings
from pytest_plugineval.suite.suite import Suite
from tests.harness import SKILL, write_tree

pytestmark = pytest.mark.quick

FILES = {
    ".claude-plugin/plugin.json": {"name": "demo"},
    "skills/helper/SKILL.md": SKILL,
    "evals/a/prompt.md": "\n\n---\nmodel: opus\nruns: 2\ntags: [smoke]\n---\nSay {{input.word}}.",
    "evals/a/graders/word.md": "---\ntype: regex\n---\nZORB",
    "evals/a/graders/fired.md": "---\ntype: tool_used\ntool: Skill\n---\n",
}


def load(folder, files=None, **options):
    write_tree(folder, FILES | (files or {}))
    return Suite([str(folder)], parse_settings(options, {})).cases


def test_a_case_runs_with_and_without_its_plugin(tmp_path):
    (planned,) = load(tmp_path)
    assert [plan.id.label for plan in planned.plans] == [
        "with-1",
        "with-2",
        "without-1",
        "without-2",
    ]
    assert [len(arm.plugins) for arm in planned.arms.values()] == [1, 0]
    assert all("opus" in arm.model for arm in planned.arms.values())
    assert [grader.name for grader in planned.plan("without", 1).grading.graders] == ["word"]


def test_options_beat_the_case(tmp_path):
    (planned,) = load(tmp_path, model="haiku", runs=5, threshold=0.5, ablation="none")
    assert "haiku" in planned.candidate.model
    assert len(planned.plans) == 5
    assert planned.case.threshold == 0.5
    assert not planned.case.grading.indicators


def test_each_example_of_a_dataset_is_a_task_of_its_own(tmp_path):
    files = {f"evals/a/dataset/examples/{w}/input/arguments.json": {"word": w} for w in "xy"}
    tasks = [planned.case.task for planned in load(tmp_path, files, allow_tools="Write")]
    assert [task.prompt for task in tasks] == ["Say x.", "Say y."]
    assert [task.name for task in tasks] == ["evals/a::a/x", "evals/a::a/y"]
    assert all("Write" in task.grants.offered for task in tasks)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("\n\n---\nruns: 2\nrusn: 3\n---\nHi", "prompt.md:5: unknown key `rusn`"),
        ("\n---\nruns: 2\nHi", "prompt.md:2: frontmatter never closes"),
        ("---\nruns: 0\n---\nHi", "prompt.md:2: `runs` cannot be 0"),
    ],
)
def test_a_mistake_in_frontmatter_has_its_line(tmp_path, prompt, expected):
    (broken,) = load(tmp_path, {"evals/a/prompt.md": prompt})
    assert expected in broken.error


def test_rules_in_a_prompt_with_no_frontmatter_are_text(tmp_path):
    prompt = "Above\n---\nruns: 9\n---\nBelow"
    (planned,) = load(tmp_path, {"evals/a/prompt.md": prompt})
    assert planned.case.task.prompt == prompt


@pytest.mark.parametrize("given", [False, "false", "False", "no", "0", 0, ""])
def test_a_switch_that_says_no_is_off(given):
    assert parse_settings({"scaffold": given}).scaffold is False


@pytest.mark.parametrize("given", ["maybe", 2, ["false"]])
def test_a_switch_that_says_neither_is_refused(given):
    with pytest.raises(UsageError, match="--eval-scaffold cannot be"):
        parse_settings({"scaffold": given})
