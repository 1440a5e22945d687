"""Recording, replaying and written replies, and the example plugin."""

import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pytest_plugineval.llm.replay import Replies, Reply, recording_text
from tests.harness import HELPS, JUDGED, PASSING_JUDGE, WORD, call

EXAMPLE = Path(__file__).parents[2] / "example_plugin"
NOTICE = "not a measurement of a model"
WROTE = {"name": "wrote", "type": "file_exists", "path": "a.txt"}


def offline(project):
    project.script()
    del project.env["ANTHROPIC_API_KEY"]


def test_a_recording_plays_back_elsewhere_with_no_key(project):
    traced = JUDGED | {"name": "traced", "focus": "trace"}
    project.case(graders=[WORD, WROTE, JUDGED, traced], allowed_tools=["Read"])
    project.write({"evals/mocks/db/ask.md": "---\ntype: agent\n---\nPLAY"})
    turns = [
        call("Write", file_path="<<cwd>>/a.txt", content="line\n1e3\n"),
        call("Read", file_path=f"{project.root}/skills/helper/SKILL.md"),
        call("mcp__db__ask"),
        call("Agent", description="d", prompt="INNER", run_in_background=False),
        "ZORB in <<cwd>>",
    ]
    inner = {"prompt": "INNER", "turns": ["report"]}
    project.script(PASSING_JUDGE, {"has": ["PLAY"], "cycle": ["row"]}, inner, {"turns": turns})
    live = project.run(record=True, runs=2, allow_tools="Write", ablation="none")
    text = (project.root / "evals/main/replies.yaml").read_text()
    assert all(each in text for each in ("<<workspace>>/a.txt", "<<plugin>>/skills", "for: mock"))
    assert "/tmp" not in text
    project.root = Path(shutil.move(project.root, project.top / "moved"))
    offline(project)
    played = project.run(replay=True, runs=3, allow_tools="Write", ablation="none")
    assert (played.aggregates, played.cost_usd, project.api.requests) == (live.aggregates, 0, [])
    assert all(g.scored and g.passed for run in played.cases[0].arms["with"] for g in run.graders)


def test_terminal_document_and_report_say_that_a_replay_measures_nothing(project):
    project.case()
    project.write({"evals/main/replies.yaml": {"with": ["ZORB"], "without": ["no"]}})
    offline(project)
    result = project.evaluate("--eval-replay")
    result.assert_outcomes(passed=3, xfailed=3)
    files = [(project.out / name).read_text() for name in ("report.html", "summary.md")]
    assert all(NOTICE in text for text in (str(result.stdout), project.document["notice"], *files))
    assert "statistics" not in project.document


def test_hooks_and_tools_really_run_on_written_replies(project):
    project.case(graders=[WROTE])
    replies = {"with": [call("Write", file_path="a.txt", content=""), "Done."]}
    project.write({"evals/main/replies.yaml": replies})
    assert project.one(replay=True, allow_tools="Write").passed
    hook = {"hooks": [{"type": "command", "command": "exit 2"}]}
    project.write({"hooks/hooks.json": {"hooks": {"PreToolUse": [hook]}}})
    assert not project.one(replay=True, allow_tools="Write").passed


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        (None, "replies.yaml does not exist; write it, or make it with --eval-record"),
        ({"with": [call("Glob", pattern="*")]}, "ran out of replies"),
        ({"without": ["x"]}, "no replies for the with-arm"),
        ("with:\n  - txet: x\n", "replies.yaml:2: unknown key `txet`"),
        ("version: 2\n", "a later release wrote this"),
    ],
)
def test_missing_or_mistaken_replies_are_an_error_of_the_run(project, replies, message):
    project.case()
    project.write({"evals/main/replies.yaml": replies} if replies else {})
    run = project.one(replay=True)
    assert (run.lost, message in run.error) == ("setup", True)


def test_a_judge_with_no_vote_on_this_rubric_is_left_out(project):
    project.case(graders=[WORD, JUDGED])
    project.script(*HELPS)
    project.one(record=True)
    changed = JUDGED | {"criteria": "RUBRIC, changed", "weight": 9}
    project.case(graders=[WORD, changed])
    run = project.one(replay=True)
    assert (run.score, run.graders[1].not_judged, run.graders[1].scored) == (1, True, False)
    project.case(graders=[changed])
    result = project.evaluate("--eval-replay", "--eval-ablation=none")
    result.assert_outcomes(skipped=3)
    assert (result.ret, project.document["aggregates"]["casesPassed"]) == (0, 0)


def test_recording_replaces_a_recording_and_never_what_a_person_wrote(project):
    project.case()
    path = project.root / "evals/main/replies.yaml"
    for reply in ("first", "second"):
        project.says(reply)
        project.one(record=True)
    assert yaml.safe_load(path.read_text())["with-1"] == [{"text": "second"}]
    for own in (path.read_text().replace("second", "edited"), "with: [mine]\n", "{broken"):
        path.write_text(own)
        document = project.run(record=True)
        assert (path.read_text(), "was written or edited" in document.warnings[0]) == (own, True)
        assert "second" in next(project.out.glob("replies/*/replies.yaml")).read_text()


TEXT = st.text() | st.sampled_from(["1e3", "0o7", "no", "~", "010", "a\n b\n\n", " x\n", "<<", "="])


@given(TEXT, st.dictionaries(TEXT, TEXT | st.integers() | st.booleans() | st.none(), max_size=3))
def test_any_reply_survives_the_file(tmp_path_factory, text, given):
    runs = {"with-1": [Reply.model_validate({"text": text, "tool": "T", "input": given})]}
    path = tmp_path_factory.getbasetemp() / "replies.yaml"
    path.write_text(recording_text(runs, "model", "now"))
    assert Replies(path).runs == runs
    assert Replies(path).is_untouched_recording


@pytest.fixture
def example(project):
    ignore = shutil.ignore_patterns("results")
    project.root = shutil.copytree(EXAMPLE, project.top / "example_plugin", ignore=ignore)
    return project


def test_the_example_replays(example):
    offline(example)
    assert example.evaluate("--eval-replay").ret == 0
    assert example.document["aggregates"]["casesPassed"] == 7


def test_the_example_runs_against_an_api(example):
    message = "refactor(api): rename getUser to fetchUser\n\nIt makes a network call."
    skill = call("Skill", skill="commit-helper:commit-message")
    example.script(
        {"has": ["<rubric>"], "cycle": ["PASS"]},
        {"prompt": "getUser", "has": ["commit-helper"], "turns": [skill, message]},
        {"turns": ["git reset --soft HEAD~1"]},
    )
    example.pytest("-k", "writes-commit-message", cwd=example.root).assert_outcomes(
        passed=3, xfailed=3
    )
    outcomes = example.pytest("--plugin-eval", "example_plugin").parseoutcomes()
    assert (outcomes["passed"], "errors" in outcomes) == (9, False)


def test_recording_one_arm_keeps_the_other(project):
    project.case()
    project.script(*HELPS)
    project.run(record=True, runs=2)
    project.one(record=True)
    assert list(Replies(project.root / "evals/main/replies.yaml").runs) == [
        "with-1",
        "without-1",
        "without-2",
    ]
