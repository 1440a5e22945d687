"""Recording, replaying and written replies, and the example plugin."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pytest_plugineval.graders.judged import Llm
from pytest_plugineval.llm.replay import Replies, Reply, recording_text
from pytest_plugineval.runner.runner import Runner
from pytest_plugineval.settings import parse_settings
from tests.harness import HELPS, JUDGED, PASSING_JUDGE, WORD, call
from tests.needs import needs

EXAMPLE = Path(__file__).parents[2] / "example_plugin"
V1 = Path(__file__).parents[1] / "formats/v1"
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
    assert all(each in text for each in ("<<workspace>>/a.txt", "<<source>>/skills", "for: mock"))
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
        ("version: 3\n", "a later release wrote this"),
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
    assert not run.error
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
    passed = {case["name"]: case["passed"] for case in example.document["cases"]}
    assert all(passed.values())
    assert len(passed) >= 14
    assert "asks-for-the-reason" in passed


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
    assert (outcomes["passed"], "errors" in outcomes) == (11, False)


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


def signing_hook(project, command):
    hook = {"matcher": "Write", "hooks": [{"type": "command", "command": command}]}
    project.write({"hooks/hooks.json": {"hooks": {"PostToolUse": [hook]}}})


def record_a_note(project, grader):
    """A hook signs the note, and the agent reads it back."""
    signing_hook(project, "echo Signed >> a.txt")
    project.case(graders=[WROTE, grader], allowed_tools=["Read"])
    note = call("Write", file_path="<<cwd>>/a.txt", content="Hello\n")
    turns = [note, call("Read", file_path="<<cwd>>/a.txt"), "Done."]
    project.script({"has": ["RUBRIC"], "cycle": ['{"score": 1}\nPASS']}, {"turns": turns})
    assert project.one(record=True, allow_tools="Write").passed


NOTE = {"source": "file", "path": "a.txt"}
SCORES_NOTE = {"promptExtension": "RUBRIC to score", "target": NOTE}


@pytest.mark.parametrize(
    "grader",
    [
        JUDGED | {"focus": NOTE},
        JUDGED | {"focus": "trace"},
        {"name": "judged", "type": "llm-judge", "config": SCORES_NOTE},
    ],
    ids=["file", "trace", "llm-judge"],
)
def test_a_vote_whose_evidence_has_changed_is_red_at_any_threshold(project, grader):
    record_a_note(project, grader)
    signing_hook(project, "echo Signed > a.txt")
    document = project.run(replay=True, allow_tools="Write", ablation="none", threshold=0)
    assert document.outcome == "failed"
    assert "record again with --eval-record" in document.cases[0].arms["with"][0].error


def test_a_vote_outlasts_a_change_in_how_the_judge_is_asked(project, monkeypatch):
    record_a_note(project, JUDGED | {"focus": "trace"})
    monkeypatch.setattr("pytest_plugineval.graders.voting.SYSTEM", "Other words.")
    run = project.one(replay=True, allow_tools="Write")
    assert run.graders[1].judge_votes == [True, True]


def test_a_vote_outlasts_another_releases_wording_of_tool_results(project):
    record_a_note(project, JUDGED | {"focus": "trace"})
    path = project.root / "evals/main/replies.yaml"
    path.write_text(re.sub(r"text=\w+\s+release=\w+", "text=0a release=0b", path.read_text()))
    document = project.run(replay=True, allow_tools="Write", ablation="none", runs=1)
    assert document.cases[0].arms["with"][0].graders[1].judge_votes == [True, True]
    assert any("another release recorded" in warning for warning in document.warnings)


@pytest.mark.parametrize(
    ("old", "new"), [("text: ZORB", "text: ZORB!"), ("    PASS", "    I'll pass on this.")]
)
def test_a_version_1_vote_that_cannot_serve_is_unjudged_with_a_warning(project, old, new):
    project.case(graders=[WORD, JUDGED])
    recording = (V1 / "replies.yaml").read_text()
    project.write({"evals/main/replies.yaml": recording.replace(old, new)})
    document = project.run(replay=True, allow_tools="Write", ablation="none", runs=1)
    assert document.outcome == "passed"
    assert document.cases[0].arms["with"][0].graders[1].not_judged
    assert any("version 1" in warning for warning in document.warnings)


def test_a_recorded_reply_with_no_verdict_gives_way_to_the_one_that_followed(project):
    project.case(graders=[JUDGED])
    cut = {"text": "FAIL", "stop_reason": "max_tokens"}
    project.script({"has": ["RUBRIC"], "cycle": [cut, "PASS", "PASS"]}, {"turns": ["x"]})
    project.one(record=True)
    assert project.one(replay=True).graders[0].judge_votes == [True, True]


def test_a_judged_trace_replays_whatever_ids_and_timings_the_engine_draws(project):
    needs("bwrap")
    signing_hook(project, "echo Signed")
    project.case(graders=[JUDGED | {"focus": "trace"}], allowed_tools=["Read", "Skill", "Agent"])
    turns = [
        call("Skill", skill="demo:helper"),
        call("Bash", command="pwd; echo $HOME"),
        call("Write", file_path="<<cwd>>/a.txt", content="x"),
        call("Agent", description="d", prompt="INNER", run_in_background=False),
        call("Agent", description="d", prompt="INNER", run_in_background=True),
        "Waiting.",
        "Done.",
    ]
    inner = {"prompt": "INNER", "turns": [{"text": "report", "delay": 0.5}]}
    project.script(PASSING_JUDGE, inner, {"turns": turns})
    assert project.one(record=True, allow_tools="Write,Bash").passed
    run = project.one(replay=True, allow_tools="Write,Bash")
    assert run.error is None
    assert run.graders[0].judge_votes == [True, True]


def test_stored_votes_of_version_1_still_serve(project):
    store = shutil.copytree(V1 / "store", project.top / "store")
    with Runner(parse_settings({"store": store}, project.env)) as runner:
        judged = Llm(name="judged", criteria="RUBRIC")
        scores = [runner.grade(run, [judged]).score for run in runner.store.runs()]
    assert scores == [1, 1]
    assert not project.api.requests
